"""`inspect`, `prepare` and `fetch`."""

import argparse
from collections.abc import Sequence

import data_prep
from corefqa_jax.cli import display, options
from corefqa_jax.cli.options import Result
from data_prep.common.wording import counted
from data_prep.datasets import catalog, download, inspection
from data_prep.errors import InputError

_ABSENT_SHOWN = 50


def _corpus(summary: Result) -> list[str]:
    documents, sentences, words, mentions, chains, singletons = (
        counted(summary[f"{unit}s"], unit) for unit in ("document", "sentence", "word", "mention", "chain", "singleton")
    )
    lengths = [documents, sentences, words] if summary["sentences"] else [documents, words]
    others = {
        "chains with split antecedents": summary["groups"],
        "pairs that alone are judged": summary["judged_pairs"],
    }
    return [
        f"  {', '.join(lengths)}, {mentions} in {chains} ({singletons}).",
        *display.counts({label: count for label, count in others.items() if count}),
    ]


def _inspect(args: argparse.Namespace) -> Result:
    return inspection.inspect(args.files, args.data_dir, args.answers, args.columns, args.ends)


def _absent_answers(absent: Sequence[inspection.AbsentAnswer]) -> list[str]:
    lines = ["  Answers that are not in their passage:"] if absent else []
    for each in absent[:_ABSENT_SHOWN]:
        cause = f" ({display.printable(each['cause'])})" if each["cause"] else ""
        line = f"line {each['line']}, " if each["line"] else ""
        lines.append(f"    {line}{display.quoted(each['question'])}: {display.quoted(each['answer'])}{cause}")
    if len(absent) > _ABSENT_SHOWN:
        lines.append(f"    and {len(absent) - _ABSENT_SHOWN:,} more, which --json lists")
    return lines


def _show_inspection(result: Result) -> str:
    lines = []
    for each in result["files"]:
        if "documents" in each:
            lines += [each["file"], *_corpus(each)]
            continue
        lines += [each["file"] + "".join(f" ({layout})" for layout in each["layouts"]), *display.qa_set(each)]
        if each["prepared"]:  # A file's have just been shown, with examples, as it was read.
            lines += display.counts(each["notes"])
        if each["metric"]:
            lines.append("  Its metric is {metric}.".format(**each))
        if each["repeated_questions"]:
            lines.append("  questions asked before of the same passage: {repeated_questions:,}".format(**each))
        if each["near_copies"]:
            lines.append("  passages that are near copies of another: {near_copies:,}".format(**each))
        for what in ("a passage", "a question", "an answer"):
            if words := each[f"{what.split()[1]}_words"]:
                lines.append("  words in {}: median {median:,}, longest {longest:,}".format(what, **words))
        lines += _absent_answers(each["absent_answers"])
    for pair in result["shared"]:
        shared = ", ".join(counted(count, kind.removesuffix("s")) for kind, count in pair.items() if kind != "files")
        lines.append(f"{' and '.join(pair['files'])} share {shared}.")
    return "\n".join(lines)


def _prepare(args: argparse.Namespace) -> Result:
    chosen = options.pick(args, "data_dir answers accept_ldc columns replace as_corpus ends")
    if not args.all:
        return data_prep.prepare(args.files, args.name, **chosen)
    if args.files:
        raise InputError("--all downloads the known sets, and takes no file. Use --name for a file.")
    names = [name for name, known in catalog.SETS.items() if args.accept_ldc or not known.licensed]
    sets: dict[str, Result] = {name: data_prep.prepare([], name, **chosen) for name in names}
    return {"questions": sum(each["questions"] for each in sets.values()), "sets": sets}


def _show_prepared(result: Result) -> str:
    if "documents" in result:
        return "\n".join([f"Wrote {result['path']}", *_corpus(result)])
    return "\n".join(map(display.written, result["sets"].values() if "sets" in result else [result]))


def _fetch(args: argparse.Namespace) -> Result:
    if not (args.corpus or args.config) or (args.overrides and not args.config):
        raise InputError("Name a corpus, as in `corefqa fetch litbank`, or a setup with --config.")
    result: Result = {"sets": {}, "missing": []}
    if args.config:
        from corefqa_jax.training import prerequisites, settings

        resolved = settings.resolve(settings.load_config(args.config, args.overrides))
        result = prerequisites.fetch(resolved, args.data_dir, args.accept_ldc)
    return {**result, "litbank": download.fetch_litbank(args.data_dir)} if args.corpus else result


def _show_fetched(result: Result) -> str:
    lines = list(map(display.written, result["sets"].values()))
    if "litbank" in result:
        lines.append(f"Wrote LitBank to {result['litbank']}")
    if "encoder" in result:
        lines.append(f"The encoder {result['encoder']} is at hand. Where there is no network, set HF_HUB_OFFLINE=1.")
    return "\n".join(lines + [f"Still missing {name}. Run: {catalog.remedy(name)}" for name in result["missing"]])


def _add_licence(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--accept-ldc", action="store_true", help="you hold the LDC's licence for OntoNotes' text")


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
    options.add_columns(parser)
    options.add_ends(parser)
    options.add_answers(parser)
    options.add_data_dir(parser)

    parser = options.command(
        commands,
        "prepare",
        "write QA files, a coreference corpus, or a known set that it downloads, as TFRecords",
        "prepare my-questions.json --name mine",
        _prepare,
        _show_prepared,
    )
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help=f"a QA file, or a corpus's file or folder; omit to download one of: {', '.join(catalog.SETS)}",
    )
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--name", help="the set's name")
    which.add_argument("--all", action="store_true", help="download every open set")
    parser.add_argument(
        "--as-corpus", action="store_true", help="store GAP as documents for a resolver, not as questions"
    )
    options.add_ends(parser)
    options.add_replace(parser)
    options.add_columns(parser)
    _add_licence(parser)
    options.add_answers(parser)
    options.add_data_dir(parser)

    parser = options.command(
        commands,
        "fetch",
        "download a corpus, or all that a setup needs on a cluster that is offline",
        "fetch --config=transfer_squad:tase,large",
        _fetch,
        _show_fetched,
    )
    parser.add_argument("corpus", nargs="?", choices=("litbank",), help="goes to corpora/ in the data folder")
    options.add_config(parser, required=False)
    _add_licence(parser)
    options.add_data_dir(parser)
