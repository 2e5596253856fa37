"""Sends SIGTERM or SIGINT to commands at random moments, and starts each again until it ends by itself.

    python -m benchmarks.signals [--signals 200] [--seed 0]

Each signal must end its process with no traceback and no half-written output, and what is written in the end must be
what an unbroken command writes. All are at `tiny`. It needs Linux.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import itertools
import json
import os
import pathlib
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import data_prep

_SAMPLE = pathlib.Path(data_prep.__file__).with_name("samples") / "questions-test.json"
_TINY = [f"--config.{each}" for each in ("windows.length=192", "windows.overlap=32", "windows.max_question=80")]
_RUN = [*_TINY, f"--config.data.train={_SAMPLE}", f"--config.data.eval={_SAMPLE}", "--config.checkpoint_every=10"]
_LONGER = "--config.epochs=20"  # So that a fair share of the moments falls in the training loop.
COMMANDS: dict[str, list[Any]] = {
    "train": ["--config=baseline:tase,tiny", *_RUN, _LONGER, "--workdir=run"],
    "evaluate": ["../model/run", _SAMPLE, "--out=results"],
    "reproduce": [
        "--setups=baseline",
        "--readers=tase",
        "--size=tiny",
        "--seeds=0,1",
        *_RUN,
        _LONGER,
        "--workdir=grid",
    ],
    "audit": [
        *(_SAMPLE, "--train", _SAMPLE, "--probes=wh-word", "--subsamples=2x4", "--config=baseline:tase,tiny"),
        *(*_TINY, _LONGER, "--stage-cache=probes", "--out=audit"),
    ],
}


def _start(name: str, folder: pathlib.Path) -> subprocess.Popen[bytes]:
    """Returns once `main` has begun, which its handler for SIGTERM shows."""
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "corefqa_jax", name, *map(str, COMMANDS[name])]
    with folder.with_suffix(".log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    while process.poll() is None:
        caught = re.search(r"SigCgt:\s*(\w+)", pathlib.Path(f"/proc/{process.pid}/status").read_text())
        if caught and int(caught[1], 16) >> (signal.SIGTERM - 1) & 1:
            break
        time.sleep(0.005)
    return process


def _written(folder: pathlib.Path) -> dict[str, str]:
    """The answers with their scores in full, and the sums of every checkpoint's bits."""
    paths = itertools.chain(*map(folder.rglob, ("rows.jsonl", "flags.jsonl", "sums/metadata")))
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def _signal(name: str, folder: pathlib.Path, delay: float, number: int) -> tuple[str, float] | None:
    """How it ended and how many seconds that took, or None if it finished before the signal."""
    process = _start(name, folder)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(delay)
        return (f"status {process.returncode} before the signal", 0) if process.returncode else None
    process.send_signal(number)
    sent = time.monotonic()
    status, seconds = process.wait(), time.monotonic() - sent
    log = folder.with_suffix(".log").read_text()
    if "Traceback" in log or "Exception ignored" in log:
        return f"a traceback: {log[-1500:]}", seconds
    if drafts := [path.name for path in folder.rglob(".*.tmp")]:
        return f"left {drafts[0]}", seconds
    if status == 128 + number:
        return "saved" if "is saved" in log else "at once", seconds
    # Python puts the system's handlers back as it shuts down.
    return "as it was ending" if status in (0, -number) and seconds < 2 else f"status {status}", seconds


def _series(name: str, scratch: pathlib.Path, signals: int, seed: int) -> dict[str, Any]:
    unbroken, folder, chance = scratch / f"{name}-unbroken", scratch / name, random.Random(f"{name} {seed}")
    process, started = _start(name, unbroken), time.monotonic()
    if process.wait():
        raise RuntimeError(unbroken.with_suffix(".log").read_text())
    whole = time.monotonic() - started
    endings: dict[str, list[float]] = collections.defaultdict(list)
    finished = identical = 0
    while (left := signals - sum(len(each) for each in endings.values())) or folder.exists():
        delay = chance.uniform(0, whole) if left else 600
        if ending := _signal(name, folder, delay, chance.choice([signal.SIGTERM, signal.SIGINT])):
            endings[ending[0]].append(ending[1])
            if not left:
                break
        else:
            finished, identical = finished + 1, identical + (_written(folder) == _written(unbroken))
            shutil.rmtree(folder)
    counts = {how: {"signals": len(each), "most_seconds": round(max(each), 2)} for how, each in endings.items()}
    return {"endings": counts, "finished": finished, "identical": identical}


def measure(scratch: pathlib.Path, names: Sequence[str], each: int, seed: int) -> dict[str, Any]:
    if _start("train", scratch / "model").wait():  # It fills the compilation cache, and `evaluate` needs its run.
        raise RuntimeError((scratch / "model.log").read_text())
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        return dict(zip(names, pool.map(lambda name: _series(name, scratch, each, seed), names), strict=True))


def is_sound(result: dict[str, Any]) -> bool:
    expected = {"saved", "at once", "as it was ending"}
    return all(each["endings"].keys() <= expected and each["identical"] == each["finished"] for each in result.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--signals", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{scratch}/compiled")
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        result = measure(pathlib.Path(scratch), list(COMMANDS), args.signals // len(COMMANDS), args.seed)
    print(json.dumps(result, indent=1))
    sys.exit(not is_sound(result))


if __name__ == "__main__":
    main()
