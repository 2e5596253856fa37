"""What a loaded model returns. Each is a list, which a notebook shows with its spans marked."""

import dataclasses
import html
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from corefqa_jax.core.readers.decoding import Span
from data_prep.common import sentences
from data_prep.common.unwrapping import Unwrapped

_REACH = 200
"""The most characters of a sentence that are shown on either side of a span."""

Excerpt = list[tuple[str, bool]]
"""Runs of text, and whether each is marked."""


def excerpts(passage: str, spans: Sequence[Span]) -> Iterator[Excerpt]:
    """The sentences that hold the spans, which are in order. Spans that share a sentence share an excerpt."""
    groups: list[tuple[int, int, list[Span]]] = []
    for span in spans:
        first, last = sentences.around(passage, span.start, span.end, _REACH)
        if groups and first < groups[-1][1]:
            first, _, others = groups.pop()
            groups.append((first, last, [*others, span]))
        else:
            groups.append((first, last, [span]))
    for at, last, own in groups:
        runs = [("…", False)] * (at > 0 and own[0].start - at == _REACH)
        for span in own:
            runs += [(passage[at : span.start], False), (span.text, True)]
            at = span.end
        yield [*runs, (passage[at:last] + "…" * (last < len(passage) and last - at == _REACH), False)]


def _escaped(text: str) -> str:
    # A notebook would set what stands between two dollar signs as mathematics, unless they are in separate elements.
    return html.escape(text).replace("$", "<span>$</span>")


class Answer(list[Span]):
    """One answer: its parts in passage order, and the `confidence` that it is right as a whole.

    That is `calibrated` if the model was, for this kind of question.
    """

    def __init__(
        self, spans: Iterable[Span] = (), confidence: float = 0.0, passage: str = "", calibrated: bool = False
    ) -> None:
        super().__init__(spans)
        self.confidence, self.calibrated = confidence, calibrated
        self._passage = passage

    def _repr_html_(self) -> str:
        parts = " + ".join(f"<b>{_escaped(span.text)}</b>" for span in self) or "No answer"
        quotes = (
            "".join(f"<mark>{_escaped(text)}</mark>" if marked else _escaped(text) for text, marked in excerpt)
            for excerpt in excerpts(self._passage, self)
        )
        shown = "".join(f"<blockquote>{quote}</blockquote>" for quote in quotes)
        return f"<p>{parts} (confidence {self.confidence:.2f})</p>{shown}"


@dataclasses.dataclass(frozen=True)
class Candidate:
    """An answer that the model weighed. `answers` are its parts, and `score` is its confidence."""

    answers: Answer
    score: float

    def _repr_html_(self) -> str:
        return self.answers._repr_html_()


_Shown = TypeVar("_Shown", Answer, Candidate)


class Numbered(list[_Shown]):
    def _repr_html_(self) -> str:
        return f"<ol>{''.join(f'<li>{each._repr_html_()}</li>' for each in self)}</ol>"


@dataclasses.dataclass(frozen=True)
class Mention:
    text: str
    start: int
    end: int


@dataclasses.dataclass(frozen=True)
class Link:
    """A pronoun and what it refers to: one span, several for some plurals, or none."""

    anaphor: Mention
    antecedents: tuple[Span, ...]

    @property
    def label(self) -> str:
        return " + ".join(Unwrapped(span.text).text for span in self.antecedents)


class Resolved(list[Link]):
    """A text's links in order. `clusters` has each entity's mentions, as [start, end) in characters."""

    def __init__(
        self, links: Iterable[Link] = (), text: str = "", clusters: Iterable[list[tuple[int, int]]] = ()
    ) -> None:
        super().__init__(links)
        self.clusters = list(clusters)
        self._text = text

    def _parts(self) -> Iterator[tuple[str, Link | None]]:
        """The text between the pronouns that have an antecedent, each run with the link that follows it."""
        at = 0
        for link in (link for link in self if link.antecedents):
            yield self._text[at : link.anaphor.start], link
            at = link.anaphor.end
        yield self._text[at:], None

    def __str__(self) -> str:
        return "".join(run + (f"{link.anaphor.text} [{link.label}]" if link else "") for run, link in self._parts())

    def _repr_html_(self) -> str:
        shown = "".join(
            _escaped(run) + (f"<mark>{link.anaphor.text} <b>[{_escaped(link.label)}]</b></mark>" if link else "")
            for run, link in self._parts()
        )
        return f'<div style="white-space: pre-wrap">{shown}</div>'
