"""Does training on coreference first help a reader of Quoref?

    corefqa prepare quoref-train-part.json --name quoref_part
    corefqa prepare CORPORA --name corpora
    corefqa convert CORPORA --questions rules --name corpora_questions
    python -m benchmarks.experiment train runs/experiment
    python -m benchmarks.experiment report runs/experiment

CORPORA are LitBank and the academic, bio, court, interview, news and voyage documents in coref/ontogum/conll of
github.com/amir-zeldes/gum at 72ce5ac.

Each row has a first stage with as many tokens as half an epoch of Quoref: `control` reads Quoref, `questions` those
made from the corpora, as in the paper, and `clusters` learns the resolver's task on them. That stage is trained once,
and three seeds go on from it for an epoch of Quoref. All is `medium`, in bf16 unless `--dtype` says otherwise.
`primary.py` has the two comparisons that decide.

The design has these limits:
- The intervals leave out the first stage's own luck.
- The first stages have equal tokens, but the transfers have about 200 updates and the control 137.
- Only the control begins its second stage with heads that have seen an answer of several spans. So read the slice of
  single spans beside the whole.
- No row lacks a first stage, so one that trails the control may have been harmed, or only helped less.
- Quoref's own split has a near copy of one dev passage in `quoref_part`, with other questions. Every row trains on it.
  It bears on 3 dev questions, 2 of them primary.
- The kept `questions-tase-seed0` is from a Zen 3, which has no bf16 instructions. For speed, `dense._summed_in_fp32`
  was changed there to widen its bf16 operands first. That gives the same products, perhaps summed in another order.

`train` resumes, and keeps each finished run beside this file. It also needs the prepared SETS. A first stage's weights
are not kept, so a new WORKDIR trains it again, from the same seed. A CPU gets through the most tokens with a process
for each core: start each under `taskset`, with `--rows` of its own.

`report` needs no run folder: it scores the kept predictions, prints the primary comparisons, and writes report.html and
its tables. Those by shortcut need the `torch` extra.
"""

import argparse
import itertools
import logging
import pathlib
import tempfile
from collections.abc import Iterator, Sequence

from ml_collections import ConfigDict

import corefqa_jax
import data_prep
from benchmarks.experiment import kept, primary
from corefqa_jax.reporting import page
from corefqa_jax.runtime import process
from corefqa_jax.training import run_plan, settings
from data_prep.datasets import corpora
from data_prep.errors import InputError

SEEDS = (0, 1, 2)
FIRST_SEED = 3
"""Not among SEEDS, or one run of the control would begin with the questions that it had just seen, in their order."""
SETS = ("quoref_dev", "challenge", "contrast")
SIZE, QUOREF = "medium", "quoref_part"
# The resolver gets the reader's layers, adapters and rate, so that a token costs the same and no layer is lost.
EVERY_RUN: tuple[str, ...] = ("layers=0", "frozen_layers=None", "adapter_rank=16", "learning_rate=8e-5")
FIRST_STAGES = {
    "control": ("baseline:tase", QUOREF),
    "questions": ("baseline:tase", "corpora_questions"),
    "clusters": ("baseline:resolver", "corpora"),
}
# With the resolver's usual 2 and 0.05, `clusters` would have twice the updates of `questions`, and another schedule.
_FIRST_OWN = {"clusters": ("batch_size=4", "optimizer.warmup=0.1")}
_ENOUGH_EPOCHS = 100


def check_comparable(dtype: str) -> None:
    """New runs are pooled with the kept ones, so a difference should be known before hours of training."""
    records, remedy = list(map(kept.record, kept.folders())), f"move the runs out of {kept.FOLDER}."
    if any(each["dtypes"] != [dtype] for each in records):
        raise InputError(f"The kept runs were not trained in {dtype}. Give their --dtype, or {remedy}")
    for name, checksum in sorted({pair for each in records for pair in kept.trained_on(each)}):
        prepared = corpora.read(name) if corpora.is_corpus(name) else data_prep.read(name)
        if not prepared.checksum.startswith(checksum):
            raise InputError(f"{name} holds other data than the kept runs had. To start again on this, {remedy}")


