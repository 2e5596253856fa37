import json
import shutil
from unittest import mock

import jax
import numpy as np
import pytest

import corefqa_jax
import data_prep
from corefqa_jax.configs import base
from corefqa_jax.inference import evaluation, forward
from corefqa_jax.runtime import compilation
from corefqa_jax.training import loop, stepper
from data_prep import InputError
from data_prep.errors import Transient
from tests import helpers
from tests.helpers import Crash, before_update, crash_at, final_weights, logged, read_lines, same_weights, tiny_config


@pytest.mark.parametrize("reader", ["tase", pytest.param("span", marks=pytest.mark.slow)])
def test_a_reader_learns(tmp_path, reader, monkeypatch):
    monkeypatch.setattr("corefqa_jax.inference.model._FIRST_WINDOW", 48)
    random = np.random.default_rng(0)
    for name, count in (("train", 256), ("test", 40)):
        paragraphs = []
        for index in range(count):
            words = ["".join(random.choice(list("abcdef"), 3)) for _ in range(14)]
            places = random.choice(7, 1 + (reader == "tase") * (index % 2), replace=False) * 2
            for place, letter in zip(places, "XY", strict=False):
                words[place] = f"Q{letter}Z"
            paragraphs.append((" ".join(words), helpers.qa(str(index), *(words[place] for place in places))))
        data_prep.prepare(helpers.write_qa(tmp_path / "a.json", *paragraphs), name, data_dir=tmp_path)
    short = "windows.length=48", "windows.max_question=4", "windows.overlap=8"
    config = tiny_config(
        *short, "epochs=4", "learning_rate=5e-3", "data.eval=test", "data.watch=test", "watch_every=16", reader=reader
    )
    result = corefqa_jax.train(config, tmp_path / "run", data_dir=tmp_path)["sets"]["test"]
    assert result["em"] >= 90 and result["by_window"]["later"]["em"] >= 90
    first, *_, last = (
        line["held_out"] for line in read_lines(tmp_path / "run/stage-1/metrics.jsonl") if "held_out" in line
    )
    assert (
        first["f1"] <= last["f1"] == result["f1"] and last["f1_past_first_window"] == result["by_window"]["later"]["f1"]
    )


def test_a_resumed_run_equals_an_unbroken_one(tiny_run, data_dir, tmp_path, caplog):
    config = tiny_config("checkpoint_every=3", "log_every=1", "decoding.whole_words=True")
    crash_at(5, config, tmp_path / "run", data_dir)
    assert "config.decoding.whole_words has no effect on the tase reader" in caplog.text
    partial = corefqa_jax.evaluate(tmp_path / "run", "test", tmp_path / "out", data_dir=data_dir)
    assert partial["unfinished"] == {"stage": 1, "stages": 1, "step": 3} and "UNFINISHED" in caplog.text

    result = corefqa_jax.train(config, tmp_path / "run", data_dir=data_dir)
    assert (result["steps"], result["resumed_from"]) == (8, 3)
    assert logged(tmp_path / "run") == logged(tiny_run)
    assert same_weights(final_weights(tmp_path / "run"), final_weights(tiny_run))
    assert corefqa_jax.train(config, tmp_path / "run", data_dir=data_dir)["resumed_from"] == 8


def test_a_stage_starts_from_the_last_ones_weights_with_a_fresh_optimizer(tiny_run, data_dir, tmp_path, monkeypatch):
    starts = []
    before_update(monkeypatch, lambda state, n: None if n else starts.append(jax.tree.map(np.array, state)))
    config = tiny_config()
    config.stages = [base.stage("train"), base.stage("test", max_steps=1)]
    assert corefqa_jax.train(config, tmp_path, data_dir=data_dir)["steps"] == 9
    assert same_weights(starts[1].params, final_weights(tiny_run))
    assert not any(leaf.any() for leaf in jax.tree.leaves(starts[1].optimizer))
    assert not same_weights(final_weights(tmp_path), final_weights(tiny_run))


