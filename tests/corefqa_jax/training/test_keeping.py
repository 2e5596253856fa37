"""What a run writes can be read again, and costs what it adds."""

import fcntl
import json
import pathlib
import subprocess
import sys

import pytest

import corefqa_jax
from corefqa_jax.runtime import compilation
from corefqa_jax.storage import checkpoints
from corefqa_jax.training.metrics_log import MetricsLog
from data_prep import InputError
from data_prep.common import writing
from data_prep.common.locations import Path
from tests import helpers


@pytest.mark.parametrize("name", ["sweep[1]", "a*", "a?"])
def test_a_path_that_orbax_takes_for_a_pattern_is_refused_before_anything_is_written(data_dir, tmp_path, name):
    with pytest.raises(InputError, match="cannot save checkpoints there"):
        corefqa_jax.train(helpers.tiny_config(), tmp_path / name / "run", data_dir=data_dir)
    assert not any(tmp_path.iterdir())


def test_other_odd_paths_train_and_open_and_a_finished_run_may_move_anywhere(data_dir, tiny_run, tmp_path):
    workdir = tmp_path / "50% of #1, {é} 语%20" / "run"
    corefqa_jax.train(helpers.tiny_config(), workdir, data_dir=data_dir)
    moved = workdir.rename(tmp_path / "kept[1]")
    assert helpers.same_weights(helpers.final_weights(moved), helpers.final_weights(tiny_run))


def test_a_run_stops_at_once_if_its_first_checkpoint_cannot_be_read(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "check_path", lambda _: None)
    with pytest.raises(InputError, match="saved just now"):
        corefqa_jax.train(helpers.tiny_config("checkpoint_every=2"), tmp_path / "a[1]", data_dir=data_dir)
    assert len(helpers.logged(tmp_path / "a[1]")) == 2


def test_the_log_is_written_whole_only_at_first_and_after_a_failure(tmp_path, monkeypatch):
    rewrites, write_bytes = [], writing.write_bytes
    monkeypatch.setattr(writing, "write_bytes", lambda *arguments: rewrites.append(1) or write_bytes(*arguments))
    log, path = MetricsLog(Path(tmp_path / "log")), tmp_path / "log"
    for step in range(1, 10):
        log.extend([{"step": step}])
        if step % 2:
            log.write()
        if step % 3 == 0:
            log.add_to_last({"f1": 50})
            log.write()
    expected = [{"step": step} | ({} if step % 3 else {"f1": 50}) for step in range(1, 10)]
    assert helpers.read_lines(path) == expected and len(rewrites) == 1
    path.unlink()
    with pytest.raises(FileNotFoundError):
        log.write()
    log.write()
    assert list(map(json.loads, path.read_text().splitlines())) == expected


def test_the_compilation_cache_is_not_tidied_while_another_process_holds_it(tmp_path, monkeypatch):
    monkeypatch.setattr(compilation, "_LOCK_SECONDS", 0)
    (program := pathlib.Path(tmp_path / "key-cache")).touch()
    with (tmp_path / ".lockfile").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(TimeoutError):
            compilation._remove_half_written(tmp_path)
    assert program.exists()
    compilation._remove_half_written(tmp_path)
    assert not program.exists()


@pytest.mark.parametrize(
    ("override", "nearest"),
    [
        ("windows.lenght=256", "windows.length"),
        ("optimizer.learning_rate=1e-4", "learning_rate"),
        ("stages[0].epoch=1", r"stages\[0\].epochs"),
    ],
)
def test_an_unknown_setting_gets_a_sentence_with_the_nearest(override, nearest):
    with pytest.raises(InputError, match=rf"there is no setting \S+\. The nearest is {nearest}\.$"):
        corefqa_jax.load_config("baseline:tase,small", [override])


@pytest.mark.slow
def test_a_limit_on_the_size_of_files_gets_one_message(data_dir, tmp_path):
    arguments = [
        "train",
        "--config=baseline:tase,tiny",
        *helpers.tiny_flags(),
        f"--workdir={tmp_path}",
        f"--data-dir={data_dir}",
    ]
    limited = ["sh", "-c", 'ulimit -f 60 && exec "$@"', "sh", sys.executable, "-m", "corefqa_jax", *arguments]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert done.returncode == 2 and "limit on the size of files" in done.stderr and ".py" not in done.stderr
