"""What the commands' definitions share."""

import argparse
import pathlib
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from data_prep.example import ANSWER_MODES

if TYPE_CHECKING:
    from corefqa_jax.inference.model import Model

Commands = argparse._SubParsersAction
Result = Mapping[str, Any]
"""Any command's result, as the JSON object that `--json` prints."""
_AnyResult = TypeVar("_AnyResult", bound=Result)

MODEL_HELP = "`ready`, `ready-large`, a run or exported folder, or a Hugging Face extractive-QA model's name or folder"
SET_HELP = "a QA file, or a prepared set's name"


def parser_for(commands: Commands, name: str, summary: str, example: str) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  corefqa {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def command(
    commands: Commands,
    name: str,
    summary: str,
    example: str,
    run: Callable[[argparse.Namespace], _AnyResult],
    show: Callable[[_AnyResult], str],
) -> argparse.ArgumentParser:
    """`run` gives the result, which `--json` prints as it is, and `show` words for a person."""
    parser = parser_for(commands, name, summary, example)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.set_defaults(run=run, show=show)
    return parser


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-dir", metavar="D", help="where prepared sets are (default: $COREFQA_DATA, else data)")


def add_replace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--replace", action="store_true", help="replace a prepared set that holds other questions")


def add_answers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--answers",
        choices=ANSWER_MODES,
        help="whether several answers are parts of one (Quoref) or alternatives (SQuAD); default: as the data shows",
    )


def add_abstention(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--always", action="store_true", help="every question gets an answer")
    group.add_argument(
        "--may-abstain", action="store_true", help='allow "no answer"; default: as the set or its layout says, else yes'
    )


def add_columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        metavar="ROLE=NAME,...",
        help="names from the header, as in question=Prompt,context=Review; also answers, id, answer_start and title",
    )


def add_slices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--slices", action="store_true", help="also score each kind of question")
    parser.add_argument("--slices-from", metavar="TABLE", help="also score slices of your own: a table of id and label")


def add_ends(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ends",
        choices=("inclusive", "exclusive"),
        help="in jsonlines, whether a mention ends at its last word or after it; needed if the data does not show",
    )


def add_config(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--config",
        required=required,
        metavar="SETUP[:VARIANT]",
        help="a shipped setup or a Python file, as in baseline:tase,small; --config.KEY=VALUE changes a setting",
    )
    parser.set_defaults(overrides=[])


def add_hosts(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts", "Each host runs the same command; the launch scripts add these.")
    group.add_argument("--distributed", action="store_true", help="let JAX find the others: TPUs, Slurm or Open MPI")
    group.add_argument("--coordinator", metavar="ADDRESS:PORT", help="or say where host 0 listens")
    group.add_argument("--hosts", type=positive, metavar="N", help="how many there are")
    group.add_argument("--host", type=count, metavar="I", help="and which this is, from 0")


def add_reader(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reader", metavar="MODULE", help="allow a model's own reader to be imported, by its name")


def start_jax(args: argparse.Namespace) -> None:
    """For a command that runs a model. A reader that the user names may lie in the current folder."""
    from corefqa_jax.runtime import process

    process.set_up()
    if vars(args).get("reader") or "overrides" in args:
        sys.path.append(str(pathlib.Path.cwd()))


def load(name: str, args: argparse.Namespace) -> "Model":
    start_jax(args)
    from corefqa_jax.inference import loading

    return loading.load(name, reader=args.reader)


def pick(args: argparse.Namespace, names: str) -> dict[str, Any]:
    """The flags that a function takes as keyword arguments of the same name."""
    return {name: getattr(args, name) for name in names.split()}


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 0")
    return int(text)


def positive(text: str) -> int:
    if not count(text):
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)
