"""What the readers' decoders share: the answer types, and the best span of a window."""

import dataclasses

import numpy as np

from corefqa_jax.core.batching.pieces import Passage, Range
from corefqa_jax.core.batching.windows import Window


@dataclasses.dataclass(frozen=True)
class Span:
    """`text` is `passage[start:end]`. `score` is its probability under the head that chose it."""

    text: str
    start: int
    end: int
    score: float

    @classmethod
    def of(cls, passage: Passage, characters: Range, log_probability: float) -> "Span":
        start, end = characters
        return cls(passage.text[start:end], start, end, float(np.exp(log_probability)))


@dataclasses.dataclass(frozen=True)
class Prediction:
    """One answer: its spans in passage order (none for "no answer"), and the head that gave them."""

    spans: tuple[Span, ...]
    head: str

    @property
    def texts(self) -> list[str]:
        return [span.text for span in self.spans]


def best_span(
    window: Window, start: np.ndarray, end: np.ndarray, longest: int, may_start: np.ndarray | bool = True
) -> tuple[float, Range] | None:
    """The highest `start[i] + end[j]` over the window's spans of passage, and that span's pieces.

    Args:
        start, end: A score for each token of the window.
        longest: The most pieces in a span; 0 for no limit.
        may_start: Which of the window's passage pieces may start a span.
    """
    visible = window.question.passage.visible[window.start : window.end]
    if not (visible & may_start).any():
        return None
    longest = min(longest or len(visible), len(visible))
    start = np.where(visible & may_start, start[window.passage_slice], -np.inf)
    end = np.append(np.where(visible, end[window.passage_slice], -np.inf), np.full(longest - 1, -np.inf))
    scores = start[:, None] + np.lib.stride_tricks.sliding_window_view(end, longest)
    first, more = map(int, np.unravel_index(scores.argmax(), scores.shape))
    return float(scores[first, more]), (window.start + first, window.start + first + more + 1)
