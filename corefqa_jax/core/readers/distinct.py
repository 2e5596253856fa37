"""Which answers a person would call different. The next best spans are mostly the best one, a little longer."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from corefqa_jax.core.batching.passage import Passage
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.readers import span_softmax
from corefqa_jax.core.readers.decoding import Span
from data_prep.common import sentences

_ARTICLES = frozenset(("a", "an", "the"))


def _words(span: Span) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(r"['’]s\b", "", span.text.casefold()))) - _ARTICLES


def _are_alike(first: Span, second: Span, by_position: bool) -> bool:
    if first.start < second.end and second.start < first.end:
        return True
    fewer, more = sorted((_words(first), _words(second)), key=len)
    return not by_position and bool(fewer) and fewer <= more


def are_same(first: Sequence[Span], second: Sequence[Span], by_position: bool) -> bool:
    """Whether each part of either overlaps one of the other, or says no more than it, as "Ada" and "Ada Reed" do."""
    return all(
        any(_are_alike(part, other, by_position) for other in others)
        for parts, others in ((first, second), (second, first))
        for part in parts
    )


def is_phrase(span: Span, passage: Passage) -> bool:
    """A span that runs over the end of a sentence nearly always joins one answer's start to another's end."""
    return (
        bool(_words(span)) and sentences.around(passage.text, span.start, span.start + 1, len(span.text))[1] >= span.end
    )


def other_spans(
    windows: Sequence[Window], found: span_softmax.Distribution, longest: int, chosen: Sequence[Span]
) -> Iterator[Span]:
    """Spans of whole words, the likeliest first. Each is sought where neither `chosen` nor an earlier one stands."""
    question, passage, size = windows[0].question, windows[0].question.passage, len(found.start)
    is_edge = np.diff(passage.words, prepend=-1, append=-1) != 0
    start, end = np.where(is_edge[:size], found.start, -np.inf), np.where(is_edge[1 : size + 1], found.end, -np.inf)
    taken = list(chosen)

    def stands_apart(span: Span) -> bool:
        return is_phrase(span, passage) and not any(_are_alike(span, other, by_position=True) for other in taken)

    def rule_out(span: Span) -> None:
        elsewhere = [] if question.has_anaphor else passage.occurrences(span.text, (0, size))
        for tokens in (passage.tokens_of((span.start, span.end)) or (0, 0), *elsewhere):
            start[slice(*tokens)] = end[slice(*tokens)] = -np.inf

    for span in chosen:
        rule_out(span)
    while best := span_softmax.n_best(question, found._replace(start=start, end=end), longest):
        spans = [Span.of(passage, characters, score) for score, characters in best]
        # If none will do, the shortest goes, so that the search moves on and loses least.
        span = next(filter(stands_apart, spans), min(spans, key=lambda each: len(each.text)))
        rule_out(span)
        if stands_apart(span):
            taken.append(span)
            yield span
