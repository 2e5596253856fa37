"""Does training on coreference first help a reader of Quoref? docs/results.md gives the design and the result.

    python -m benchmarks.experiment report runs/experiment

`report` needs no run folder: it scores the kept predictions, and writes a page and its tables for each row that others
are compared with: against-baseline.html and against-control.html. Its tables by shortcut need the `torch` extra.

    corefqa prepare quoref-train-part.json quoref-train-extra.json --name quoref_both
    corefqa convert data/corpora/litbank ontogum --questions rules --sample 2000 --name conll_bart
    python -m benchmarks.experiment train runs/experiment

`train` goes seed by seed through the runs that are not yet kept beside this file, and keeps each as it finishes. It
resumes. The nine kept runs had shared layers, so only commit 8d085d2 repeats them, and to run the design with today's
reader they must be moved away. `ontogum` is the academic, bio, court, interview, news and voyage documents in
coref/ontogum/conll of github.com/amir-zeldes/gum at 72ce5ac. With other questions, change the control's `max_steps`.
"""

import argparse
import logging
import pathlib
import tempfile
from collections.abc import Sequence

import corefqa_jax
import data_prep
from benchmarks.experiment import kept
from corefqa_jax.reporting import page
from data_prep.errors import InputError

SEEDS = (0, 1, 2)
SETS = ("quoref_dev", "challenge", "contrast", "multirc")
PROBES = ("random-entity", "semantic-overlap")
VARIANT = "tase,medium"
EVERY_RUN = ("data.train=quoref_both", f"data.eval={','.join(SETS)}")

# Each row's setup, and its own settings. The control has the 250 + 475 updates of transfer_bart's two stages.
ROWS = {
    "baseline": ("baseline", ()),
    "transfer_bart": ("transfer_bart", ()),
    "control": ("baseline", ("setup=control", "epochs=2", "max_steps=725")),
}


def check_comparable() -> None:
    """New runs are pooled with the kept ones, so a difference should be known before hours of training."""
    experiments = [kept.record(folder)["run"]["experiment"] for folder in kept.folders()]
    if any(each.get("shared_layers") for each in experiments):
        raise InputError(
            "The kept runs had shared layers, which are no longer trained. Commit 8d085d2 can repeat them. "
            f"To start again with today's reader, move the runs out of {kept.FOLDER}."
        )
    for name in ("quoref_both", "conll_bart"):
        checksum = data_prep.read(name).checksum[:8]
        if any(each.get(f"data in {name}", checksum) != checksum for each in experiments):
            raise InputError(
                f"{name} holds other questions than the kept runs were trained on. "
                f"To start again on these, move the runs out of {kept.FOLDER}."
            )


def train(workdir: pathlib.Path, rows: Sequence[str] = tuple(ROWS), seeds: Sequence[int] = SEEDS) -> None:
    check_comparable()
    for seed in seeds:
        for row in rows:
            setup, own = ROWS[row]
            name = f"{row}-tase-seed{seed}"
            if kept.FOLDER / name not in kept.folders():
                config = corefqa_jax.load_config(f"{setup}:{VARIANT}", [*EVERY_RUN, *own, f"seed={seed}"])
                corefqa_jax.train(config, workdir / name)
                kept.keep(workdir / name)


def report(workdir: pathlib.Path, sets: Sequence[str], divide: bool) -> list[page.Report]:
    audits = [workdir / "audits" / name for name in sets if divide]
    for audit in audits:
        if not audit.exists():
            corefqa_jax.audit(audit.name, audit, probes=PROBES)
    with tempfile.TemporaryDirectory() as scratch:
        runs = [kept.rescored(folder, sets, pathlib.Path(scratch)) for folder in kept.folders()]
    return [
        page.write(runs, [], workdir / f"against-{row}.html", by=audits, slices=divide, baseline=row)
        for row in ("baseline", "control")
        if any(run.setup == row for run in runs)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    training, reporting = actions.add_parser("train"), actions.add_parser("report")
    for action in (training, reporting):
        action.add_argument("workdir", type=pathlib.Path)
    training.add_argument("--rows", nargs="+", choices=ROWS, default=tuple(ROWS), help="train only these rows")
    training.add_argument("--seeds", nargs="+", type=int, choices=SEEDS, default=SEEDS, help="train only these seeds")
    reporting.add_argument("--whole-sets", action="store_true", help="leave out the tables by shortcut and by slice")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("corefqa_jax").setLevel(logging.INFO)
    try:
        if args.action == "train":
            train(args.workdir, args.rows, args.seeds)
        else:
            for written in report(args.workdir, SETS, not args.whole_sets):
                print("Wrote", ", ".join(written["files"]))
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")
