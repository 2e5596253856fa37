"""Runs corefqa and two PyTorch peers in turn, several times, checks that they agree, and prints the medians.

    python -m benchmarks.speed --dev quoref_dev --ask quoref_dev --train quoref_train --squad squad_train --corpus DIR
    python -m benchmarks.speed --gpu quoref_train

Each flag adds its work, and takes a QA file or a prepared set's name. Run it on Linux, on an idle machine.

peers.py describes the peers. Like them, corefqa here reads each window by itself and trains every layer. Answering is
timed as whole processes, and training without its first update.
"""

import argparse
import concurrent.futures
import json
import logging
import os
import pathlib
import statistics
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import jax

from benchmarks.speed import answering, processes, training
from benchmarks.speed.work import Contenders, Figures
from corefqa_jax.configs import base

_QUOREF_TOKENS = 10_000_000


def _works(args: argparse.Namespace, scratch: pathlib.Path) -> Iterator[tuple[str, Contenders]]:
    model = args.model or base.ENCODERS["large" if args.gpu else "small"]
    if args.dev:
        yield "evaluate", answering.Answering(model, args.dtype, args.dev, scratch).evaluation(args.questions)
    if args.ask:
        for name, questions in (("ask", 1), ("ask 40 questions", 40)):
            yield name, answering.Answering(model, args.dtype, args.ask, scratch).asking(questions)
    for name, source in (("train", args.train), ("train on SQuAD", args.squad)):
        if source:
            overrides = f"encoder={model}", f"dtype={args.dtype}", f"data.train={source}", f"max_steps={args.steps}"
            contest = training.Training("small", overrides, 1, "unpadded", scratch)
            contest.check(tolerance=1e-3 if args.dtype == "float32" else 3e-2)
            yield name, contest.contenders()
    if args.corpus:
        yield "load", training.loading(model, args.corpus, scratch)
    if args.gpu:
        yield "train on a GPU", _on_gpu(model, args.gpu, args.attention, scratch)


def _on_gpu(model: str, source: str, attention: str, scratch: pathlib.Path) -> Contenders:
    """The paper's batch of 12 questions. All start from one saved answer layer, so that their losses compare."""
    import transformers

    transformers.AutoModelForQuestionAnswering.from_pretrained(model).save_pretrained(scratch / "model")
    transformers.AutoTokenizer.from_pretrained(model).save_pretrained(scratch / "model")
    batch = "batch_size=12", "batch_unit=questions", "windows.step=0", "max_steps=209", f"attention={attention}"
    # Step 9 is the last of those that are logged together, and CUDA graphs are recorded before it.
    overrides = f"encoder={scratch / 'model'}", f"data.train={source}", *batch
    contest = training.Training("large,fast", overrides, 9, "packed", scratch)
    # Nothing is timed yet, and compiling takes minutes of the host's time and little of the GPU's.
    with concurrent.futures.ThreadPoolExecutor() as pool:
        first_runs = pool.submit(contest.check, 3e-2), pool.submit(contest.ours), pool.submit(contest.peer, "packed")
        for each in first_runs:
            each.result()
    idle = training.device_idle(contest)

    def with_epoch(figures: Figures) -> Figures:
        return figures | {"epoch_seconds": _QUOREF_TOKENS / figures["tokens_per_second"]}

    return contest.contenders() | {"ours": lambda: with_epoch(contest.ours()) | {"device_idle": idle}}


def medians(contenders: Contenders, repeats: int, product_rate: float) -> dict[str, Any]:
    """Each contender's figures, and how many times as fast ours is: the median of the rounds' ratios, and each."""
    rounds = []
    for _ in range(repeats):
        rounds.append({name: run() for name, run in contenders.items()})
        print(json.dumps(rounds[-1]), file=sys.stderr)
    results: dict[str, Any] = {}
    for name, first in rounds[0].items():
        figures: dict[str, Any] = {key: statistics.median(each[name][key] for each in rounds) for key in first}
        if operations := figures.pop("operations_per_second", None):
            figures["share_of_product_rate"] = operations / product_rate
        if name in ("tuned", "stock"):
            ratios = [each["ours"]["tokens_per_second"] / each[name]["tokens_per_second"] for each in rounds]
            figures |= {"ours_is_faster_by": statistics.median(ratios), "ours_in_each_round": ratios}
        results[name] = figures
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dev", help="evaluate a sample of this set")
    parser.add_argument("--ask", help="ask one question, and 40, about a passage of this set")
    parser.add_argument("--train", help="train at `small` on this set")
    parser.add_argument("--squad", help="and on this set of short passages")
    parser.add_argument("--corpus", help="load 9,000 and 90,000 questions converted from this coreference corpus")
    parser.add_argument("--gpu", help="train at `large,fast` on this set, on one GPU; give it alone")
    parser.add_argument("--attention", choices=("fused", "pallas", "plain"), default="fused", help="ours, with --gpu")
    parser.add_argument("--model", help="a RoBERTa QA model, in place of the size's own")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32", help="of all, on a CPU")
    parser.add_argument("--no-stock", action="store_true", help="leave out the slowest peer")
    parser.add_argument("--questions", type=int, default=200, help="to evaluate (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=4, help="at `small`; the first is untimed (default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    on_cpu = args.dev or args.ask or args.train or args.squad or args.corpus
    if bool(on_cpu) == bool(args.gpu) or args.steps < 2:
        parser.error("give --gpu, or else any of --dev, --ask, --train, --squad and --corpus; and two steps or more")

    jax.config.update("jax_platforms", "cpu")  # This process only plans, and must leave a GPU's memory alone.
    # Every contender gets the same one device, and ours fails where it would have fallen back to the CPU.
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ.update(JAX_PLATFORMS="cuda" if args.gpu else "cpu", CUDA_VISIBLE_DEVICES=first_gpu if args.gpu else "")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The first runs share the GPU.
    logging.disable(logging.WARNING)
    rate, device = processes.product_rate()
    if args.gpu and device == "cpu":
        parser.error("--gpu needs a GPU, and PyTorch finds none")
    with tempfile.TemporaryDirectory() as scratch:
        results = {}
        for name, contenders in _works(args, pathlib.Path(scratch)):
            if args.no_stock:
                contenders.pop("stock", None)
            results[name] = medians(contenders, args.repeats, rate)
    print(json.dumps({"device": device, "product_rate": rate, **results}, indent=2))


if __name__ == "__main__":
    main()
