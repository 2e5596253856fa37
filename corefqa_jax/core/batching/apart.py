"""A question and its passage as separate inputs, which is how shared layers read them (DeFormer: Cao et al. 2020)."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from corefqa_jax.core.batching import windows
from corefqa_jax.core.batching.rows import Rows
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.core.recipe import Windowing

_PASSAGE_POSITION = 24
"""Where a passage's positions start: about where the encoder is used to finding it, behind a question."""


@dataclasses.dataclass(frozen=True)
class Input:
    """What the embeddings take, with one entry a token."""

    ids: np.ndarray
    positions: np.ndarray
    types: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)


def question_input(question: Question) -> Input:
    """All of a window that comes before the passage."""
    ids = np.concatenate([question.template.before, question.ids, question.template.between])
    return Input(ids, np.arange(len(ids)), np.zeros(len(ids), int))


def _first_position(question: Question, windowing: Windowing) -> int:
    template = question.template
    return min(_PASSAGE_POSITION, len(template.before) + windowing.question_limit + len(template.between))


def passage_windows(question: Question, windowing: Windowing) -> list[Window]:
    """Windows over the whole passage that leave the question out, and so depend on the passage alone."""
    template = question.template
    skipped = _first_position(question, windowing) - len(template.before) - len(template.between)
    even = Windowing(windowing.length - skipped, windowing.overlap, windowing.step, 0, truncate=False, joined=True)
    return windows.cut(Question(np.zeros(0, np.int32), question.passage, template), even)


def passage_input(window: Window, windowing: Windowing) -> Input:
    """One of `passage_windows`. Its opening piece stays at position 0, where the encoder rests its attention."""
    template, places = window.question.template, np.arange(len(window))
    skipped = _first_position(window.question, windowing) - window.passage_slice.start
    positions = np.where(places < len(template.before), places, places + skipped)
    return Input(window.ids(), positions, np.where(places < window.passage_slice.start, 0, template.passage_type))


def joint_input(window: Window, windowing: Windowing) -> Input:
    """A question and its passage as one input, at the positions that they have apart. The passage fits one window."""
    (own,) = passage_windows(window.question, windowing)
    question, passage = map(dataclasses.astuple, (question_input(window.question), passage_input(own, windowing)))
    return Input(*(np.concatenate([q, p[own.passage_slice.start :]]) for q, p in zip(question, passage, strict=True)))


def as_rows(inputs: Sequence[Input], shape: tuple[int, int]) -> Rows:
    """Each in a row of its own, so that not even its rounding depends on the others."""
    ids, positions, types, segments = np.zeros((4, *shape), np.int32)
    for row, each in enumerate(inputs):
        place = row, slice(len(each))
        ids[place], positions[place], types[place], segments[place] = each.ids, each.positions, each.types, 1
    return Rows(ids, positions, types, segments, *np.zeros((2, *shape), bool))


def stitched(cut: Sequence[Window], states: Sequence[np.ndarray]) -> np.ndarray:
    """Each piece's state from the window where it is most central, and then those of the closing special pieces."""
    owners = windows.most_central(cut)
    own = [
        each[window.passage_slice][owners[window.start : window.end] == index]
        for index, (window, each) in enumerate(zip(cut, states, strict=True))
    ]
    return np.concatenate([*own, states[-1][cut[-1].passage_slice.stop :]])


def window_states(window: Window, question: np.ndarray, passage: np.ndarray) -> np.ndarray:
    """What the upper layers read, from the states of `question_input` and those that were `stitched`."""
    return np.concatenate([question, passage[window.start : window.end], passage[len(window.question.passage) :]])
