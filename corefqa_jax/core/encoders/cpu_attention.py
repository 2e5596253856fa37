"""Attention for a CPU, a few heads of one row at a time, so that their [T, T] weights stay in the processor's cache.

The backward pass works the weights out again, which is quicker than fetching them from memory.
"""

import math

import jax
import jax.numpy as jnp

from corefqa_jax.core.batching.packing import SLOTS
from corefqa_jax.core.batching.segments import LOG_ZERO

_HEADS_AT_ONCE = 2

Arrays = tuple[jax.Array, ...]


def _blocks(x: jax.Array) -> jax.Array:
    """[R, T, heads, size] -> [blocks, heads at once, T, size]. Products this small gain nothing from 16 bits."""
    _, length, heads, size = x.shape
    return x.astype(jnp.float32).swapaxes(1, 2).reshape(-1, math.gcd(heads, _HEADS_AT_ONCE), length, size)


def _rows(blocks: jax.Array, like: jax.Array) -> jax.Array:
    rows, length, heads, size = like.shape
    return blocks.reshape(rows, heads, length, size).swapaxes(1, 2).astype(like.dtype)


def _scores(q: jax.Array, k: jax.Array, segments: jax.Array) -> jax.Array:
    """The mask is part of the product, where it adds 0 or LOG_ZERO. Applied afterwards, it would double the time."""
    window = jnp.broadcast_to(jax.nn.one_hot(segments, SLOTS + 1), (*q.shape[:-1], SLOTS + 1))
    return jnp.concatenate([q, window], -1) @ jnp.concatenate([k, LOG_ZERO * (1 - window)], -1).mT


def _forward(q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array) -> tuple[jax.Array, Arrays]:
    def block(arrays: Arrays) -> Arrays:
        q, k, v, segments = arrays
        scores = _scores(q, k, segments)
        largest = scores.max(-1, keepdims=True)
        weights = jnp.exp(scores - largest)
        total = weights.sum(-1, keepdims=True)
        return weights @ v / total, largest + jnp.log(total)

    queries = _blocks(q) * q.shape[-1] ** -0.5
    inputs = queries, _blocks(k), _blocks(v), jnp.repeat(segments, len(queries) // len(q), 0)
    attended, log_total = jax.lax.map(block, inputs)
    return _rows(attended, q), (*inputs, attended, log_total)


def _backward(saved: Arrays, pull: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array, None]:
    def block(arrays: Arrays) -> Arrays:
        q, k, v, segments, log_total, pull, pull_on_mean, q_transposed, pull_transposed = arrays
        weights = jnp.exp(_scores(q, k, segments) - log_total)
        pull_on_scores = weights * (pull @ v.mT - pull_on_mean)
        # The last two come out transposed, since XLA is slow where a product's left side is.
        return pull_on_scores @ k, q_transposed @ pull_on_scores, pull_transposed @ weights

    q, k, v, segments, attended, log_total = saved
    pulls = _blocks(pull)
    on_mean = (pulls * attended).sum(-1, keepdims=True)
    on_q, on_k, on_v = jax.lax.map(block, (q, k, v, segments, log_total, pulls, on_mean, q.mT, pulls.mT))
    return _rows(on_q * q.shape[-1] ** -0.5, pull), _rows(on_k.mT, pull), _rows(on_v.mT, pull), None


@jax.custom_vjp
def attend(q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array) -> jax.Array:
    return _forward(q, k, v, segments)[0]


attend.defvjp(_forward, _backward)
