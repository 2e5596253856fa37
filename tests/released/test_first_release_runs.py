"""Runs that commit 443b775 left half done finish as they would have, whatever settings have come since.

The archive holds three of them, a stage cache, their set and encoder, what each gave when that commit ran it unbroken,
and the config that it resolved for every variant. Never write it again.
"""

import dataclasses
import json
import pathlib
import tarfile

import pytest

import corefqa_jax
import data_prep
from corefqa_jax.configs import base
from corefqa_jax.core import recipe
from corefqa_jax.storage import released, stored_config
from corefqa_jax.training import settings
from tests import helpers


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    with tarfile.open(pathlib.Path(__file__).with_name("first-release-runs.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COREFQA_DATA", "sets")
    return json.loads((tmp_path / "expected.json").read_text())


def config_of(case, *more):
    return corefqa_jax.load_config(case["setup"], [*case["overrides"], *more])


def assert_finishes(name, case, tolerance=1e-5):
    assert corefqa_jax.train(config_of(case), name)["resumed_from"] == 2
    assert [row[1] for row in helpers.logged(pathlib.Path(name))] == pytest.approx(case["losses"], rel=tolerance)
    assert json.loads(pathlib.Path(name, "run.json").read_text())["identity"] == case["identity"]
    assert corefqa_jax.train(config_of(case), name)["resumed_from"] == 4


@pytest.mark.parametrize("name", ["tase-small", "tase-large"])
def test_the_command_that_began_a_run_finishes_it(expected, name):
    assert_finishes(name, expected[name])
    model = corefqa_jax.load(name)
    answers = [[span.text for span in model.answer(e.question, e.passage)] for e in data_prep.read("test")]
    assert answers == expected[name]["answers"]


def test_a_run_in_16_bits_finishes_within_their_rounding(expected):
    assert_finishes("span-tiny", expected["span-tiny"], tolerance=1e-3)


def test_a_cached_stage_is_still_found(expected):
    assert corefqa_jax.train(config_of(expected["tase-small"]), "tase-small", stage_cache="cache")["reused_stages"] == 1


def test_the_tables_explain_every_variants_config():
    for variant, stored in json.loads(pathlib.Path("configs.json").read_text()).items():
        asked = settings.resolve(corefqa_jax.load_config(f"transfer_bart:{variant}"))
        assert stored_config.differences(stored, stored_config.with_former_defaults(asked, stored, 1)) == [], variant


def test_a_description_that_lacks_a_key_has_its_released_behaviour():
    stored = json.loads(pathlib.Path("tase-small/run.json").read_text())["model"]
    spec = released.spec_from_json(stored)
    assert released.spec_to_json(spec) == stored
    assert spec.architecture == recipe.Architecture(**stored["architecture"])
    assert spec.windowing == recipe.Windowing(**stored["windowing"])


@pytest.fixture
def later_release(monkeypatch):
    """One that has a new setting, `noise`, and in which `small` has other defaults for it and for the clipping."""
    get_config, model_spec = base.get_config, settings.model_spec
    noisy_spec = dataclasses.make_dataclass("Spec", [("noise", int, 0)], bases=(recipe.ModelSpec,), frozen=True)

    def later_config(variant=""):
        config = get_config(variant)
        with config.unlocked():
            config.noise = 0
        if "small" in variant:
            config.noise, config.optimizer.clip = 3, 2.0
        return config

    monkeypatch.setattr(base, "get_config", later_config)
    monkeypatch.setattr(settings, "model_spec", lambda s, a: noisy_spec(**vars(model_spec(s, a)), noise=s["noise"]))
    monkeypatch.setitem(released.ADDED, "noise", 0)
    first = released.MOVED.get(1, {})
    monkeypatch.setitem(
        released.MOVED, 1, first | {"small": first.get("small", {}) | {"noise": 0, "optimizer.clip": 1.0}}
    )
    monkeypatch.setattr(released, "DEFAULTS_EDITION", released.DEFAULTS_EDITION + 1)


def test_a_new_key_and_a_moved_default_strand_no_run(expected, later_release, caplog):
    caplog.set_level("INFO", "corefqa_jax")
    assert_finishes("tase-small", expected["tase-small"])
    assert "noise was 0, now 3" in caplog.text and "optimizer.clip was 1.0, now 2.0" in caplog.text


@pytest.mark.parametrize(
    ("name", "override", "message"),
    [
        ("tase-small", "noise=4", "noise was 0, now 4"),
        ("tase-large", "noise=3", "noise was 0, now 3"),
        ("tase-large", "optimizer.clip=2.0", "clip was 1.0, now 2.0"),
        ("tase-small", "seed=1", "seed was 0, now 1"),
    ],
)
def test_what_the_tables_do_not_explain_is_a_conflict(expected, later_release, name, override, message):
    with pytest.raises(data_prep.InputError, match=message):
        corefqa_jax.train(config_of(expected[name], override), name)


def test_a_later_run_that_asked_for_the_old_value_must_ask_again(expected, later_release):
    helpers.crash_at(3, config_of(expected["tase-small"], "optimizer.clip=1.0"), "later", "sets")
    with pytest.raises(data_prep.InputError, match=r"clip was 1\.0, now 2\.0"):
        corefqa_jax.train(config_of(expected["tase-small"]), "later")