def _config(setup: str, dataset: str, dtype: str, *overrides: str) -> ConfigDict:
    shared = (*EVERY_RUN, f"dtype={dtype}", f"data.train={dataset}", "data.eval=")
    return corefqa_jax.load_config(f"{setup},{SIZE}", [*shared, *overrides])


def _tokens_by_step(config: ConfigDict) -> Iterator[int]:
    plan = run_plan.build(settings.resolve(config), None)
    feed = plan.feed(plan.stages[0])
    return (sum(len(window) for row in feed.rows(step) for window in row) for step in range(feed.steps))


def _first_stage(row: str, dtype: str, wanted: int) -> ConfigDict:
    """It ends with the update that brings it to `wanted` tokens."""
    own = f"epochs={_ENOUGH_EPOCHS}", f"seed={FIRST_SEED}", *_FIRST_OWN.get(row, ())
    config = _config(*FIRST_STAGES[row], dtype, *own)
    totals = enumerate(itertools.accumulate(_tokens_by_step(config)), 1)
    config.max_steps = next((steps for steps, total in totals if total >= wanted), 0)
    if not config.max_steps:
        raise InputError(f"{config.data.train} is too small: {_ENOUGH_EPOCHS} epochs have under {wanted:,} tokens.")
    return config


def train(workdir: pathlib.Path, rows: Sequence[str], seeds: Sequence[int], dtype: str) -> None:
    """Row by row, so that an interruption costs at most one first stage."""
    check_comparable(dtype)
    primary.fix_questions(SETS[0])
    epoch_tokens = sum(_tokens_by_step(_config(*FIRST_STAGES["control"], dtype)))
    first_stages = {row: _first_stage(row, dtype, epoch_tokens // 2) for row in rows}
    for row, seed in itertools.product(rows, seeds):
        first, run = workdir / f"{row}-first", workdir / f"{row}-tase-seed{seed}"
        if kept.FOLDER / run.name not in kept.folders():
            corefqa_jax.train(first_stages[row], first)
            own = f"setup={row}", f"seed={seed}", f"init={first}", f"data.eval={','.join(SETS)}"
            corefqa_jax.train(_config("baseline:tase", QUOREF, dtype, *own), run)
            kept.keep(run, first)


def report(workdir: pathlib.Path, sets: Sequence[str], divide: bool) -> page.Report:
    if not kept.folders():
        raise InputError(f"No run is kept in {kept.FOLDER}. Run `train` first.")
    audits = [workdir / "audits" / name for name in sets if divide]
    for audit in audits:
        if not audit.exists():
            corefqa_jax.audit(audit.name, audit, probes=primary.PROBES)
    with tempfile.TemporaryDirectory() as scratch:
        runs = [kept.rescored(folder, sets, pathlib.Path(scratch)) for folder in kept.folders()]
    control = "control" if any(run.setup == "control" for run in runs) else None
    return page.write(runs, [], workdir / "report.html", by=audits, slices=divide, baseline=control)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    training, reporting = actions.add_parser("train"), actions.add_parser("report")
    for action in (training, reporting):
        action.add_argument("workdir", type=pathlib.Path)
    training.add_argument("--rows", nargs="+", choices=FIRST_STAGES, default=tuple(FIRST_STAGES), help="only these")
    training.add_argument("--dtype", choices=("float32", "bfloat16"), default="bfloat16", help="one for all runs")
    training.add_argument("--seeds", nargs="+", type=int, choices=SEEDS, default=SEEDS, help="train only these seeds")
    reporting.add_argument("--whole-sets", action="store_true", help="leave out the tables by shortcut and by slice")
    args = parser.parse_args()
    process.set_up()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("corefqa_jax").setLevel(logging.INFO)
    try:
        if args.action == "train":
            train(args.workdir, args.rows, args.seeds, args.dtype)
        else:
            written = report(args.workdir, SETS, not args.whole_sets)
            print(*primary.sentences(primary.comparisons(SETS[0])), f"Wrote {', '.join(written['files'])}", sep="\n")
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")