def test_the_best_epoch_on_dev_is_kept_across_a_restart(data_dir, tmp_path, monkeypatch):
    f1_by_epoch, seen = iter([10, None, 30, 20]), []

    def scripted(_, params, __):
        seen.append(jax.tree.map(np.array, params))
        if (f1 := next(f1_by_epoch)) is None:
            raise Crash
        return {"em": 0, "f1": f1}

    monkeypatch.setattr(loop.Context, "figures", scripted)
    config = tiny_config("data.train=test", "data.dev=train", "epochs=3", "checkpoint_every=3")
    with pytest.raises(Crash):
        corefqa_jax.train(config, tmp_path, data_dir=data_dir)
    corefqa_jax.train(config, tmp_path, data_dir=data_dir)
    assert [(r["step"], r["f1"]) for r in read_lines(tmp_path / "stage-1/dev.jsonl")] == [(2, 10), (4, 30), (6, 20)]
    assert same_weights(final_weights(tmp_path), seen[1]) and not same_weights(seen[1], seen[3])
    assert (tmp_path / "stage-1/checkpoints/6").is_dir()


def test_an_epoch_is_judged_once_even_if_its_weights_must_be_saved_again(data_dir, tmp_path, monkeypatch):
    f1_by_epoch = iter([10, 20, 5])
    monkeypatch.setattr(loop.Context, "figures", lambda *_: {"em": 0, "f1": next(f1_by_epoch)})
    config = tiny_config("data.train=test", "data.dev=train", "epochs=3")
    crash_at(5, config, tmp_path, data_dir)
    shutil.rmtree(tmp_path / "stage-1/best")
    assert corefqa_jax.train(config, tmp_path, data_dir=data_dir)["resumed_from"] == 4
    assert [path.name for path in (tmp_path / "stage-1/best").iterdir()] == ["4"]


