"""A tiny resolver, from corpora to clusters."""

import dataclasses

import jax
import pytest

import corefqa_jax
from corefqa_jax.configs import base
from corefqa_jax.training import run_plan, settings, stepper
from data_prep import InputError
from data_prep.coref.annotated import Corpus
from data_prep.datasets import corpora
from launch.ready_resolver import written
from tests import helpers

NAMES = {"Ada": "She", "Eve": "She", "Bo": "He", "Tom": "He"}
STORIES = [
    written.parse(f"{a}-{b}", f"[{a}|1] met [{b}|2] at [the mill|3]. [{NAMES[a]}|1] sang. [{NAMES[b]}|2] left [it|3].")
    for a in NAMES
    for b in NAMES
    if NAMES[a] != NAMES[b]
]
SETTINGS = ["data.train=all,people", "data.eval=all,people", "windows.length=64", "windows.overlap=16"]
SETTINGS += ["windows.max_question=1", "epochs=40", "batch_size=4", "learning_rate=1e-3", "checkpoint_every=100"]


def config(*overrides):
    return corefqa_jax.load_config("resolver:tiny", [*SETTINGS, *overrides])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two corpora of the same texts, of which one marks people alone."""
    folder = tmp_path_factory.mktemp("corpora")
    people = tuple(dataclasses.replace(story, clusters=story.clusters[:2]) for story in STORIES)
    corpora.write(Corpus("all", tuple(STORIES)), "all", folder)
    corpora.write(Corpus("people", people), "people", folder)
    return folder


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("resolver") / "run"
    return workdir, corefqa_jax.train(config("data.watch=all"), workdir, data_dir=data)


def test_it_learns_each_corpus_with_its_own_idea_of_a_mention(trained):
    workdir, result = trained
    assert {name: (own["mentions"], own["conll_f1"]) for name, own in result["sets"].items()} == {
        "all": ("all", 100),
        "people": ("people", 100),
    }
    assert result["sets"]["all"]["passages_trained_on"] == len(STORIES)
    watched = [
        row["held_out"]["f1"] for row in helpers.read_lines(workdir / "stage-1/metrics.jsonl") if "watched" in row
    ]
    assert watched[0] < 50 and watched[-1] == 100


def test_the_mentions_can_be_named(cli, trained, data, tmp_path):
    command = "evaluate", trained[0], "all", "--data-dir", data, "--out", tmp_path
    shown = cli(*command, "--mentions", "people").out
    assert "CoNLL" in shown and "100.00 [" not in shown and "of the corpus people" in shown
    assert "knows the mentions of all, people" in cli(*command, "--mentions", "other", status=2).err


def test_its_export_resolves_many_texts_as_it_does_each_and_answers_marked_anaphors(cli, trained, tmp_path):
    cli("export", trained[0], "--out", tmp_path / "export")
    model, texts = corefqa_jax.load(tmp_path / "export"), [story.text for story in STORIES]
    found = model.resolve_many(["", *texts])[1:]
    assert [each.clusters for each in found] == [list(map(list, story.clusters)) for story in STORIES]
    assert [each.clusters for each in found[:2]] == [model.resolve(text).clusters for text in texts[:2]]
    assert found[0].rewritten == "Ada met Bo at the mill. Ada sang. Bo left the mill."
    assert [span.text for span in model.answer("<ref> He </ref> left it.", texts[0])] == ["Bo"]
    with pytest.raises(InputError, match="is a resolver, and answers only questions that mark an anaphor"):
        model.answer("Who sang?", texts[0])


def test_its_report_has_its_scores(cli, trained, tmp_path):
    cli("report", trained[0], "--out", tmp_path / "report.html")
    assert "CEAF" in (tmp_path / "report.html").read_text()


def test_a_stopped_run_resumes_to_the_same_weights(trained, data, tmp_path):
    helpers.crash_at(130, config(), tmp_path, data)
    assert corefqa_jax.train(config(), tmp_path, data_dir=data)["resumed_from"] == 100
    assert helpers.same_weights(helpers.final_weights(tmp_path), helpers.final_weights(trained[0]))


@pytest.mark.slow
def test_windows_that_lie_on_different_devices_give_the_same_losses(data, tmp_path):
    short = ["windows.length=40", "max_steps=3", "data.eval=", "rows_per_device=1", "dropout.hidden=0"]
    flags = ["train", "--config=resolver:tiny", *(f"--config.{each}" for each in SETTINGS + short), "--data-dir", data]
    helpers.python("-m", "corefqa_jax", *flags, "--workdir", tmp_path / "two", devices=2)
    corefqa_jax.train(config(*short), tmp_path / "one", data_dir=data)
    one, two = ([loss for _, loss, _ in helpers.logged(tmp_path / name)] for name in ("one", "two"))
    assert two == pytest.approx(one, rel=1e-3)


def test_each_corpus_is_warned_of_once_however_many_stages_train_on_it(tmp_path, caplog):
    long = written.parse("long", "[The miller who lived beyond the second bridge|1] sang. [He|1] left.")
    for name in ("first", "second"):
        corpora.write(Corpus(name, (long, *STORIES)), name, tmp_path)
    staged = config("data.eval=")
    staged.stages = [base.stage("first"), base.stage("first", "second"), base.stage("second")]
    plan = run_plan.build(settings.resolve(staged), tmp_path)
    feeds = [plan.feed(stage) for stage in plan.stages]
    assert caplog.messages == [f"{name}:\n  mentions of over 32 tokens left out: 1" for name in ("first", "second")]
    last = feeds[-1].summary(feeds[-1].layout(plan.mesh(jax.devices()), 0))
    assert last["notes"] == {"second": {"mentions_of_over_32_tokens_left_out": 1}}


def test_the_wrong_kind_of_set_gets_a_message(cli, data, data_dir, tiny_run, tmp_path):
    train = "train", "--config=resolver:tiny", "--workdir", tmp_path / "run"
    assert "Set --config.data.train" in cli(*train, status=2).err
    assert "is a set of questions" in cli(*train, "--config.data.train=train", "--data-dir", data_dir, status=2).err
    refused = cli("evaluate", tiny_run, "all", "--data-dir", data, "--out", tmp_path / "out", status=2)
    assert "is a reader" in refused.err and not (tmp_path / "out").exists()


def test_its_update_is_compiled_once(data, tmp_path, caplog):
    stepper._programs.cache_clear()
    with jax.log_compiles():
        corefqa_jax.train(config("max_steps=2", "data.eval="), tmp_path, data_dir=data)
    assert caplog.text.count("Compiling jit(update)") == 1
