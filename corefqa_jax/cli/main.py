"""Parsing the command line, printing the result, and turning bad input into status 2."""

import argparse
import importlib.metadata
import json
import logging
import os
import sys
from collections.abc import Sequence

from corefqa_jax.cli import conversion, data, models, scoring, studies
from data_prep.errors import InputError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="corefqa", description="Coreference reasoning in reading comprehension.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=importlib.metadata.version("corefqa"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for group in (data, conversion, models, scoring, studies):
        group.add_commands(commands)
    return parser


def parse(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = _parser()
    args, rest = parser.parse_known_args(argv)
    if "overrides" in args:
        # `--config.seed 1` is `--config.seed=1`.
        while rest and rest[0].startswith("--config."):
            flag = rest.pop(0).removeprefix("--config.")
            takes_next = "=" not in flag and rest and not rest[0].startswith("--")
            args.overrides = [*args.overrides, f"{flag}={rest.pop(0)}" if takes_next else flag]
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return args


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        import tqdm

        # Through tqdm, so that a message does not land in the middle of a progress bar.
        tqdm.tqdm.write(("Warning: " if record.levelno >= logging.WARNING else "") + self.format(record), sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(argv)
    for package in ("corefqa_jax", "data_prep"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_Stderr()], False
        logger.setLevel(logging.INFO)
    try:
        result = args.run(args)
        print(json.dumps(result) if args.json else args.show(result), flush=True)
        return 1 if result.get("failed") else 0
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
