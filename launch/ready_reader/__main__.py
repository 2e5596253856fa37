"""Makes the reader `ready` or `ready-large`: its sets, its training and its export. The same command resumes it.

It downloads each set for which no file is given, and writes the model to WORKDIR/export.
Any --config.KEY=VALUE or --stage-cache=DIR goes to `corefqa train`.
"""

import argparse
import pathlib
import sys
from collections.abc import Sequence

from corefqa_jax.cli.main import main as corefqa
from corefqa_jax.inference import calibrating
from data_prep.datasets import records
from data_prep.errors import InputError
from launch.ready_reader import mix, sources

_CONFIGS = {"ready": "ready_reader:tase,medium", "ready-large": "ready_reader:tase,large"}


def _prepare(args: argparse.Namespace, data_dir: pathlib.Path) -> None:
    """A set that is there is only compared, since a stopped run could not resume from other questions."""
    *stages, held_out = mix.sets({name: sources.read(name, getattr(args, name)) for name in sources.MODES}, args.model)
    if len(held_out) < calibrating.FEWEST:
        raise InputError(f"Only {len(held_out)} questions are held out, too few to calibrate on. Give more of Quoref.")
    for qa_set in (*stages, held_out):
        try:
            records.check_unchanged(qa_set, qa_set.name, data_dir)
        except InputError as error:  # Its remedies are flags that this command lacks.
            changed = data_dir / qa_set.name
            raise InputError(f"{changed} was made from other files. Give those, or another WORKDIR.") from error
        if not records.exists(qa_set.name, data_dir):
            records.write(qa_set, qa_set.name, data_dir)
        counts = ", ".join(f"{count:,} {name}" for name, count in qa_set.provenance["mix"].items() if count)
        print(f"{qa_set.name}: {counts}", flush=True)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m launch.ready_reader", description=__doc__, allow_abbrev=False)
    parser.add_argument("workdir", type=pathlib.Path, metavar="WORKDIR")
    parser.add_argument("--model", choices=_CONFIGS, default="ready", help="the one to make (default: ready)")
    for name in sources.MODES:
        parser.add_argument(f"--{name}", nargs="+", default=[], metavar="FILE", help="stands in for the download")
    args, overrides = parser.parse_known_args(argv)
    if unknown := [each for each in overrides if not each.startswith(("--config.", "--stage-cache="))]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    data, run, export = (args.workdir / name for name in ("data", "run", "export"))
    try:
        _prepare(args, data)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    train = ["train", f"--config={_CONFIGS[args.model]}", f"--workdir={run}", f"--data-dir={data}", *overrides]
    if status := corefqa(train):
        return status
    return corefqa(
        ["export", str(run), "--adapter", f"--out={export}", f"--calibrate={mix.HELD_OUT}", f"--data-dir={data}"]
    )


if __name__ == "__main__":
    sys.exit(main())
