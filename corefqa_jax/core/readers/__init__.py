"""The readers. Each is one module of this package that follows `Reader`, and is listed in the base config."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, cast

import jax
from flax import nnx

from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Gold, Question, Window
from corefqa_jax.core.encoders.layers import Key
from corefqa_jax.core.encoders.stack import Hidden
from corefqa_jax.core.readers.decoding import Prediction
from corefqa_jax.core.recipe import ModelSpec


class Reader(Protocol):
    POINTS: bool
    """Whether it is given a marked anaphor as a `Link` in a stretch of the passage, and not as a question."""

    def Heads(self, spec: ModelSpec, rngs: nnx.Rngs) -> Callable[[Hidden, Rows, Key], PerToken]:
        """An NNX module from hidden states to logits [R, T, ...].

        An attribute `span` that is a `SpanHead` starts as an extractive-QA checkpoint's answer layer.
        """

    def trained_gold(self, question: Question) -> tuple[Gold, ...]:
        """Which of a question's gold spans the reader learns from."""

    def targets(self, spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
        """The targets, [len(window), ...], of windows that are read as one: a question's if joined, or else one."""

    def losses(self, spec: ModelSpec, logits: PerToken, targets: PerToken, rows: Rows) -> Mapping[str, jax.Array]:
        """Arrays [R, S] to be summed over the slots that hold a window. `loss` is minimised, and all are logged."""

    def ideal_outputs(self, spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
        """The logits of a model that had learnt its targets exactly. Decoded, they show the best score possible."""

    def decode(
        self, spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken], may_abstain: bool
    ) -> Prediction:
        """One question's answer, from the logits of all its windows."""


def get(name: str) -> Reader:
    return cast(Reader, importlib.import_module(f"{__name__}.{name}"))
