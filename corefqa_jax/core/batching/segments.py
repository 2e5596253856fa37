"""Sums and softmaxes that stay inside each window of a packed row."""

import jax
import jax.numpy as jnp

from corefqa_jax.core.batching.packing import SLOTS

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


def log_softmax(logits: jax.Array, allowed: jax.Array, segments: jax.Array) -> jax.Array:
    """[R, T] -> [R, T]: log probabilities over each window's allowed tokens, and LOG_ZERO elsewhere."""
    member = membership(segments) & allowed[:, None, :]
    log_probs = jax.nn.log_softmax(jnp.where(member, logits[:, None, :], LOG_ZERO))
    return jnp.where(member.any(1), jnp.where(member, log_probs, 0.0).sum(1), LOG_ZERO)
