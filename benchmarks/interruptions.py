"""Sends SIGKILL to runs at random moments, restarts them, and compares each with an unbroken run.

    python -m benchmarks.interruptions [--runs 20] [--kills 3] [--seed 0]

The run is `tiny` on the shipped samples: two stages with dropout, a dev set that picks the epoch, and evaluation.
"""

import argparse
import collections
import json
import os
import pathlib
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax

import corefqa_jax
import data_prep
from data_prep.common import reading

SETTINGS = (
    "data.dec=train data.train=test data.dev=test data.eval=test,train stages[1].epochs=3 checkpoint_every=3 "
    "log_every=2 windows.length=192 windows.overlap=32 windows.max_question=80"
)


def _has(run: pathlib.Path, pattern: str) -> bool:
    try:
        return any(run.glob(pattern))
    except FileNotFoundError:  # The run has just renamed a folder.
        return False


MOMENTS: dict[str, Callable[[pathlib.Path], bool]] = {
    "a save": lambda run: _has(run, "stage-*/*/*orbax-checkpoint-tmp*"),
    "between stages": lambda run: _has(run, "stage-1/result.json") and not _has(run, "stage-2/metrics.jsonl"),
    "choosing the epoch": lambda run: _has(run, "stage-2/checkpoints/2") and not _has(run, "stage-2/dev.jsonl"),
    "evaluation": lambda run: _has(run, "stage-2/result.json"),
    "elsewhere in a stage": lambda run: _has(run, "stage-*/metrics.jsonl"),
    "before the first step": lambda run: True,
}
"""How to tell from a run's folder where it is. The first that holds is the one."""


def _moment(run: pathlib.Path) -> str:
    return next(name for name, holds in MOMENTS.items() if holds(run))


def _start(run: pathlib.Path) -> subprocess.Popen[bytes]:
    flags = [f"--config.{setting}" for setting in SETTINGS.split()]
    command = ["train", "--config=transfer_dec:tase,tiny", "--workdir", str(run), "--data-dir", str(run.parent), *flags]
    with run.with_suffix(".log").open("ab") as log:
        return subprocess.Popen([sys.executable, "-m", "corefqa_jax", *command], stdout=log, stderr=log)


def _outcome(run: pathlib.Path) -> dict[str, Any]:
    """Runs to the end, and returns all that must not depend on the interruptions."""
    if _start(run).wait():
        return {"failure": run.with_suffix(".log").read_text()[-2000:]}
    weights = jax.device_get(corefqa_jax.load(run).params)
    logged = [reading.read_json_lines(run / f"stage-{number}/metrics.jsonl") for number in (1, 2)]
    return {
        "weights": {name: weight.tobytes() for name, weight in weights.items()},
        "metrics": [[(row["step"], row["loss"], row["learning_rate"]) for row in rows] for rows in logged],
        "dev scores": reading.read_text(run / "stage-2/dev.jsonl"),
        "results": [reading.read_text(run / f"eval/{name}/rows.jsonl") for name in ("test", "train")],
        "leftovers": [path.name for path in run.rglob("*tmp*")],
    }


def _kill(run: pathlib.Path, aim: str, chance: random.Random, longest: float) -> str | None:
    """Returns where the run was when it died, or None if it ended first."""
    before = set(run.glob("stage-*/*/*tmp*"))
    process = _start(run)
    if aim == "anywhere":
        time.sleep(chance.uniform(0, longest))
    else:
        # A kill leaves the signs of its moment, so first wait until this process has opened the run.
        started = time.time()
        while process.poll() is None and not (
            _has(run, "config.json")
            and (run / "config.json").stat().st_mtime > started
            and _moment(run) == aim
            and not any(path.exists() for path in before if aim == "a save")
        ):
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.03 if aim == "a save" else 0.3))
    process.kill()
    return _moment(run) if process.wait() == -signal.SIGKILL else None


def measure(folder: pathlib.Path, aims: Sequence[Sequence[str]], seed: int) -> dict[str, Any]:
    """One run for each list of moments to aim at."""
    for name in ("train", "test"):
        sample = pathlib.Path(data_prep.__file__).parent / f"samples/questions-{name}.json"
        data_prep.prepare(sample, name, data_dir=folder)
    started = time.monotonic()
    unbroken = _outcome(folder / "unbroken")
    seconds = time.monotonic() - started
    if "failure" in unbroken:
        raise RuntimeError(unbroken["failure"])
    chance, faults = random.Random(seed), {}
    kills: collections.Counter[str | None] = collections.Counter()
    for index, moments in enumerate(aims):
        run = folder / f"run-{index}"
        kills.update(_kill(run, aim, chance, seconds / 2) for aim in moments)
        outcome = _outcome(run)
        if outcome != unbroken:
            faults[run.name] = outcome.get("failure") or [key for key in unbroken if outcome[key] != unbroken[key]]
    del kills[None]
    steps = [[row[0] for row in rows] for rows in unbroken["metrics"]]
    return {"runs": len(aims), "identical": len(aims) - len(faults), "kills": kills, "faults": faults, "steps": steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--kills", type=int, default=3, help="the most in one run")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    chance, order = random.Random(args.seed), ["anywhere", "elsewhere in a stage", *list(MOMENTS)[:4]]
    aims = [sorted(chance.sample([*order, "a save"], args.kills), key=order.index) for _ in range(args.runs)]
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{folder}/compiled")
        result = measure(pathlib.Path(folder), aims, args.seed)
    print(json.dumps(result))
    sys.exit(bool(result["faults"]))


if __name__ == "__main__":
    main()
