import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from unittest import mock

import pytest

import corefqa_jax
from benchmarks import damage as damage_benchmark
from benchmarks import interruptions
from benchmarks import signals as signal_benchmark
from corefqa_jax.runtime import signals
from corefqa_jax.storage import locks
from data_prep import InputError
from tests import helpers
from tests.helpers import before_update, crash_at, final_weights, logged, same_weights, tiny_config


def saved(workdir):
    return sorted(int(path.name) for path in (workdir / "stage-1/checkpoints").iterdir())


@pytest.fixture(scope="module")
def stopped_run(tmp_path_factory, data_dir):
    workdir = tmp_path_factory.mktemp("stopped")
    crash_at(7, tiny_config("checkpoint_every=2"), workdir, data_dir)
    assert saved(workdir) == [4, 6]
    return workdir


@pytest.mark.slow
def test_killed_runs_end_as_an_unbroken_one(tmp_path):
    result = interruptions.measure(tmp_path, [["a save", "between stages", "evaluation"]], seed=0)
    assert (result["identical"], result["faults"]) == (1, {})
    assert sum(result["kills"].values()) >= 2  # On a fast machine, evaluation may end first.
    assert result["steps"] == [list(range(1, 9)), list(range(1, 7))]


def test_sigterm_and_ctrl_c_save_and_stop(cli, tiny_run, data_dir, tmp_path, monkeypatch):
    sent = {2: signal.SIGTERM, 4: signal.SIGINT}
    before_update(monkeypatch, lambda _, number: signal.raise_signal(sent.pop(number)) if number in sent else None)
    command = (
        "train",
        "--config=baseline:tase,tiny",
        "--workdir",
        tmp_path,
        "--data-dir",
        data_dir,
        *helpers.tiny_flags(),
    )
    assert "SIGTERM. Step 3 is saved" in cli(*command, status=143).err
    assert "SIGINT. Step 5 is saved" in cli(*command, status=130).err
    assert cli(*command, "--json").json["resumed_from"] == 5
    assert logged(tmp_path) == logged(tiny_run) and same_weights(final_weights(tmp_path), final_weights(tiny_run))
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


