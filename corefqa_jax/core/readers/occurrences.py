"""Where in a passage an answer is right, as targets for windows that are read as one."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.batching.windows import Question, Window, most_central

MOST_OCCURRENCES = 64
"""The most occurrences of one question that the span head learns. The targets have a column for each."""


class Part(NamedTuple):
    """One required string of an answer: the occurrences that the data `marked`, and its `other` whole-word ones."""

    marked: list[Range]
    other: list[Range]


def has_several_parts(question: Question) -> bool:
    if question.alternatives:
        return False
    return len({gold.tokens if question.has_anaphor else gold.text.casefold() for gold in question.gold}) > 1


def parts(windows: Sequence[Window]) -> list[Part]:
    """The parts that these windows hold. Alternatives make one part, in which the first is the marked one."""
    question, covered = windows[0].question, most_central(windows) >= 0
    passage, within = question.passage, (windows[0].start, windows[-1].end)

    def read(spans: Sequence[Range]) -> list[Range]:
        return [(first, after) for first, after in spans if after <= len(covered) and covered[[first, after - 1]].all()]

    found: dict[object, Part] = {}
    for gold in question.gold:
        key = None if question.alternatives else gold.tokens if question.has_anaphor else gold.text.casefold()
        part = found.setdefault(key, Part([], []))
        (part.other if question.alternatives and part.marked else part.marked).extend(read([gold.tokens]))
        if not question.has_anaphor:
            part.other.extend(read(passage.occurrences(gold.text.strip(), within)))
    return [
        Part(list(dict.fromkeys(marked)), [span for span in dict.fromkeys(other) if span not in marked])
        for marked, other in found.values()
        if marked or other
    ]


def _columns(found: Sequence[Part]) -> list[tuple[int, Range]]:
    """Each occurrence with its part's number, from 1. The parts take turns, so the limit takes from the longest."""
    numbered = [[(number, span) for span in (*part.marked, *part.other)] for number, part in enumerate(found, 1)]
    return [each for turn in itertools.zip_longest(*numbered) for each in turn if each][:MOST_OCCURRENCES]


def span_targets(windows: Sequence[Window], found: Sequence[Part]) -> list[dict[str, np.ndarray]]:
    """Each token is read from the one window in which it is most central, and has its targets there alone.

    Returns:
        For each window: `read`, which marks those tokens, and `start` and `end`, with a column for each right
        occurrence, which holds its part's number.
    """
    owners, made = most_central(windows), []
    for index, window in enumerate(windows):
        read = np.zeros(len(window), bool)
        read[window.passage_slice] = owners[window.start : window.end] == index
        start, end = np.zeros((2, len(window), MOST_OCCURRENCES), np.int8)
        made.append({"read": read, "start": start, "end": end})
    for column, (number, (first, after)) in enumerate(_columns(found)):
        for side, token in (("start", first), ("end", after - 1)):
            position, _ = windows[owners[token]].positions_of((token, token))
            made[owners[token]][side][position, column] = number
    return made


def covered_by(window: Window, spans: Iterable[Range]) -> np.ndarray:
    """Which of the window's tokens lie in any of these spans of its passage."""
    marks = np.zeros(len(window), bool)
    for first, after in spans:
        marks[window.passage_slice][max(first - window.start, 0) : max(after - window.start, 0)] = True
    return marks
