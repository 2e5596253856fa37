"""Marked anaphors, for a reader that points at antecedents. It reads a stretch of text once for all those in it."""

import dataclasses
from collections.abc import Iterable

from corefqa_jax.core.batching.pieces import Range
from corefqa_jax.core.batching.windows import Link, Question, Window
from corefqa_jax.core.recipe import Windowing

MOST_LINKS = 64
"""The most anaphors that one window is asked about. Outputs and targets have a column for each."""
LONGEST = 32
"""The most pieces in an antecedent."""


def around(anaphor: int, size: int, windowing: Windowing, training: bool) -> Range:
    """The stretch that has most text before the piece, and some after it. Neighbouring anaphors get the same one.

    Answering takes shorter steps than training, which would pay for each extra stretch several times over.
    """
    # Less a question's usual room, so that shared layers read the stretch in one window.
    room = windowing.length - min(32, windowing.question_limit + 4)
    step = max(room - windowing.overlap if training else room // 3, 1)
    steps = max(-(-(size - room) // step), 0)
    wanted = min(anaphor + 1 + room // 8, size) - room
    start = -(-max(wanted, 0) * steps // max(size - room, 1)) * max(size - room, 0) // max(steps, 1)
    return start, min(start + room, size)


def merged(questions: Iterable[Question]) -> dict[Window, list[Question]]:
    """Windows that hold the links of these questions, which have one each, and the questions that each serves."""
    by_stretch: dict[object, dict[int, list[Question]]] = {}
    for question in questions:
        by_stretch.setdefault((question.passage, question.weight), {}).setdefault(question.links[0].anaphor, []).append(
            question
        )
    found = {}
    for by_anaphor in by_stretch.values():
        anaphors = sorted(by_anaphor)
        for start in range(0, len(anaphors), MOST_LINKS):
            served = {anaphor: by_anaphor[anaphor] for anaphor in anaphors[start : start + MOST_LINKS]}
            links = tuple(
                Link(anaphor, tuple(each for question in own for each in question.links[0].antecedents))
                for anaphor, own in served.items()
            )
            members = [question for own in served.values() for question in own]
            whole = dataclasses.replace(members[0], gold=(), links=links)
            found[Window(whole, 0, len(whole.passage))] = members
    return found
