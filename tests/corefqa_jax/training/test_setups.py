import collections
import importlib
import json
import re
import signal
import subprocess
import sys

import pytest

import corefqa_jax
import data_prep
from corefqa_jax.configs import base
from corefqa_jax.reporting import paper
from corefqa_jax.storage import stage_cache
from corefqa_jax.storage.run_folder import StageFolder
from corefqa_jax.training import feed, loop, settings
from data_prep import InputError
from data_prep.common import writing
from data_prep.common.locations import Path
from tests import helpers
from tests.helpers import final_weights, same_weights, tiny_config

SETUPS = {
    "baseline": ("Baseline", [["quoref_train"]]),
    "bart_only": ("CoNLL_bart", [["conll_bart"]]),
    "joint_dec": ("Joint-CoNLL_dec", [["conll_dec", "quoref_train"]]),
    "joint_bart": ("Joint-CoNLL_bart", [["conll_bart", "quoref_train"]]),
    "transfer_dec": ("Transfer-CoNLL_dec", [["conll_dec"], ["quoref_train"]]),
    "transfer_bart": ("Transfer-CoNLL_bart", [["conll_bart"], ["quoref_train"]]),
    "transfer_squad": ("Transfer-SQuAD", [["squad_train"], ["quoref_train"]]),
    "transfer_dec_bart": ("Transfer-CoNLL_bart+dec", [["conll_dec"], ["conll_bart"], ["quoref_train"]]),
}


def resolved(setup):
    return settings.resolve(corefqa_jax.load_config(setup))


@pytest.mark.parametrize("reader", ["tase", "span"])
@pytest.mark.parametrize("setup", SETUPS)
def test_each_setup_has_the_papers_stages_and_recipe(setup, reader):
    found, baseline = resolved(f"{setup}:{reader}"), resolved(f"baseline:{reader}")
    assert [stage["datasets"] for stage in found["stages"]] == SETUPS[setup][1]
    recipe = (5e-6, 12, 2) if reader == "tase" else (3e-5, 6, 2)
    assert {(s["learning_rate"], s["batch_size"], s["epochs"]) for s in found["stages"]} == {recipe}
    assert all(found[key] == baseline[key] for key in found.keys() - {"setup", "stages", "data"})
    dev = "quoref_dev" if reader == "tase" and setup != "bart_only" else ""
    assert [stage["dev"] for stage in found["stages"]] == [""] * (len(found["stages"]) - 1) + [dev]


def test_the_published_variant():
    tase, span = (resolved(f"transfer_dec_bart:{reader},large,published") for reader in ("tase", "span"))
    assert [s["datasets"] for s in span["stages"]] == [
        ["conll_dec_published"],
        ["conll_bart_published"],
        ["quoref_train"],
    ]
    assert [(each["data"]["truncate"], each["decoding"]["whole_words"]) for each in (tase, span)] == [
        (True, False),
        (False, True),
    ]
    assert resolved("bart_only:published")["data"]["dev"] == "conll_bart_dev_published"


def test_the_papers_scores_in_the_report_and_the_docstrings(shared):
    golden = json.loads((shared / "golden/paper_results.json").read_text())
    assert (
        set(settings.shipped_setups()) - {"resolver", "ready_reader", "ready_resolver"} == set(SETUPS) == set(paper.F1)
    )
    for setup, (name, _) in SETUPS.items():
        text = (helpers.ROOT / f"configs/{setup}.py").read_text()
        assert f"--config={setup}:" in text
        for reader, model in (("tase", "TASE"), ("span", "RoBERTa")):
            expected = (golden["table_5"][model] | golden["table_9"][model])[name]
            assert {key: paper.f1(setup, reader, key) for key in expected} == expected
            assert list(map(float, re.search(rf"    {reader}  (.*)", text)[1].split())) == list(expected.values())


def test_every_missing_set_is_named_with_its_command(tmp_path):
    with pytest.raises(
        InputError, match=r"(?s)convert CORPUS --name conll_dec --questions dec.*--name quoref_train.*--name multirc"
    ):
        corefqa_jax.train(corefqa_jax.load_config("transfer_dec"), tmp_path / "run", data_dir=tmp_path)


