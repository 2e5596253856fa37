"""Sums and softmaxes that stay inside each window of a packed row, or inside each question."""

import jax
import jax.numpy as jnp

from corefqa_jax.core.batching.packing import SLOTS
from corefqa_jax.core.batching.rows import Rows

LOG_ZERO = -1e9
"""Finite, so that a softmax over nothing has finite gradients."""


def membership(segments: jax.Array) -> jax.Array:
    """[R, T] -> [R, S, T]: which tokens belong to each slot."""
    return segments[:, None, :] == jnp.arange(1, SLOTS + 1)[None, :, None]


def occupied(segments: jax.Array) -> jax.Array:
    """[R, T] -> [R, S]: which slots hold a window."""
    return membership(segments).any(-1)


def total(values: jax.Array, segments: jax.Array) -> jax.Array:
    """[R, T, ...] -> [R, S, ...]: the sum over each window."""
    member = membership(segments).astype(jnp.float32)
    # Accelerators round a product's inputs to 16 bits unless told not to, which would blur a sum of logs.
    return jnp.einsum("rst,rt...->rs...", member, values.astype(jnp.float32), precision="highest")


def spread(values: jax.Array, segments: jax.Array) -> jax.Array:
    """[R, S, ...] -> [R, T, ...]: each window's value on all of its tokens."""
    return jnp.einsum("rst,rs...->rt...", membership(segments).astype(values.dtype), values, precision="highest")


def mean(values: jax.Array, where: jax.Array, segments: jax.Array) -> jax.Array:
    """[R, T, D] -> [R, T, D]: on all of a window's tokens, the mean over those that `where` [R, T, 1] marks."""
    return spread(total(values * where, segments) / jnp.maximum(total(where, segments), 1), segments)


def log_softmax(logits: jax.Array, allowed: jax.Array, segments: jax.Array) -> jax.Array:
    """[R, T] -> [R, T]: log probabilities over each window's allowed tokens, and LOG_ZERO elsewhere."""
    member = membership(segments) & allowed[:, None, :]
    log_probs = jax.nn.log_softmax(jnp.where(member, logits[:, None, :], LOG_ZERO))
    return jnp.where(member.any(1), jnp.where(member, log_probs, 0.0).sum(1), LOG_ZERO)


class Questions:
    """Reductions over all the windows of each question. Each gives [R, S, ...], the same in all of a question's rows.

    A question of several windows fills consecutive rows.
    """

    def __init__(self, rows: Rows) -> None:
        self._segments, continues = rows.segments, rows.continues[:, 0]
        number = jnp.cumsum(~continues)
        self._same = number[:, None] == number[None, :]
        self.counted = occupied(rows.segments) & ~continues[:, None]
        """[R, S]: one slot of each question."""

    def _gathered(self, by_window: jax.Array, filler: float) -> jax.Array:
        """[R, S] -> [R, R, S]: along the middle axis, the values of the same question's windows."""
        return jnp.where(self._same[..., None], by_window[None], filler)

    def total(self, values: jax.Array, where: jax.Array) -> jax.Array:
        by_window = total(jnp.where(where, values, 0), self._segments)
        return jnp.einsum("rq,qs...->rs...", self._same.astype(jnp.float32), by_window, precision="highest")

    def logsumexp(self, values: jax.Array, where: jax.Array) -> jax.Array:
        member = membership(self._segments) & where[:, None, :]
        by_window = jax.nn.logsumexp(jnp.where(member, values[:, None, :], LOG_ZERO), -1)
        return jax.nn.logsumexp(self._gathered(by_window, LOG_ZERO), 1)

    def least(self, values: jax.Array, where: jax.Array) -> jax.Array:
        """`where` picks one token of each window."""
        return self._gathered(total(jnp.where(where, values, 0), self._segments), -LOG_ZERO).min(1)
