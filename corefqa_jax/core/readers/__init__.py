"""The readers. Each is one module of this package that follows `Reader`, and is listed in the base config."""

import importlib
from collections.abc import Callable, Sequence
from typing import Protocol, cast

import jax
from flax import nnx

from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Gold, Question, Window
from corefqa_jax.core.encoders.layers import Key
from corefqa_jax.core.readers.decoding import Prediction
from corefqa_jax.core.recipe import Decoding, ModelSpec


class Reader(Protocol):
    def Heads(self, spec: ModelSpec, rngs: nnx.Rngs) -> Callable[[jax.Array, Rows, Key], PerToken]:
        """An NNX module from hidden states [R, T, D] to logits [R, T, ...].

        An attribute `span` that is a `SpanHead` starts as an extractive-QA checkpoint's answer layer.
        """

    def trained_gold(self, question: Question) -> tuple[Gold, ...]:
        """Which of a question's gold spans the reader learns from."""

    def targets(self, window: Window) -> PerToken:
        """One window's targets, [len(window), ...]."""

    def loss(self, outputs: PerToken, targets: PerToken, rows: Rows) -> jax.Array:
        """Each window's loss, [R, S]. Empty slots may hold any finite value."""

    def ideal_outputs(self, window: Window) -> PerToken:
        """What a model that had learnt its targets exactly would give. Decoded, they show the best score possible."""

    def decode(
        self, windows: Sequence[Window], outputs: Sequence[PerToken], decoding: Decoding, may_abstain: bool
    ) -> Prediction:
        """One question's answer, from the outputs of all its windows."""


def get(name: str) -> Reader:
    return cast(Reader, importlib.import_module(f"{__name__}.{name}"))