SIGNALLED = """
import gc, os, signal, sys, time
from corefqa_jax.cli import main, models
from data_prep.common import writing

def export(args):
    with writing.whole_folder(args.out, "an export") as draft:
        writing.write_text(draft / "half", "")
        gc.callbacks.append(lambda *_: (os.kill(os.getpid(), signal.{}), time.sleep(60)))
        gc.collect()

models._export = export
sys.exit(main.main())
"""


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGINT", 130)])
def test_a_signal_inside_a_callback_of_the_collector_ends_the_command_and_leaves_nothing(name, status, tmp_path):
    command = [sys.executable, "-c", SIGNALLED.format(name), "export", "run", "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (status, f"Stopped by {name}.") and not any(tmp_path.iterdir())


def test_a_signal_that_comes_too_late_for_the_training_loop_is_not_lost():
    passed_on = []
    before = signal.signal(signal.SIGTERM, lambda number, _: passed_on.append(number))
    try:
        with signals.deferred():
            signal.raise_signal(signal.SIGTERM)
            assert not passed_on
    finally:
        signal.signal(signal.SIGTERM, before)
    assert passed_on == [signal.SIGTERM]


@pytest.mark.slow
def test_signals_at_random_moments(tmp_path):
    result = signal_benchmark.measure(tmp_path, list(signal_benchmark.COMMANDS), each=5, seed=0)
    assert signal_benchmark.is_sound(result), result


@pytest.mark.slow
def test_damage_to_a_file_gives_the_right_result_or_names_it(tmp_path):
    chosen = {
        "an unfinished run": r"metrics.jsonl cut|dev.jsonl (removed|altered)|best/.*/metadata rem|run.json rem",
        "a finished run": r"(tokenizer|run|config|result|scores).json altered|rows.jsonl cut|passages.txt cut",
        "an export": r"(tokenizer.json|safetensors) altered|corefqa.json",
        "a cached stage": r"best/.*/sums/metadata altered|result.json cut",
    }
    result = damage_benchmark.measure(tmp_path, lambda use, name, how: re.search(chosen[use], f"{name} {how}"))
    assert not result["faults"] and result["right"] >= 3 and result["named"] >= 15


def test_a_run_whose_log_is_closed_does_not_say_that_it_finished(data_dir, tmp_path):
    command = (
        "train",
        "--config=baseline:tase,tiny",
        "--workdir",
        tmp_path,
        "--data-dir",
        data_dir,
        *helpers.tiny_flags(),
    )
    with subprocess.Popen([sys.executable, "-m", "corefqa_jax", *command], stderr=subprocess.PIPE) as run:
        run.stderr.close()
    assert run.returncode != 0 and not (tmp_path / "stage-1/result.json").exists()


def test_saving_by_the_clock_and_what_is_kept(data_dir, tmp_path):
    config = tiny_config("checkpoint_minutes=1e-9", "checkpoint_keep=3", "checkpoint_keep_every=3")
    crash_at(7, config, tmp_path, data_dir)
    assert saved(tmp_path) == [3, 5, 6, 7]
    with pytest.raises(InputError, match="checkpoint_keep_every was 3"):
        corefqa_jax.train(tiny_config("checkpoint_keep_every=0"), tmp_path, data_dir=data_dir)
    corefqa_jax.train(tiny_config(), tmp_path, data_dir=data_dir)
    assert saved(tmp_path) == [3, 6, 8]


def damage(step, how):
    largest = max((path for path in (step / "params").rglob("*") if path.is_file()), key=lambda p: p.stat().st_size)
    data = bytearray(largest.read_bytes())
    if how == "a flipped bit":
        data[len(data) // 2] ^= 4
    largest.write_bytes(data[: len(data) // 2] if how == "cut off" else data)
    if how.startswith("no "):
        shutil.rmtree(step / how.removeprefix("no "))


@pytest.mark.parametrize("how", ["cut off", "a flipped bit", "no optimizer", "no sums"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(
    stopped_run, tiny_run, data_dir, tmp_path, caplog, how
):
    run = shutil.copytree(stopped_run, tmp_path / "run")
    damage(run / "stage-1/checkpoints/6", how)
    assert corefqa_jax.train(tiny_config(), run, data_dir=data_dir)["resumed_from"] == 4
    assert "checkpoints/6/" in caplog.text and "is damaged" in caplog.text and (run / "stage-1/damaged-6").is_dir()
    assert logged(run) == logged(tiny_run) and same_weights(final_weights(run), final_weights(tiny_run))


def test_with_no_whole_checkpoint_nothing_is_moved(stopped_run, data_dir, tmp_path):
    run = shutil.copytree(stopped_run, tmp_path / "run")
    for step in saved(run):
        damage(run / f"stage-1/checkpoints/{step}", "cut off")
    with pytest.raises(InputError, match="checkpoints/6/params is damaged"):
        corefqa_jax.train(tiny_config(), run, data_dir=data_dir)
    assert saved(run) == [4, 6]


def test_a_cut_off_shard_is_named_and_the_checkpoints_stay(stopped_run, data_dir, tmp_path):
    run, data = shutil.copytree(stopped_run, tmp_path / "run"), shutil.copytree(data_dir, tmp_path / "data")
    (shard,) = data.glob("train/*/*.tfrecord-*")
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{shard.name}.*cut off"):
        corefqa_jax.train(tiny_config(), run, data_dir=data)
    assert saved(run) == [4, 6]


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(tiny_run, data_dir, tmp_path):
    found = json.loads(helpers.python("-m", "tests.corefqa_jax.training.full_disk", data_dir, tmp_path, isolated=True))
    assert "Saving a checkpoint" in found["errors"][0] and "the disk is full" in found["errors"][0]
    assert "the disk is full" in found["errors"][1]
    assert found["resumed_from"] == 2 and "Traceback" not in (tmp_path / "stderr").read_text()
    assert same_weights(final_weights(tmp_path / "copy"), final_weights(tiny_run))


def test_two_runs_cannot_write_one_folder_and_a_dead_ones_lock_is_taken_over(tiny_run, data_dir, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    hold = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, run / ".lock"], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        before = (run / "config.json").stat().st_mtime_ns
        with pytest.raises(InputError, match="Another run is writing"):
            corefqa_jax.train(tiny_config(), run, data_dir=data_dir)
        assert (run / "config.json").stat().st_mtime_ns == before
        holder.kill()
    assert corefqa_jax.train(tiny_config(), run, data_dir=data_dir)["resumed_from"] == 8


class StoredObject:
    """A bucket's object, with its generations."""

    path = "gs://bucket/.lock"

    def __init__(self, text=""):
        self.generation, self.text, self.changing = int(bool(text)), text, threading.Lock()

    def read(self):
        with self.changing:
            return self.generation, self.text

    def write(self, text, generation):
        with self.changing:
            if generation == self.generation:
                self.generation, self.text = generation + 1, text

    def remove(self, generation):
        if generation == self.generation:
            self.generation, self.text = 0, ""


@pytest.fixture
def quick_leases(monkeypatch):
    for name, seconds in {"RENEW": 0.05, "STALE": 1.5, "POLL": 0.05}.items():
        monkeypatch.setattr(locks.Lease, f"{name}_SECONDS", seconds)


def test_a_lease_is_refused_while_renewed_taken_when_stale_and_given_up_when_lost(quick_leases, monkeypatch):
    stored, ended = StoredObject("a holder that has died"), threading.Event()
    first = locks.Lease(stored)
    assert first.acquire()
    faults = itertools.chain([RuntimeError("503")], itertools.repeat(mock.DEFAULT))
    monkeypatch.setattr(first, "_write", mock.Mock(wraps=first._write, side_effect=faults))
    time.sleep(0.2)
    assert not locks.Lease(stored).acquire()

    monkeypatch.setattr(os, "_exit", lambda _: ended.set())
    while stored.text != "another":
        stored.write("another", stored.generation)
    assert ended.wait(60)
    first.release()


def test_of_two_that_find_a_lease_free_one_gets_it(quick_leases, monkeypatch):
    stored = StoredObject()
    slow, quick = locks.Lease(stored), locks.Lease(stored)
    write = slow._write
    monkeypatch.setattr(slow, "_write", lambda generation: (quick.acquire(), write(generation)))
    assert not slow.acquire() and stored.text.startswith(quick._token)
    quick.release()
    assert stored.generation == 0


@pytest.mark.slow
def test_records_a_run_and_its_outputs_in_a_bucket(tiny_run, tmp_path):
    found = json.loads(helpers.python("-m", "tests.corefqa_jax.training.bucket", tmp_path, isolated=True))
    assert (found["questions"], found["resumed_from"], found["reused_stages"]) == (64, 4, 1)
    assert found["second_gets_the_lock"] == [False, True] and found["bf16"] == [1.5, -2]
    assert found["faults"] == {"403": "InputError", "503": "Transient", "no credentials": "InputError"}
    assert found["steps"] == list(range(1, 9)) and found["checkpoints"] == ["8"]
    assert found["predictions"] == json.loads((tiny_run / "eval/test/predictions.json").read_text())
    assert same_weights(final_weights(tmp_path / "exported"), final_weights(tiny_run))
