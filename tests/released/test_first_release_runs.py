"""Runs that commit 443b775 left half done finish as they would have, whatever settings have come since.

The archive holds three of them, a stage cache, their set and encoder, what each gave when that commit ran it unbroken,
and the config that it resolved for every variant. Never write it again.
"""

import json
import pathlib

import pytest

import corefqa_jax
import data_prep
from corefqa_jax import schema
from corefqa_jax.configs import base
from corefqa_jax.core import recipe
from corefqa_jax.older import formats
from corefqa_jax.storage import stored_config
from corefqa_jax.training import settings
from tests import helpers


@pytest.fixture(autouse=True)
def expected(enter_archive):
    return json.loads((enter_archive("first-release-runs.tar.gz") / "expected.json").read_text())


def config_of(case, *more):
    return corefqa_jax.load_config(case["setup"], [*case["overrides"], *more])


def assert_finishes(name, case, tolerance=1e-5, stage_cache=None):
    assert corefqa_jax.train(config_of(case), name, stage_cache=stage_cache)["resumed_from"] == 2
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


def test_a_stage_cache_of_that_release_does_no_harm(expected):
    assert_finishes("tase-small", expected["tase-small"], stage_cache="cache")


def stored_and_asked():
    for variant, stored in json.loads(pathlib.Path("configs.json").read_text()).items():
        yield variant, formats.config(stored), settings.resolve(corefqa_jax.load_config(f"transfer_bart:{variant}"))


def test_every_variants_config_has_todays_keys_and_resumes_as_it_is():
    for variant, stored, asked in stored_and_asked():
        assert schema.to_json(schema.from_json(schema.Config, stored)) == stored, variant
        resumed = stored_config.resumed(stored, asked, ["encoder", "seed"])
        assert stored_config.differences(stored, resumed) == [], variant


def test_the_papers_recipes_are_what_they_were():
    changes = {variant: stored_config.differences(stored, asked) for variant, stored, asked in stored_and_asked()}
    assert [changes[f"{reader},{size},published"] for reader in ("tase", "span") for size in ("large", "base")] == [
        []
    ] * 4
    assert "windows.joined was False, now True" in changes["tase,large"]


def test_a_description_that_lacks_a_key_has_its_released_behaviour():
    stored = json.loads(pathlib.Path("tase-small/run.json").read_text())["model"]
    assert schema.from_json(recipe.ModelSpec, formats.model(stored)) == recipe.ModelSpec(
        reader="tase",
        architecture=recipe.Architecture(**stored["architecture"]),
        windows=recipe.Windows(length=192, overlap=32, max_question=80, joined=False),
        decoding=recipe.Decoding(max_answer=30),
        dropout=recipe.Dropout(attention=0.0),
        tag_prior=0.01,
    )


@pytest.fixture
def later_release(monkeypatch):
    """One in which `small` has another default for the clipping."""
    get_config = base.get_config

    def later_config(variant=""):
        config = get_config(variant)
        if "small" in variant:
            config.optimizer.clip = 2.0
        return config

    monkeypatch.setattr(base, "get_config", later_config)


def test_a_new_key_and_a_moved_default_strand_no_run(expected, later_release, caplog):
    assert_finishes("tase-small", expected["tase-small"])
    assert "adapter_rank was 0, now 16" in caplog.text and "optimizer.clip was 1.0, now 2.0" in caplog.text


@pytest.mark.parametrize(
    ("name", "override", "message"),
    [
        ("tase-small", "adapter_rank=16", "adapter_rank was 0, now 16"),
        ("tase-small", "optimizer.clip=2.0", "clip was 1.0, now 2.0"),
        ("tase-large", "layers=1", "layers was 0, now 1"),
        ("tase-small", "seed=1", "seed was 0, now 1"),
    ],
)
def test_what_the_user_sets_is_a_conflict_even_at_todays_default(expected, later_release, name, override, message):
    with pytest.raises(data_prep.InputError, match=message):
        corefqa_jax.train(config_of(expected[name], override), name)
