"""What a loaded model returns. Each is a list, which a notebook shows with its spans marked."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.inference import colouring
from corefqa_jax.inference.colouring import escaped
from data_prep.common import sentences
from data_prep.common.cleaning import Cleaned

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


@functools.lru_cache(maxsize=4096)
def _on_one_line(text: str) -> str:
    return Cleaned(text).words


def _fields(span: "Span | Mention") -> dict[str, Any]:
    return dict(vars(span))  # `dataclasses.asdict` takes twenty times as long.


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

    def _spans(self) -> dict[str, Any]:
        marked = (
            "".join(f"[[{text}]]" if is_marked else text for text, is_marked in excerpt)
            for excerpt in excerpts(self._passage, self)
        )
        return {"answers": [_fields(span) for span in self], "sentences": [" ".join(each.split()) for each in marked]}

    def to_dict(self) -> dict[str, Any]:
        return {**self._spans(), "confidence": self.confidence, "calibrated": self.calibrated}

    def _repr_html_(self) -> str:
        parts = " + ".join(f"<b>{escaped(span.text)}</b>" for span in self) or "No answer"
        quotes = (
            "".join(f"<mark>{escaped(text)}</mark>" if marked else escaped(text) for text, marked in excerpt)
            for excerpt in excerpts(self._passage, self)
        )
        shown = "".join(f"<blockquote>{quote}</blockquote>" for quote in quotes)
        return f"<p>{parts} (confidence {self.confidence:.2f})</p>{shown}"


@dataclasses.dataclass(frozen=True)
class Candidate:
    """An answer that the model weighed. `answers` are its parts, and `score` is its confidence."""

    answers: Answer
    score: float

    def to_dict(self) -> dict[str, Any]:
        return {**self.answers._spans(), "score": self.score}

    def _repr_html_(self) -> str:
        return self.answers._repr_html_()


_Shown = TypeVar("_Shown", Answer, Candidate, "Resolved")


class Numbered(list[_Shown]):
    def to_dict(self) -> dict[str, Any]:
        return {"results": [each.to_dict() for each in self]}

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
        return " + ".join(_on_one_line(span.text) for span in self.antecedents)

    def to_dict(self) -> dict[str, Any]:
        return {"anaphor": _fields(self.anaphor), "antecedents": [_fields(span) for span in self.antecedents]}


class Resolved(list[Link]):
    """A text's links in order.

    Attributes:
        clusters: The mentions of each entity that has several, as [start, end) in characters.
        names: Each cluster's best name or description, or None if it has only pronouns.
        rewritten: The text, with names in the place of the pronouns that can safely be replaced.
    """

    def __init__(
        self,
        links: Iterable[Link] = (),
        text: str = "",
        clusters: Iterable[list[Range]] = (),
        names: Iterable[Mention | None] = (),
        rewritten: str | None = None,
    ) -> None:
        super().__init__(links)
        self.text, self.clusters, self.names = text, list(clusters), list(names)
        self.rewritten = text if rewritten is None else rewritten

    def to_dict(self) -> dict[str, Any]:
        return {
            "links": [link.to_dict() for link in self],
            "clusters": [list(map(list, cluster)) for cluster in self.clusters],
            "names": [name and _fields(name) for name in self.names],
            "resolved": str(self),
            "rewritten": self.rewritten,
        }

    def __str__(self) -> str:
        pieces, at = [], 0
        for link in (link for link in self if link.antecedents):
            pieces += [self.text[at : link.anaphor.end], f" [{link.label}]"]
            at = link.anaphor.end
        return "".join([*pieces, self.text[at:]])

    def coloured(self) -> str:
        """HTML, which needs `colouring.STYLE`."""
        labels = {(link.anaphor.start, link.anaphor.end): link.label for link in self if link.antecedents}
        names = [_on_one_line(name.text) if name else "" for name in self.names]
        return colouring.coloured(self.text, self.clusters, names, labels)

    def _repr_html_(self) -> str:
        return f"<style>{colouring.STYLE}</style>{self.coloured()}"
