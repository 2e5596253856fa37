"""What `resolve --out` writes, a document at a time."""

import collections
import contextlib
import html
import json
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from data_prep.common import pages, writing
from data_prep.common.tally import Tally
from data_prep.coref import character_offsets, conll
from data_prep.coref.document import Builder
from data_prep.errors import InputError
from data_prep.parsing.texts import Text

if TYPE_CHECKING:
    from corefqa_jax.inference.results import Resolved


class _JsonLines:
    head, tail = "", ""

    def __init__(self, rewrite: bool) -> None:
        self._rewrite = rewrite

    def of(self, text: Text, found: "Resolved") -> str:
        line: dict[str, Any] = {"doc_key": text.key, "text": text.text, "clusters": found.clusters}
        line |= {"rewritten": found.rewritten} if self._rewrite else {}
        return json.dumps(line, ensure_ascii=False) + "\n"


class _Conll:
    """Its first line tells it from a gold corpus, which `--out` must not replace."""

    head, tail = "# Written by corefqa resolve.\n", ""

    def __init__(self) -> None:
        self._parts: collections.Counter[str] = collections.Counter()

    def of(self, text: Text, found: "Resolved") -> str:
        name = re.sub(r"^#|[\s()]", "_", text.key)
        builder = Builder(name, str(self._parts[name]), text.name, Tally())
        self._parts[name] += 1
        character_offsets.add_text(builder, text.text, found.clusters, text.name)
        return "".join(conll.lines_of(builder.build()))


class _Page:
    def __init__(self) -> None:
        from corefqa_jax.inference import colouring

        page = pages.render("corefqa_jax.reporting", "resolved.html", style=colouring.STYLE, data=None)
        self.head, self.tail = page.split("<!-- documents -->")

    def of(self, text: Text, found: "Resolved") -> str:
        return f"<h2>{html.escape(text.name)}</h2>\n{found.coloured()}\n"


def _layout(out: str, rewrite: bool) -> tuple[_JsonLines | _Conll | _Page, bytes]:
    """With a pattern for the opening of its files, which alone may be replaced."""
    if out.lower().endswith((".html", ".htm")):
        return _Page(), rb"(?s)<!doctype html>.{0,500}<title>Coreference clusters<"
    if out.lower().endswith("conll"):
        return _Conll(), re.escape(_Conll.head).encode()
    if out.lower().endswith((".csv", ".tsv", ".parquet", ".conllu", ".gz")):
        raise InputError(f"{out}: that format is not written. End the name in .jsonl, .conll or .html.")
    if rewrite and out.lower().endswith((".txt", ".md")):
        raise InputError(f"For one rewritten text, use `> {out}` in place of --out. For several, name a folder.")
    return _JsonLines(rewrite), rb'\{"doc_key"'


@contextlib.contextmanager
def writer(out: str, inputs: list[str], rewrite: bool) -> Iterator[Callable[[Text, "Resolved"], object]]:
    """Yields a function that adds a document. An empty one is left out, since `convert` would refuse it."""
    layout, opening = _layout(out, rewrite)
    writing.check_output(out, inputs, opening)
    with writing.whole_file(out) as stream:

        def write(piece: str) -> None:
            stream.write(piece.encode(errors="backslashreplace"))  # A file's name need not be UTF-8.

        write(layout.head)
        yield lambda text, found: write(layout.of(text, found) if text.text.strip() else "")
        write(layout.tail)
