"""Where in a passage an answer is right, as targets for windows that are read as one."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corefqa_jax.core.batching.pieces import Range
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Question, Window, most_central

MOST_PLACES = 64
"""The most places of one question that the span head learns. The targets have a column for each."""


class Part(NamedTuple):
    """One required string of an answer: the places that the data `marked`, and its `other` whole-word occurrences."""

    marked: list[Range]
    other: list[Range]


def has_several_parts(question: Question) -> bool:
    if question.alternatives:
        return False
    return len({gold.pieces if question.has_anaphor else gold.text.casefold() for gold in question.gold}) > 1


def parts(windows: Sequence[Window]) -> list[Part]:
    """The parts that these windows hold. Alternatives make one part, in which the first is the marked one."""
    question, covered = windows[0].question, most_central(windows) >= 0
    passage, within = question.passage, (windows[0].start, windows[-1].end)

    def read(places: Sequence[Range]) -> list[Range]:
        return [
            (first, after) for first, after in places if after <= len(covered) and covered[[first, after - 1]].all()
        ]

    found: dict[object, Part] = {}
    for gold in question.gold:
        key = None if question.alternatives else gold.pieces if question.has_anaphor else gold.text.casefold()
        part = found.setdefault(key, Part([], []))
        (part.other if question.alternatives and part.marked else part.marked).extend(read([gold.pieces]))
        if not question.has_anaphor:
            part.other.extend(read(passage.occurrences(gold.text.strip(), within)))
    return [
        Part(list(dict.fromkeys(marked)), [place for place in dict.fromkeys(other) if place not in marked])
        for marked, other in found.values()
        if marked or other
    ]


def _columns(found: Sequence[Part]) -> list[tuple[int, Range]]:
    """Each place with its part's number, from 1. The parts take turns, so that the limit takes from the longest."""
    numbered = [[(number, place) for place in (*part.marked, *part.other)] for number, part in enumerate(found, 1)]
    return [each for turn in itertools.zip_longest(*numbered) for each in turn if each][:MOST_PLACES]


def targets(windows: Sequence[Window]) -> list[PerToken]:
    """Each piece is read from the one window in which it is most central, and has its targets there alone.

    Returns:
        For each window: `read`, which marks those pieces; `start` and `end`, with a column for each right place, which
        holds its part's number; `inside`, which marks the pieces of the marked places; `free`, those of the others;
        and `continues`, which is true throughout each window but the first.
    """
    owners, found = most_central(windows), parts(windows)
    inside, free = np.zeros((2, len(owners)), bool)
    for part in found:
        for marks, places in ((inside, part.marked), (free, part.other)):
            for first, after in places:
                marks[first:after] = True
    free &= ~inside

    made: list[dict[str, np.ndarray]] = []
    for index, window in enumerate(windows):
        read, own_inside, own_free = np.zeros((3, len(window)), bool)
        read[window.passage_slice] = owners[window.start : window.end] == index
        own_inside[window.passage_slice] = inside[window.start : window.end]
        own_free[window.passage_slice] = free[window.start : window.end]
        start, end = np.zeros((2, len(window), MOST_PLACES), np.int8)
        marked = {"read": read, "inside": own_inside & read, "free": own_free & read}
        made.append(marked | {"start": start, "end": end, "continues": np.full(len(window), index > 0)})
    for column, (number, (first, after)) in enumerate(_columns(found)):
        for side, piece in (("start", first), ("end", after - 1)):
            position, _ = windows[owners[piece]].positions_of((piece, piece))
            made[owners[piece]][side][position, column] = number
    return list(made)
