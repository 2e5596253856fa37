"""Checks and times corefqa on one GPU, with random weights. Run it in the folder that `benchmarks.gpu.pack` made.

    python -m benchmarks.gpu [--only times] [--attention pallas] [--profile] [--rehearse]

The times come first, each with the GPU to itself: `tase,large,fast` with joined windows, PyTorch compiled in bf16 with
SDPA and fused AdamW, and transformers' stock recipe. The peers get the same windows, under a span loss, which is less
work than TASE's. Then the checks run side by side: the GPU tests, a run that is killed and resumed, a resolver's
training and `resolve`, and whether the peers have our losses.

Each result is a line of JSON as soon as it is known, and a failure stops nothing else.
"""

import argparse
import concurrent.futures
import functools
import json
import logging
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from typing import Any

import jax

import data_prep
from benchmarks.gpu.pack import INPUTS
from benchmarks.speed import processes, training
from benchmarks.speed.work import Disagreement
from data_prep.common import reading

_SAMPLES = pathlib.Path(data_prep.__file__).parent / "samples"
_PAPERS_BATCH = ("batch_size=12", "batch_unit=questions", "windows.step=0")
_UNTIMED = 9
"""The last of the steps that are logged together. CUDA graphs are recorded before it."""
_NARROW = {"hidden_size": 64, "num_attention_heads": 1, "intermediate_size": 64, "num_hidden_layers": 1}

Outcome = dict[str, Any]
"""A `result`, or else a `failure`."""
Report = Callable[[str, Callable[[], Any]], Outcome]


