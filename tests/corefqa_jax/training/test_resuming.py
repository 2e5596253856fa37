"""A run resumes from its own stored config. The command is compared with that only for what the user set."""

import json
import shutil

import pytest

import corefqa_jax
from corefqa_jax.configs import base
from corefqa_jax.storage import stored_config
from corefqa_jax.training import settings
from data_prep import InputError
from tests import helpers
from tests.helpers import final_weights, logged, same_weights, tiny_config

BARE = "train", "--config=baseline:tase,tiny"


@pytest.fixture(scope="module")
def stopped(tmp_path_factory, data_dir):
    workdir = tmp_path_factory.mktemp("stopped")
    helpers.crash_at(7, tiny_config("checkpoint_every=6", "data.eval=test"), workdir, data_dir)
    return workdir


@pytest.fixture
def run(stopped, tmp_path, data_dir, monkeypatch):
    """`tiny_run`, as it was at step 6 of 8."""
    monkeypatch.setenv("COREFQA_DATA", str(data_dir))
    return shutil.copytree(stopped, tmp_path / "run")


def stored(run):
    return json.loads((run / "config.json").read_text())


def move_defaults(monkeypatch, size="_tiny"):
    """As a later release might."""
    today = getattr(base, size)

    def later(config):
        today(config)
        config.update(learning_rate=0.5, epochs=3, head_loss="marginal")

    monkeypatch.setattr(base, size, later)


def test_flags_may_be_left_out_and_execution_follows_the_command(cli, run, tiny_run):
    done = cli(*BARE, "--workdir", run, "--config.checkpoint_every=1", "--config.checkpoint_keep=5", "--json")
    assert (done.json["resumed_from"], list(done.json["sets"])) == (6, ["test"])
    assert logged(run) == logged(tiny_run) and same_weights(final_weights(run), final_weights(tiny_run))
    assert "keeps the values that it began with" in done.err and "windows.length was 192, now 512" in done.err
    assert stored_config.experiment(stored(run)) == stored_config.experiment(stored(tiny_run))
    assert (stored(run)["checkpoint_every"], stored(run)["checkpoint_keep"]) == (1, 5)


def test_a_default_that_has_moved_strands_no_run(run, tiny_run, monkeypatch, caplog):
    move_defaults(monkeypatch)
    helpers.crash_at(7, tiny_config("checkpoint_every=1"), run, None)
    assert corefqa_jax.train(tiny_config(), run)["resumed_from"] == 7
    assert logged(run) == logged(tiny_run) and same_weights(final_weights(run), final_weights(tiny_run))
    assert "stages[0].learning_rate was 0.001, now 0.5" in caplog.text


@pytest.mark.parametrize(
    ("flag", "change"),
    [
        ("--config.seed=1", "seed was 0, now 1"),
        ("--config.windows.length=512", "windows.length was 192, now 512"),  # That is its default.
        ("--config.epochs=2", "stages[0].epochs was 1, now 2"),
        ("--config.stages[0].batch_size=4", "stages[0].batch_size was 8, now 4"),
        ("--config.data.train=test", "stages[0].datasets was ['train'], now ['test']"),
        ("--config.data.dev=test", "stages[0].dev was '', now 'test'"),
        ("--config.reader=span", "reader was 'tase', now 'span'"),
    ],
)
def test_a_flag_that_differs_is_refused_and_no_other_setting_is_blamed(cli, run, stopped, flag, change):
    said = cli(*BARE, "--workdir", run, flag, status=2).err
    assert [line.strip() for line in said.splitlines() if " was " in line] == [change]
    assert stored(run) == stored(stopped) and logged(run) == logged(stopped)


@pytest.mark.parametrize("setup", ["baseline:tase,tiny,published", "transfer_bart:tase,tiny"])
def test_another_variant_or_setup_is_refused(cli, run, setup):
    flags = helpers.tiny_flags("data.bart=test")
    assert "with other settings" in cli("train", f"--config={setup}", "--workdir", run, *flags, status=2).err