def test_a_stage_that_is_trained_again_is_evaluated_again(tiny_run, data_dir, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    shutil.rmtree(run / "stage-1")
    crash_at(1, tiny_config(), run, data_dir)
    assert not (run / "eval/test").exists()


def test_an_outage_is_not_taken_for_damage(tiny_run, monkeypatch):
    for fault in Transient("no answer"), ValueError("DEADLINE_EXCEEDED"), OSError(5, "Input/output error"):
        monkeypatch.setattr("orbax.checkpoint.StandardCheckpointHandler.restore", mock.Mock(side_effect=fault))
        with pytest.raises(Transient, match="cannot be reached"):
            corefqa_jax.load(tiny_run)


def test_a_cached_stage_that_lacks_checkpoints_to_keep_is_not_used(tiny_run, data_dir, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "first")
    corefqa_jax.train(tiny_config(), run, data_dir=data_dir, stage_cache=tmp_path / "cache")
    keeping = tiny_config("checkpoint_keep_every=4")
    assert not corefqa_jax.train(keeping, tmp_path / "b", data_dir=data_dir, stage_cache=tmp_path / "cache")[
        "reused_stages"
    ]
    assert (tmp_path / "b/stage-1/checkpoints/4").is_dir()


def test_one_compilation_for_all_seeds_and_rates_and_one_for_each_length_of_row(data_dir, tmp_path, caplog):
    forward._program.cache_clear()
    stepper._programs.cache_clear()
    with jax.log_compiles():
        corefqa_jax.train(tiny_config("epochs=2", "data.dev=test", "data.eval=test,train"), tmp_path, data_dir=data_dir)
        corefqa_jax.train(tiny_config("seed=3", "learning_rate=0.01"), tmp_path / "other", data_dir=data_dir)
    assert caplog.text.count("Compiling jit(update)") == 1
    assert 1 <= caplog.text.count("Compiling jit(apply)") <= 192 // 64


def test_a_nan_stops_the_run_and_is_never_saved(data_dir, tmp_path, monkeypatch):
    def poison(state, number):
        return number == 4 and state._replace(params=jax.tree.map(lambda x: x * np.nan, state.params))

    before_update(monkeypatch, poison)
    with pytest.raises(InputError, match="diverged at step 5"):
        corefqa_jax.train(tiny_config("checkpoint_every=3"), tmp_path, data_dir=data_dir)
    assert [path.name for path in (tmp_path / "stage-1/checkpoints").iterdir()] == ["3"]
    assert all(np.isfinite(weight).all() for weight in final_weights(tmp_path).values())


def test_a_run_that_diverges_on_its_last_update_is_not_finished(data_dir, tmp_path):
    huge = "learning_rate=2e9", "optimizer.new_layer_factor=2e9", "optimizer.warmup=0"
    with pytest.raises(InputError, match="diverged at step 1"):
        corefqa_jax.train(tiny_config("max_steps=1", *huge), tmp_path, data_dir=data_dir)
    with pytest.raises(InputError, match="saved no weights"):
        corefqa_jax.load(tmp_path)


def test_a_log_that_cannot_be_written_costs_no_run(tiny_run, data_dir, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("tensorboardX.event_file_writer.EventsWriter.flush", mock.Mock(side_effect=RuntimeError("503")))
    corefqa_jax.train(tiny_config("log_every=1"), tmp_path, data_dir=data_dir)
    assert caplog.text.count("failed, and training goes on: 503") == 1 and logged(tmp_path) == logged(tiny_run)


def test_the_deterministic_option_reaches_the_compiler(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr("corefqa_jax.training.loop.DETERMINISTIC", (("xla_unheard_of", True),))
    with pytest.raises(jax.errors.JaxRuntimeError, match="xla_unheard_of"):
        corefqa_jax.train(tiny_config("deterministic=True"), tmp_path, data_dir=data_dir)
    assert jax.jit(abs, compiler_options=dict(compilation.DETERMINISTIC))(-1) == 1


def test_changed_settings_or_data_are_named_and_nothing_is_overwritten(tiny_run, data_dir, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    with pytest.raises(InputError, match=r"(?s)seed was 0, now 1.*learning_rate was 0.001, now 0.5"):
        corefqa_jax.train(tiny_config("seed=1", "learning_rate=0.5"), run, data_dir=data_dir)
    data_prep.prepare(helpers.SAMPLES / "questions-test.json", "train", data_dir=tmp_path)
    with pytest.raises(InputError, match="train holds other data"):
        corefqa_jax.train(tiny_config(), run, data_dir=tmp_path)
    assert json.loads((run / "config.json").read_text()) == json.loads((tiny_run / "config.json").read_text())


@pytest.mark.parametrize("override", ["data.eval=absent", "data.dev=absent", "reader=absent"])
def test_what_is_missing_is_found_before_anything_is_written(data_dir, tmp_path, override):
    with pytest.raises(InputError, match="absent"):
        corefqa_jax.train(tiny_config(override), tmp_path / "run", data_dir=data_dir)
    assert not (tmp_path / "run").exists()


def test_a_users_folder_is_not_taken_as_a_run(data_dir, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(InputError, match="which corefqa did not write"):
        corefqa_jax.train(tiny_config(), tmp_path, data_dir=data_dir)


def test_running_out_of_memory_names_the_setting(data_dir, tmp_path, monkeypatch):
    def exhausted(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    before_update(monkeypatch, exhausted)
    with pytest.raises(InputError, match="rows_per_device"):
        corefqa_jax.train(tiny_config(), tmp_path, data_dir=data_dir)


def test_a_later_stages_unusable_data_is_found_first(data_dir, tmp_path):
    unusable = helpers.write_qa(tmp_path / "a.json", ("Bo ran.", helpers.qa("1", "Ada")))
    config = tiny_config()
    config.stages = [base.stage("train"), base.stage(str(unusable))]
    with pytest.raises(InputError, match="no question left"):
        corefqa_jax.train(config, tmp_path / "run", data_dir=data_dir)
    assert not (tmp_path / "run").exists()


def test_decoding_may_change_without_training_again(tiny_run, data_dir, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    assert corefqa_jax.train(tiny_config("decoding.max_answer=2"), run, data_dir=data_dir)["resumed_from"] == 8
    assert corefqa_jax.load(run).spec.decoding.max_answer == 2


def test_results_say_what_flatters_them(data_dir, tmp_path):
    config = tiny_config("data.dev=test", "data.eval=test,train")
    sets = corefqa_jax.train(config, tmp_path, data_dir=data_dir)["sets"]
    assert [(s["chose_the_checkpoint"], s["passages_trained_on"], s["ceiling"]) for s in sets.values()] == [
        (True, 0, 100),
        (False, 16, 100),
    ]


def test_a_model_that_learnt_to_abstain_does_so_unless_it_is_told_to_answer(tmp_path):
    paragraphs = [(f"Bo ran {i}.", helpers.qa(str(i)) | {"is_impossible": True}) for i in range(8)]
    config = tiny_config(f"data.train={helpers.write_qa(tmp_path / 'a.json', *paragraphs)}", reader="span")
    config.update(epochs=10, learning_rate=1e-2)
    corefqa_jax.train(config, tmp_path / "run")
    assert corefqa_jax.load(tmp_path / "run").answer("Who?", "Bo ran 3.") == []
    answerable = helpers.write_qa(tmp_path / "b.json", ("Bo ran 3.", helpers.qa("1", "Bo")))
    assert evaluation.predict(tmp_path / "run", answerable, tmp_path / "p.json", always=True)["answers"]["1"]