def _random_encoder(folder: pathlib.Path, **changes: int) -> pathlib.Path:
    """With an answer layer, so that all contenders start from one and their losses compare."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(INPUTS, **changes)
    transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained(folder)
    shutil.copy(INPUTS / "tokenizer.json", folder)
    return folder


def _gpu_tests(needs_gpu: bool) -> str:
    variables = os.environ | {"COREFQA_TEST_GPU": "1" * needs_gpu, "JAX_PLATFORMS": "cuda,cpu" if needs_gpu else "cpu"}
    command = [sys.executable, "-m", "pytest", "--quiet", "--tb=short", "--numprocesses=4", "-m", "gpu", "tests/gpu"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout[-6000:] + done.stderr[-1000:])
    return done.stdout.splitlines()[-1]


def _killed_and_resumed(encoder: pathlib.Path, run: pathlib.Path, steps: int) -> dict[str, Any]:
    """With the defaults of `large`."""
    sets = f"data.train={INPUTS / 'questions.json'}", f"data.eval={_SAMPLES / 'questions-test.json'}"
    settings = f"encoder={encoder}", *sets, f"max_steps={steps}", "checkpoint_every=2", "checkpoint_keep=9"
    command = "train", "--config=baseline:tase,large", "--workdir", run, *(f"--config.{each}" for each in settings)
    processes.corefqa(*command, watch=[run / "stage-1/checkpoints/2"], kill=True)
    trained = processes.corefqa(*command).output
    logged = reading.read_json_lines(run / "stage-1/metrics.jsonl")
    if not 0 < trained["resumed_from"] < steps or [row["step"] for row in logged] != list(range(1, steps + 1)):
        raise Disagreement(f"It resumed from step {trained['resumed_from']}, and logged {len(logged)} of {steps}.")
    return {"resumed_from": trained["resumed_from"], "first_loss": logged[0]["loss"], "last_loss": logged[-1]["loss"]}


def _resolved(encoder: pathlib.Path, run: pathlib.Path) -> dict[str, int]:
    """`ready` needs a download, so this trains a resolver of its own."""
    settings = f"encoder={encoder}", f"data.train={_SAMPLES / 'stories.conll'}", "frozen_layers=0", "max_steps=4"
    processes.corefqa("train", "--config=resolver:large", "--workdir", run, *(f"--config.{s}" for s in settings))
    (found,) = processes.corefqa("resolve", _SAMPLES / "passage.txt", "--model", run).output["documents"]
    return {"clusters": len(found["clusters"])}


def _report(started: float, name: str, work: Callable[[], Any]) -> Outcome:
    try:
        outcome = {"result": work()}
    except Exception:  # Time on a GPU is scarce, so all the rest still runs.
        outcome = {"failure": traceback.format_exc()}
    print(json.dumps({"name": name, "at_seconds": round(time.monotonic() - started), **outcome}), flush=True)
    return outcome


def _contest(reader: str, encoder: pathlib.Path, *overrides: str) -> training.Training:
    settings = f"encoder={encoder}", f"data.train={INPUTS / 'questions.json'}", *_PAPERS_BATCH, *overrides
    return training.Training(f"{reader},large,fast", settings, _UNTIMED, "packed", encoder.parent)


def _times(args: argparse.Namespace, scratch: pathlib.Path, report: Report) -> list[Outcome]:
    encoder = _random_encoder(scratch / "whole", **(_NARROW if args.rehearse else {}))
    steps = _UNTIMED + (10 if args.rehearse else 60)
    contest = _contest("tase", encoder, f"max_steps={steps}", "windows.joined=True", f"attention={args.attention}")
    outcomes = {name: report(name, contender) for name, contender in contest.contenders().items()}

    def ratios() -> dict[str, float]:
        rates = {name: outcome["result"]["tokens_per_second"] for name, outcome in outcomes.items()}
        return {peer: rates["ours"] / rates[peer] for peer in ("tuned", "stock")}

    idle = [report("the GPU's idle share", lambda: training.device_idle(contest))] if args.profile else []
    return [*outcomes.values(), report("times as fast as", ratios), *idle]


def _checks(args: argparse.Namespace, scratch: pathlib.Path, report: Report) -> list[Outcome]:
    encoder = _random_encoder(scratch / "shallow", **(_NARROW if args.rehearse else {"num_hidden_layers": 2}))
    checks: dict[str, Callable[[], Any]] = {
        "the GPU tests": lambda: _gpu_tests(not args.rehearse),
        "equal losses": lambda: _contest("span", encoder, f"attention={args.attention}").check(3e-2),
        "kill and resume": lambda: _killed_and_resumed(encoder, scratch / "killed", 12),
        "resolve": lambda: _resolved(encoder, scratch / "resolver"),
    }
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(report, checks, checks.values()))


_PARTS = {"times": _times, "checks": _checks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=_PARTS)
    parser.add_argument("--attention", choices=("fused", "pallas", "plain"), default="fused", help="of our timed run")
    parser.add_argument("--profile", action="store_true", help="in one more run, see how much the GPU waits")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with a narrow encoder; the GPU tests skip")
    args = parser.parse_args()
    if not INPUTS.is_dir():
        parser.error("run this in the folder that `python -m benchmarks.gpu.pack` makes")

    jax.config.update("jax_platforms", "cpu")  # This process only plans, and must leave the GPU's memory alone.
    # Every contender gets the same one device, and ours fails where it would have fallen back to the CPU.
    gpu = "" if args.rehearse else os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ.update(JAX_PLATFORMS="cuda" if gpu else "cpu", CUDA_VISIBLE_DEVICES=gpu, HF_HUB_OFFLINE="1")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The checks share the GPU.
    logging.disable(logging.WARNING)
    if not args.rehearse and not shutil.which("nvidia-smi"):
        parser.error("this machine has no NVIDIA driver. To try the command on its CPU, add --rehearse")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COREFQA_CACHE"] = f"{scratch}/cache"
        report, parts = functools.partial(_report, time.monotonic()), [args.only] if args.only else _PARTS
        outcomes = [outcome for part in parts for outcome in _PARTS[part](args, pathlib.Path(scratch), report)]
    sys.exit(any("failure" in outcome for outcome in outcomes))


if __name__ == "__main__":
    main()
