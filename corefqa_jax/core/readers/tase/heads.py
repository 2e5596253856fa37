"""TASE's layers: a span head, a tag head, and a selector that chooses between them."""

import jax
import jax.numpy as jnp
from flax import nnx

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.encoders.layers import Key, dropout, linear, split_key
from corefqa_jax.core.encoders.stack import Hidden
from corefqa_jax.core.readers.span import SpanHead
from corefqa_jax.core.recipe import ModelSpec

SPAN, TAGS = 0, 1
OUTSIDE, INSIDE = 0, 1
_SEVERAL_PRIOR = 0.1
"""About the share of Quoref's questions that have several spans."""


class _Classifier(nnx.Module):
    """The logits of two classes."""

    def __init__(self, fan_in: int, width: int, rate: float, rngs: nnx.Rngs) -> None:
        self.inner = linear(fan_in, width, rngs)
        self.out = linear(width, 2, rngs)
        self.rate = rate

    def __call__(self, x: jax.Array, key: Key) -> jax.Array:
        return self.out(dropout(jax.nn.relu(self.inner(x)), self.rate, key))


class Heads(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        width = spec.architecture.width
        self.passage_summary = linear(width, 1, rngs)
        self.question_summary = linear(width, 1, rngs)
        self.selector = _Classifier(2 * width, spec.head_width or width, spec.dropout.head, rngs)
        self.span = SpanHead(spec, linear(width, 1, rngs), linear(width, 1, rngs), rngs)
        self.tagger = _Classifier(width, spec.head_width or min(width, 1024), spec.dropout.head, rngs)
        if spec.tag_prior:
            self.tagger.out.bias = nnx.Param(jnp.log(jnp.array([1 - spec.tag_prior, spec.tag_prior])))
        if spec.head_loss == "separate":
            self.selector.out.bias = nnx.Param(jnp.log(jnp.array([1 - _SEVERAL_PRIOR, _SEVERAL_PRIOR])))

    def __call__(self, hidden: Hidden, rows: Rows, key: Key) -> PerToken:
        """Logits: `start` and `end` [R, T]; `tags` and the window's `head` [R, T, 2]."""
        states, (selector_key, tagger_key) = hidden.last, split_key(key, 2)

        def summary(scorer: nnx.Linear, tokens: jax.Array) -> jax.Array:
            weights = jnp.exp(segments.log_softmax(scorer(states)[..., 0], tokens, rows.segments))
            return segments.total(weights[..., None] * states, rows.segments)

        summaries = (summary(self.passage_summary, rows.in_passage), summary(self.question_summary, rows.in_question))
        head = self.selector(jnp.concatenate(summaries, -1), selector_key)
        start, end = self.span(states)
        tags = self.tagger(states, tagger_key)
        return {"head": segments.spread(head, rows.segments), "start": start, "end": end, "tags": tags}
