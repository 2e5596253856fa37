"""`inspect` and `prepare`."""

import argparse

import data_prep
from corefqa_jax.cli import display, options
from corefqa_jax.cli.options import Result
from data_prep import inspection

_CORPUS = (
    "  {documents:,} documents, {sentences:,} sentences, {words:,} words, "
    "{mentions:,} mentions in {chains:,} chains ({singletons:,} singletons)."
)


def _inspect(args: argparse.Namespace) -> Result:
    return inspection.inspect(args.files, args.data_dir, args.answers)


def _show_inspection(result: Result) -> str:
    lines = []
    for each in result["files"]:
        if "documents" in each:
            lines += [each["file"], _CORPUS.format(**each), *display.counts(each["notes"])]
            continue
        lines += [each["file"], *display.qa_set(each)]
        for what in ("passage", "question"):
            lines.append(
                "  words in a {}: median {median:,}, longest {longest:,}".format(what, **each[f"{what}_words"])
            )
    for pair in result["shared"]:
        shared = ", ".join(f"{count:,} {kind}" for kind, count in pair.items() if kind != "files")
        lines.append(f"{' and '.join(pair['files'])} share {shared}.")
    return "\n".join(lines)


def _prepare(args: argparse.Namespace) -> Result:
    return data_prep.prepare(args.files, args.name, data_dir=args.data_dir, answers=args.answers)


def add_commands(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "inspect",
        "check QA or coreference files, and what several of them share",
        "inspect train.json dev.json",
        _inspect,
        _show_inspection,
    )
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help=f"{options.SET_HELP}; or a corpus, as a file or folder"
    )
    options.add_answers(parser)
    options.add_data_dir(parser)

    parser = options.command(
        commands,
        "prepare",
        "write QA files as a named set of TFRecords",
        "prepare quoref-dev-v0.1.json --name quoref_dev",
        _prepare,
        display.written,
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="a QA file in the Quoref or SQuAD layout")
    parser.add_argument("--name", required=True, help="the set's name; an earlier set of that name is replaced")
    options.add_answers(parser)
    options.add_data_dir(parser)
