"""What the encoder and the heads share: dropout, attention, and where activations live on the mesh."""

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from corefqa_jax.core.segments import LOG_ZERO

BATCH_AXES = ("data", "fsdp")
MODEL_AXIS = "model"

Key = jax.Array | None
"""A dropout key; None turns dropout off."""


def split_key(key: Key, count: int) -> list[Key]:
    return [None] * count if key is None else list(jax.random.split(key, count))


def dropout(x: jax.Array, rate: float, key: Key) -> jax.Array:
    if key is None or not rate:
        return x
    return jnp.where(jax.random.bernoulli(key, 1 - rate, x.shape), x / (1 - rate), 0)


def by_row(x: jax.Array, last_axis: str | None = None) -> jax.Array:
    """Pins [R, T, N] to the batch axes. Left alone, XLA would shard it like the weights and gather it again."""
    if jax.sharding.get_abstract_mesh().empty:
        return x
    return jax.lax.with_sharding_constraint(x, PartitionSpec(BATCH_AXES, None, last_axis))


def attend(
    query: jax.Array, keys: jax.Array, values: jax.Array, segments: jax.Array, rate: float, key: Key
) -> jax.Array:
    """[R, T, heads, size] thrice -> the same. A token sees its own window alone."""
    scores = jnp.einsum("rqhd,rkhd->rhqk", query * query.shape[-1] ** -0.5, keys).astype(jnp.float32)
    same_window = segments[:, None, :, None] == segments[:, None, None, :]
    weights = jax.nn.softmax(jnp.where(same_window, scores, LOG_ZERO)).astype(values.dtype)
    return jnp.einsum("rhqk,rkhd->rqhd", dropout(weights, rate, key), values)