def test_a_joint_epoch_sees_each_example_once():
    [stage] = settings.stages(settings.resolve(tiny_config("data.dec=dec", "epochs=2", setup="joint_dec")))
    sets = [data_prep.read(helpers.SAMPLES / f"questions-{name}.json") for name in ("train", "test")]
    spec, tokenizer = helpers.model_parts(max_question=80)
    data = feed.Feed(spec, stage, dict(zip(stage.datasets, sets, strict=True)), tokenizer, {})
    second = {example.passage for example in sets[1]}
    for epoch in range(2):
        updates = [[w.question for row in data.rows(epoch * 10 + step) for w in row] for step in range(10)]
        seen = collections.Counter(question for update in updates for question in update)
        assert (len(seen), set(seen.values()), data.steps) == (64 + 12, {1}, 20)
        assert sum(len({q.passage.text in second for q in update}) == 2 for update in updates) >= 4


def test_an_equal_stage_is_trained_once(tiny_run, data_dir, tmp_path, monkeypatch):
    where = {"data_dir": data_dir, "stage_cache": tmp_path / "cache"}
    assert (
        corefqa_jax.train(tiny_config("data.bart=train", setup="bart_only"), tmp_path / "a", **where)["reused_stages"]
        == 0
    )
    monkeypatch.setattr(loop, "train_stage", None)
    same = f"data.train={helpers.SAMPLES / 'questions-train.json'}", "log_every=3", "decoding.max_answer=5"
    assert corefqa_jax.train(tiny_config(*same), tmp_path / "b", **where)["reused_stages"] == 1
    (tmp_path / "cache").rename(tmp_path / "gone")
    assert same_weights(final_weights(tmp_path / "b"), final_weights(tiny_run))
    assert len(helpers.read_lines(tmp_path / "b/stage-1/metrics.jsonl")) == 8


def test_what_makes_a_stage_another():
    def last(*overrides, first="a", contents="x", start="w"):
        config = tiny_config(*overrides)
        config.stages = [base.stage(first), base.stage("b")]
        found = settings.resolve(config)
        spec = settings.model_spec(found, helpers.model_parts()[0].architecture)
        return stage_cache.identities(spec, settings.stages(found), {first: contents, "b": "y"}, start)[-1]

    assert last() == last("mesh.data=1", "remat=True", "data.eval=z", first="renamed")
    changed = [
        last(o) for o in ("seed=1", "epochs=2", "dropout.head=0.2", "reader=span", "data.dev=b", "dtype=bfloat16")
    ]
    assert len({last(), last(contents="z"), last(start="v"), *changed}) == 9


def test_a_killed_holders_lock_is_taken_over(tmp_path, caplog):
    script = "import filelock, sys, time\nwith filelock.FileLock(sys.argv[1]): print(flush=True); time.sleep(60)"
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "x.lock"], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        # The holder dies once we have said that we are waiting.
        caplog.set_level("INFO", stage_cache.__name__)
        caplog.handler.addFilter(lambda _: holder.kill() or True)
        own = StageFolder(Path(tmp_path / "own"))
        with stage_cache.StageCache(tmp_path).sharing("x", own, lambda _: None, ()) as reused:
            writing.write_json(own.result, {})
        caplog.handler.filters.clear()
    assert (reused, holder.returncode) == (False, -signal.SIGKILL) and (tmp_path / "x/result.json").exists()


def test_tensorflow_reads_the_events(tiny_run):
    script = """
import glob, json, sys, tensorflow as tf
events = tf.compat.v1.train.summary_iterator(glob.glob(sys.argv[1] + "/events.*")[0])
print(json.dumps([[e.step, v.simple_value] for e in events for v in e.summary.value if v.tag == "loss"]))
"""
    logged = [[row["step"], row["loss"]] for row in helpers.read_lines(tiny_run / "stage-1/metrics.jsonl")]
    assert json.loads(helpers.python("-c", script, tiny_run / "stage-1/tensorboard")) == logged


@pytest.mark.parametrize("setup", paper.F1)
def test_a_setups_docstring_gives_the_papers_scores(setup):
    lines = [line.split() for line in importlib.import_module(f"corefqa_jax.configs.{setup}").__doc__.splitlines()]
    assert {reader: tuple(map(float, scores)) for reader, *scores in lines[-2:]} == paper.F1[setup]
