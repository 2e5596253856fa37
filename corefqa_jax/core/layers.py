"""What the encoder and the heads share: random keys, dropout, and where activations live on the mesh."""

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

BATCH_AXES = ("data", "fsdp")
MODEL_AXIS = "model"

Key = jax.Array | None
"""A dropout key; None turns dropout off."""


def seeded(seed: jax.typing.ArrayLike) -> jax.Array:
    """Philox draws three times as fast as JAX's default. Unlike "rbg", each device can draw its own part alone."""
    return jax.random.key(seed, impl="philox2x32")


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
