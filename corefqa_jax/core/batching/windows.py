"""Cutting a question's passage into windows that fit the encoder. Ranges count pieces, as [start, end)."""

import dataclasses
import random
from collections.abc import Sequence

import numpy as np

from corefqa_jax.core.batching.pieces import Passage, Range
from corefqa_jax.core.recipe import Windowing
from data_prep.errors import InputError


@dataclasses.dataclass(frozen=True)
class Template:
    """The special pieces around a question and a passage, and the passage's token type."""

    before: tuple[int, ...]
    between: tuple[int, ...]
    after: tuple[int, ...]
    passage_type: int

    def __len__(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)


@dataclasses.dataclass(frozen=True, slots=True)
class Gold:
    """A gold string and the pieces that it covers."""

    text: str
    pieces: Range


@dataclasses.dataclass(frozen=True, slots=True)
class Link:
    """The last piece of a marked anaphor, and the antecedents that are right for it. They are alternatives."""

    anaphor: int
    antecedents: tuple[Gold, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Question:
    """A tokenised example. `gold` is what to train on: parts of one answer, or else `alternatives`.

    If it `has_anaphor`, it asks for a place and not for a string: two mentions of "the man" may be two men.
    One that has `links` has no pieces of its own, and its passage is a stretch that fits one window.
    """

    ids: np.ndarray
    passage: Passage
    template: Template
    gold: tuple[Gold, ...] = ()
    alternatives: bool = False
    example_id: str = ""
    has_anaphor: bool = False
    links: tuple[Link, ...] = ()
    weight: float = 1.0


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Window:
    """One input to the encoder: the question, and the passage's pieces from `start` to `end`."""

    question: Question
    start: int
    end: int

    def __len__(self) -> int:
        return len(self.question.template) + len(self.question.ids) + self.end - self.start

    @property
    def question_slice(self) -> slice:
        first = len(self.question.template.before)
        return slice(first, first + len(self.question.ids))

    @property
    def passage_slice(self) -> slice:
        first = self.question_slice.stop + len(self.question.template.between)
        return slice(first, first + self.end - self.start)

    def ids(self) -> np.ndarray:
        question, template = self.question, self.question.template
        passage = question.passage.ids[self.start : self.end]
        return np.concatenate([template.before, question.ids, template.between, passage, template.after])

    def holds(self, pieces: Range) -> bool:
        return self.start <= pieces[0] and pieces[1] <= self.end

    def positions_of(self, pieces: Range) -> Range:
        """Where the passage's pieces stand in this window."""
        shift = self.passage_slice.start - self.start
        return pieces[0] + shift, pieces[1] + shift


def check(windowing: Windowing, template: Template, max_length: int, setting: str = "windows.length") -> None:
    """Refuses settings that would skip text or overrun the position table, which JAX would not report."""
    if windowing.length > max_length:
        raise InputError(f"windows.length is {windowing.length}, but this encoder takes at most {max_length}.")
    room = windowing.length - len(template) - windowing.question_limit
    if room < max(windowing.step or windowing.overlap + 1, 1):
        name = "step" if windowing.step else "overlap"
        raise InputError(
            f"{setting}={windowing.length} and windows.max_question={windowing.question_limit} leave room for "
            f"{room} pieces of passage, too few for windows.{name}={getattr(windowing, name)}. "
            f"Lower windows.{name} or windows.max_question."
        )


def cut(question: Question, windowing: Windowing) -> list[Window]:
    room = windowing.row_length - len(question.template) - len(question.ids)
    size = len(question.passage)
    step = windowing.step or room - windowing.overlap
    starts: Sequence[int] = [0] if windowing.truncate else range(0, max(size - room, 0) + step, step)
    if windowing.joined and len(starts) > 1:
        # As many windows, but all full, since a reader would learn that a short last one seldom holds the answer.
        starts = [index * (size - room) // (len(starts) - 1) for index in range(len(starts))]
    return [Window(question, start, min(start + room, size)) for start in starts]


def most_central(windows: Sequence[Window]) -> np.ndarray:
    """For each piece up to the last window's end, the index of the window that gives it most context on both sides.

    A piece that none of them holds gets -1.
    """
    best = np.full(windows[-1].end, -1.0)
    owner = np.full(windows[-1].end, -1, np.int32)
    for index, window in enumerate(windows):
        size = window.end - window.start
        context = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.01 * size
        better = window.start + np.flatnonzero(context > best[window.start : window.end])
        best[better], owner[better] = context[better - window.start], index
    return owner


def around_the_answer(windows: Sequence[Window], most: int, anaphor: Range | None = None) -> list[Window]:
    """At most `most` of a question's windows, in order: those with its answer, its anaphor, and then any."""
    question, owners = windows[0].question, most_central(windows)
    places = [gold.pieces for gold in question.gold] + ([anaphor] if anaphor else [])
    wanted = [int(owners[piece]) for first, after in places for piece in (first, after - 1)]
    # Seeded by the question, so that an epoch follows from the stage's seed and the lengths alone.
    others = random.Random(question.example_id).sample(range(len(windows)), len(windows))
    return [windows[index] for index in sorted(list(dict.fromkeys(wanted + others))[:most])]