def test_a_program_that_sets_a_value_back_to_its_default_is_refused(data_dir, tmp_path):
    def program(**values):
        config = tiny_config("checkpoint_every=1")
        config.update(values)
        return config

    helpers.crash_at(1, program(seed=1), tmp_path, data_dir)
    helpers.crash_at(2, program(seed=1), tmp_path, data_dir)
    for values in ({"seed": 0}, {}, {"seed": 2}):
        with pytest.raises(InputError, match=f"seed was 1, now {values.get('seed', 0)}"):
            corefqa_jax.train(program(**values), tmp_path, data_dir=data_dir)


def resolved(setup, *overrides):
    return settings.resolve(corefqa_jax.load_config(setup, overrides))


def resumed(began, asked):
    return stored_config.resumed(began, asked, stored_config.set_in_code(began))


@pytest.mark.parametrize("setup", ["baseline:large", "baseline:span,base", "transfer_dec_bart:small"])
def test_any_of_a_commands_flags_may_be_left_out(setup):
    flags = "data.train=mine,more", "data.dec=dec", "data.dev=held", "epochs=5", "seed=3", "decoding.max_answer=9"
    for given in (flags, flags[:1]):
        began = resolved(setup, *given)
        for kept in ((), *([each for each in given if each != left_out] for left_out in given)):
            assert resumed(began, resolved(setup, *kept)) | {"overridden": began["overridden"]} == began, kept


def test_a_moved_default_reaches_no_stage_of_a_run_that_has_begun(monkeypatch):
    began = resolved("transfer_dec_bart:tiny")
    set_then = stored_config.set_in_code(began)
    move_defaults(monkeypatch)
    asked = resolved("transfer_dec_bart:tiny")
    assert asked["stages"][2]["epochs"] == 3 and stored_config.resumed(began, asked, set_then) == began


def test_a_flag_that_differs_is_seen_in_each_stage_that_follows_it():
    began = resolved("transfer_dec_bart:tiny", "data.train=mine")
    for flag, changes in {
        "epochs=2": [f"stages[{index}].epochs was 1, now 2" for index in range(3)],
        "data.bart=other": ["stages[1].datasets was ['conll_bart'], now ['other']"],
        "data.train=quoref_train": ["stages[2].datasets was ['mine'], now ['quoref_train']"],
    }.items():
        assert stored_config.differences(began, resumed(began, resolved("transfer_dec_bart:tiny", flag))) == changes


def test_fused_attention_is_checked_against_the_windows_that_the_run_began_with():
    began = resolved("baseline:tiny", "dtype=bfloat16", "windows.length=192")
    asked = resolved("baseline:tiny", "dtype=bfloat16", "attention=fused")
    with pytest.raises(InputError, match=r"windows\.length a multiple of 128"):
        settings.model_spec(resumed(began, asked), helpers.model_parts()[0].architecture)


def test_a_config_file_that_has_changed_is_refused(tmp_path):
    def with_stages(stages):
        (tmp_path / "mine.py").write_text(
            "from corefqa_jax.configs import base\ndef get_config():\n    config = base.get_config('tiny')\n"
            f"    config.stages = [{stages}]\n    return config"
        )
        return resolved(tmp_path / "mine.py")

    began = with_stages("base.stage('a'), base.stage('b', epochs=4)")
    for stages, change in {
        "base.stage('a'), base.stage('b')": "stages[1].epochs was 4, now 1",
        "base.stage('a'), base.stage('b', epochs=1)": "stages[1].epochs was 4, now 1",
        "base.stage('a', epochs=2), base.stage('b', epochs=4)": "stages[0].epochs was 1, now 2",
        "base.stage('a'), base.stage('quoref_train', epochs=4)": "stages[1].datasets was ['b'], now ['quoref_train']",
    }.items():
        assert stored_config.differences(began, resumed(began, with_stages(stages))) == [change]


def test_how_a_run_is_executed_is_todays_even_if_its_flags_are_left_out():
    execution = (
        "mesh.fsdp=4",
        "rows_per_device=2",
        "remat=True",
        "deterministic=True",
        "log_every=3",
        "checkpoint_keep=9",
    )
    plain, tuned = resolved("baseline:small"), resolved("baseline:small", *execution)
    assert resumed(tuned, plain) == plain and resumed(plain, tuned) == tuned
    assert not stored_config.differences(plain, tuned)
