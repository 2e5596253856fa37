"""What a reader's decoder gives."""

import dataclasses

import numpy as np

from corefqa_jax.core.batching.passage import Passage, Range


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
    head: str = "span"

    @property
    def texts(self) -> list[str]:
        return [span.text for span in self.spans]
