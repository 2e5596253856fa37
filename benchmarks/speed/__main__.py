"""Runs corefqa and two PyTorch peers on the CPU in turn, several times, checks that they agree, and prints medians.

    python -m benchmarks.speed --dev quoref_dev --ask quoref_dev --train quoref_train --squad squad_train --corpus DIR

Each flag adds its work, and takes a QA file or a prepared set's name. Run it on Linux, on an idle machine.

peers.py describes the peers. Like them, corefqa here reads each window by itself and trains every layer. Answering is
timed as whole processes, and training without its first update.
"""

import argparse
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
from benchmarks.speed.work import Contenders
from corefqa_jax.configs import base


def _works(args: argparse.Namespace, scratch: pathlib.Path) -> Iterator[tuple[str, Contenders]]:
    model = args.model or base.ENCODERS["small"]
    if args.dev:
        yield "evaluate", answering.Answering(model, args.dtype, args.dev, scratch).evaluation(args.questions)
    if args.ask:
        for name, questions in (("ask", 1), ("ask 40 questions", 40)):
            yield name, answering.Answering(model, args.dtype, args.ask, scratch).asking(questions)
    for name, source in (("train", args.train), ("train on SQuAD", args.squad)):
        if source:
            overrides = f"encoder={model}", f"dtype={args.dtype}", f"data.train={source}", f"max_steps={args.steps}"
            contest = training.Training("span,small", overrides, 1, "unpadded", scratch)
            contest.check(tolerance=1e-3 if args.dtype == "float32" else 3e-2)
            yield name, contest.contenders()
    if args.corpus:
        yield "load", training.loading(model, args.corpus, scratch)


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
    parser.add_argument("--model", help="a RoBERTa QA model, in place of the size's own")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32", help="of all contenders")
    parser.add_argument("--no-stock", action="store_true", help="leave out the slowest peer")
    parser.add_argument("--questions", type=int, default=200, help="to evaluate (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=4, help="at `small`; the first is untimed (default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if not (args.dev or args.ask or args.train or args.squad or args.corpus) or args.steps < 2:
        parser.error("give any of --dev, --ask, --train, --squad and --corpus; and two steps or more")

    jax.config.update("jax_platforms", "cpu")
    os.environ.update(JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="")
    logging.disable(logging.WARNING)
    rate = processes.product_rate()
    with tempfile.TemporaryDirectory() as scratch:
        results = {}
        for name, contenders in _works(args, pathlib.Path(scratch)):
            if args.no_stock:
                contenders.pop("stock", None)
            results[name] = medians(contenders, args.repeats, rate)
    print(json.dumps({"product_rate": rate, **results}, indent=2))


if __name__ == "__main__":
    main()
