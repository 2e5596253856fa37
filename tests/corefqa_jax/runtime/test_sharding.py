import json

import pytest

import corefqa_jax
from benchmarks.train_step import large_spec
from corefqa_jax.runtime import sharding
from data_prep import InputError
from tests import helpers

LARGE = large_spec("tase", "float32", 24, 0.1).architecture


@pytest.mark.parametrize(
    ("kind", "shares"),
    [
        ("every_axis", {"2x2x2": 1 / 4}),
        pytest.param("one_axis", {"1x8x1": 1 / 8}, marks=pytest.mark.slow),
        pytest.param("adapted", {"1x8x1": 1 / 8}, marks=pytest.mark.slow),
    ],
)
def test_eight_devices_make_the_update_that_one_makes_and_share_the_state(kind, shares):
    results = json.loads(helpers.python("-m", "tests.corefqa_jax.runtime.eight_devices", kind, devices=8))
    for mesh, share in shares.items():
        found = results[mesh]
        assert found["loss"] == pytest.approx(results["1x1x1"]["loss"], rel=1e-5)
        assert found["gradient_error"] < 1e-4
        assert found["update_error"] < 1e-3
        # Each side of an adapter is divided along one axis of the mesh, where its matrix is along both.
        assert found["shares"] == pytest.approx([share] * 3, abs=0.1 if kind == "adapted" else 0.01)


@pytest.mark.parametrize(
    ("devices", "given", "expected"),
    [
        (1, {}, (1, 1, 1)),
        (8, {}, (1, 8, 1)),
        (6, {}, (3, 2, 1)),
        (64, {}, (1, 16, 4)),
        (8, {"data": 8}, (8, 1, 1)),
        (8, {"model": 2}, (1, 4, 2)),
        (8, {"fsdp": 2}, (4, 2, 1)),
    ],
)
def test_the_mesh_suits_the_devices(devices, given, expected):
    assert sharding.mesh_shape(devices, LARGE, 12, **given) == expected


@pytest.mark.parametrize(("given", "message"), [({"data": 4}, "6 devices found"), ({"model": 3}, "16 heads")])
def test_an_impossible_mesh_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        sharding.mesh_shape(6, LARGE, 12, **given)


@pytest.mark.slow
def test_a_run_made_on_eight_devices_answers_alike_on_one(data_dir, tmp_path):
    flags = helpers.tiny_flags("max_steps=3", "data.eval=test", "data.dev=test", "mesh.data=2", "mesh.model=2")
    command = "train", "--config=baseline:tase,tiny", "--workdir", tmp_path / "run", "--data-dir", data_dir, "--json"
    assert json.loads(helpers.python("-m", "corefqa_jax", *command, *flags, devices=8))["devices"] == 8
    assert corefqa_jax.evaluate(tmp_path / "run", "test", tmp_path / "out", data_dir=data_dir)["devices"] == 1
    there, here = ((tmp_path / folder / "test/predictions.json").read_text() for folder in ("run/eval", "out"))
    assert here == there


@pytest.mark.slow
@pytest.mark.parametrize("family", helpers.FAMILIES)
def test_each_family_makes_the_same_update_on_eight_devices(tmp_path, family):
    helpers.save_torch_model(tmp_path, "Model", family)
    results = json.loads(helpers.python("-m", "tests.corefqa_jax.runtime.eight_devices", tmp_path, devices=8))
    for one, eight in (each.values() for each in results.values()):
        assert eight["loss"] == pytest.approx(one["loss"], rel=1e-5) and eight["gradient_error"] < 1e-4
    assert results["plain"]["2x2x2"]["shares"] == pytest.approx([1 / 4] * 3, abs=0.01)
