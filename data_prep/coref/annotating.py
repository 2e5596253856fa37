"""From a corpus's words, or from a row of GAP, to a text with its clusters in characters."""

import re

from data_prep.coref import spacing
from data_prep.coref.annotated import Annotated, Range
from data_prep.coref.document import Document
from data_prep.example import Example

_ENDS_IN_A_STOP = re.compile(r"""[.!?…;,—。！？][ "'”’»)\]_*」』）]*$""")


def _laid_out(document: Document) -> str:
    """A heading, or a line of a letter, has no full stop, and would run into the next sentence without its break."""
    pieces = []
    for sentence in range(len(document.bounds) - 1):
        span = document.words_of((sentence, sentence + 1))
        first = span[0]
        if first in document.paragraphs:
            pieces.append("\n\n")
        elif pieces and not _ENDS_IN_A_STOP.search(pieces[-1][-20:]):
            pieces.append("\n")
        elif pieces and document.text[document.starts[first] - 1] == " ":
            pieces.append(" ")
        pieces.append(document.text_of(span))
    return "".join(pieces).strip()


def from_document(document: Document) -> Annotated:
    text = document.given_text or _laid_out(document)
    move = spacing.mover(document.text, text)

    def place(first: int, after: int) -> Range:
        return move(document.characters((first, after)))

    part = document.part.lstrip("0")
    return Annotated(
        id=f"{document.name}:{part}" if part else document.name,
        text=text,
        clusters=tuple(tuple(place(*span) for span in chain) for chain in document.chains),
        groups=document.groups,
        sentences=tuple(map(place, document.bounds[:-1], document.bounds[1:])),
        speakers=document.speakers,
        # The words of a plain text were cut by rule, and at its mentions' edges.
        words=() if document.given_text else tuple(place(at, at + 1) for at in range(len(document.words))),
    )


def from_gap(example: Example) -> Annotated:
    """The pronoun and any right name are one cluster, and a wrong name is another."""
    assert example.anaphor
    judged = []
    for name in example.candidates:
        start = name.start or 0
        judged.append((example.anaphor, (start, start + len(name.text)), name in (example.answers or ())))
    together = tuple(sorted({example.anaphor, *(name for _, name, corefers in judged if corefers)}))
    apart = {(name,) for _, name, _ in judged if name not in together}
    return Annotated(example.id, example.passage, tuple(sorted([together, *apart])), judged=tuple(judged))
