"""Cutting a question's passage into windows that fit the encoder. Ranges count tokens, as [start, end)."""

import dataclasses
import random
from collections.abc import Sequence

import numpy as np

from corefqa_jax.core.batching.passage import Passage, Range
from corefqa_jax.core.recipe import Windows
from data_prep.errors import InputError

_SPECIAL_TOKENS = 4
_LEAST_QUESTION = 64


@dataclasses.dataclass(frozen=True)
class Template:
    """The special tokens around a question and a passage, and the passage's token type."""

    before: tuple[int, ...]
    between: tuple[int, ...]
    after: tuple[int, ...]
    passage_type: int

    def __len__(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)

    def without_question(self) -> "Template":
        return Template(self.before, (), self.after, 0)


@dataclasses.dataclass(frozen=True, slots=True)
class Gold:
    """A gold string and the tokens that it covers."""

    text: str
    tokens: Range


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Question:
    """A tokenised example. `gold` is what to train on: parts of one answer, or else `alternatives`.

    If it `has_anaphor`, it asks for one occurrence and not for a string: two mentions of "the man" may be two men.
    A resolver's has no tokens of its own, and its `style` is the number of a corpus.
    """

    ids: np.ndarray
    passage: Passage
    template: Template
    gold: tuple[Gold, ...] = ()
    alternatives: bool = False
    example_id: str = ""
    has_anaphor: bool = False
    weight: float = 1.0
    style: int = 0


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Window:
    """One input to the encoder: the question, and the passage's tokens from `start` to `end`."""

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

    def holds(self, tokens: Range) -> bool:
        return self.start <= tokens[0] and tokens[1] <= self.end

    def positions_of(self, tokens: Range) -> Range:
        """Where the passage's tokens stand in this window."""
        shift = self.passage_slice.start - self.start
        return tokens[0] + shift, tokens[1] + shift


def question_limit(windowing: Windows) -> int:
    """`max_question`, or else all that leaves half of a window to the passage, and lets the windows advance."""
    for_passage = max(windowing.length // 2, windowing.step or windowing.overlap + windowing.length // 8)
    return windowing.max_question or max(windowing.length - _SPECIAL_TOKENS - for_passage, _LEAST_QUESTION)


def check(windowing: Windows, template: Template, max_length: int, setting: str = "windows.length") -> None:
    """Refuses settings that would skip text or overrun the position table, which JAX would not report."""
    if windowing.length > max_length:
        raise InputError(f"windows.length is {windowing.length}, but this encoder takes at most {max_length}.")
    room = windowing.length - len(template) - question_limit(windowing)
    if room < max(windowing.step or windowing.overlap + 1, 1):
        name = "step" if windowing.step else "overlap"
        raise InputError(
            f"{setting}={windowing.length} and windows.max_question={question_limit(windowing)} leave room for "
            f"{room} tokens of passage, too few for windows.{name}={getattr(windowing, name)}. "
            f"Lower windows.{name} or windows.max_question."
        )


def cut(question: Question, windowing: Windows, truncate: bool = False) -> list[Window]:
    room = windowing.length - len(question.template) - len(question.ids)
    size = len(question.passage)
    step = windowing.step or room - windowing.overlap
    starts: Sequence[int] = [0] if truncate else range(0, max(size - room, 0) + step, step)
    if windowing.joined and len(starts) > 1:
        # As many windows, but all full, since a reader would learn that a short last one seldom holds the answer.
        starts = [index * (size - room) // (len(starts) - 1) for index in range(len(starts))]
    return [Window(question, start, min(start + room, size)) for start in starts]


def most_central(windows: Sequence[Window]) -> np.ndarray:
    """For each token up to the last window's end, the index of the window that gives it most context on both sides.

    A token that none of them holds gets -1.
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
    needed = [gold.tokens for gold in question.gold] + ([anaphor] if anaphor else [])
    wanted = [int(owners[token]) for first, after in needed for token in (first, after - 1)]
    # Seeded by the question, so that an epoch follows from the stage's seed and the lengths alone.
    others = random.Random(question.example_id).sample(range(len(windows)), len(windows))
    return [windows[index] for index in sorted(list(dict.fromkeys(wanted + others))[:most])]
