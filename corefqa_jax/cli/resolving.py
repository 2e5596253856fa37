"""`resolve`, which prints each document's result as soon as it has it."""

import argparse
import contextlib
import functools
import itertools
import json
import logging
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from corefqa_jax.cli import asking, display, options, resolved_files, rewritten_folder
from corefqa_jax.storage import exports
from data_prep.common import locations, progress, terminal
from data_prep.common.tally import Tally
from data_prep.common.wording import counted
from data_prep.parsing import texts
from data_prep.parsing.texts import Text

if TYPE_CHECKING:
    from corefqa_jax.inference.results import Resolved

_log = logging.getLogger(__name__)


class _Input:
    """Every file is read before any work, so that a bad record stops it at once, and again when its turn comes."""

    def __init__(self, files: Sequence[str], field: str | None, model: str) -> None:
        self._files, self._field = files, field
        self._kept: dict[int, list[Text]] = {}
        self.documents = self.characters = 0
        self.with_records: list[str] = []
        for number, path in enumerate(files):
            own = texts.read(path, field, tally := Tally())
            tally.warn(texts.name_of(path))
            asking.warn_unless_english(" ".join(each.text[:20_000] for each in own[:50]), texts.name_of(path), model)
            self.documents += len(own)
            if own[0].record:
                self.with_records.append(path)
            self.characters += sum(len(each.text) for each in own)
            if len(files) == 1 or path == texts.STANDARD_INPUT or locations.is_stream(path):
                self._kept[number] = own

    def __iter__(self) -> Iterator[Text]:
        for number, path in enumerate(self._files):
            yield from self._kept.pop(number, None) or texts.read(path, self._field, Tally())


def _as_json(text: Text, found: "Resolved", rewrite: bool) -> str:
    place = {"file": text.file, "record": text.record, "id": text.id}
    document = {key: value for key, value in place.items() if value is not None} | found.to_dict()
    if not rewrite:
        del document["rewritten"]
    return json.dumps(document)


def _as_text(text: Text, found: "Resolved", rewrite: bool, is_alone: bool) -> str:
    name = display.printable(text.name)
    if rewrite and is_alone:
        return found.rewritten.removesuffix("\n")
    if not found and not rewrite:
        lack = "has no third-person pronouns" if text.text.strip() else "is empty"
        return f"{name} {lack}, so there is nothing to resolve."
    return f"==> {name} <==\n" * (not is_alone) + (found.rewritten if rewrite else str(found)).rstrip()


def _resolve(args: argparse.Namespace) -> Iterator[str]:
    files = texts.files(args.files)
    with contextlib.ExitStack() as stack:
        given, write = _Input(files, args.field, args.model), None
        if args.out and args.rewrite and rewritten_folder.is_meant(args.out):
            write = stack.enter_context(rewritten_folder.writer(args.out, args.files, files, given.with_records))
        elif args.out:
            write = stack.enter_context(resolved_files.writer(args.out, files, args.rewrite))
        from corefqa_jax.inference import resolving
        from corefqa_jax.storage import models

        bar = stack.enter_context(progress.bar("Resolving", given.characters, "character", delay=3, unit_scale=True))
        model = functools.cache(lambda: options.load(models.for_resolving(args.model), args))
        documents, ahead = itertools.tee(given)
        results = resolving.streamed(model, (each.text for each in ahead), bar.update, not (args.json or args.out))
        pronouns = unlinked = 0
        # The bar would be drawn over a line that has not ended.
        on_screen = "\n" * sys.stdout.isatty()
        for number, (text, found) in enumerate(zip(documents, results, strict=True)):
            pronouns, unlinked = pronouns + len(found), unlinked + sum(not link.antecedents for link in found)
            if write:
                write(text, found)
            if on_screen:
                bar.clear()
            if args.json:
                yield (", " if number else '{"documents": [') + _as_json(text, found, args.rewrite) + on_screen
            else:
                shown = "\n" * bool(number) + _as_text(text, found, args.rewrite, given.documents == 1) + "\n"
                # A rewritten text that goes to a file or a program is data, and keeps every character.
                yield shown if args.rewrite and not on_screen else terminal.inert(shown)
    if args.json:
        yield "]" + (f', "path": {json.dumps(args.out)}' if args.out else "") + "}\n"
        return
    if unlinked:
        _log.info("No antecedent was found for %s of the %s.", f"{unlinked:,}", counted(pronouns, "pronoun"))
    if args.out and args.rewrite:  # Whatever is printed would be taken for the text.
        _log.info("Wrote %s", args.out)
    elif args.out:
        yield terminal.inert(f"\nWrote {args.out}\n")


def add_commands(commands: options.Commands) -> None:
    summary = "find what the pronouns and other mentions of English texts refer to"
    parser = options.parser_for(commands, "resolve", summary, "resolve story.txt --rewrite")
    parser.set_defaults(run=_resolve)
    parser.add_argument(
        "files",
        nargs="+",
        metavar="PATH",
        help="plain text; JSON Lines, CSV or Parquet with a document a record; a folder; or - for standard input",
    )
    parser.add_argument("--field", metavar="NAME", help="the field or column that holds the text (default: text)")
    parser.add_argument("--rewrite", action="store_true", help="replace third-person pronouns by what they refer to")
    parser.add_argument("--model", default=exports.READY, metavar="M", help=asking.MODEL_HELP)
    parser.add_argument(
        "--out",
        metavar="F",
        help="gets the clusters: F.jsonl, F.conll, or F.html for a page in colour. "
        "With --rewrite, a folder F/ gets each text under its own name, and F.jsonl has them too",
    )
    options.add_reader(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
