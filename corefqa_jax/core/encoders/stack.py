"""Equal layers with their weights stacked, so that compiling takes no longer for 24 than for 12."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from corefqa_jax.core.encoders.layers import Key

MOST_UNROLLED = 6
"""A scan copies each layer's weights and saved values as it goes. A few layers compile well without one."""


class Hidden(NamedTuple):
    """States [R, T, D]: the `last` layer's, and the `mean` of those that learn. An unused one costs nothing."""

    last: jax.Array
    mean: jax.Array


def build(make_layer: Callable[[nnx.Rngs], nnx.Module], keys: jax.Array) -> nnx.Module | None:
    """A layer for each key. Each is called with the states, the rows' segments and a dropout key."""
    return nnx.vmap(lambda key: make_layer(nnx.Rngs(key)))(keys) if len(keys) else None


def run(layers: nnx.Module | None, count: int, x: jax.Array, segments: jax.Array, key: Key, remat: bool) -> Hidden:
    """`remat` recomputes each layer in the backward pass."""
    if layers is None:
        return Hidden(x, x)
    graph, stacked = nnx.split(layers)

    def layer(x: jax.Array, each: list[Any]) -> tuple[jax.Array, jax.Array]:
        weights, key = each
        x = nnx.merge(graph, weights)(x, segments, key)
        return x, x

    keys = None if key is None else jax.random.split(key, count)
    unroll = count <= MOST_UNROLLED
    body = jax.checkpoint(layer, prevent_cse=unroll) if remat else layer
    if not unroll:
        x, of_each = jax.lax.scan(body, x, [stacked, keys])
        return Hidden(x, of_each.mean(0))
    total = jnp.zeros_like(x)
    for index in range(count):
        x, _ = body(x, jax.tree.map(itemgetter(index), [stacked, keys], is_leaf=lambda w: type(w) is tuple))
        total += x
    return Hidden(x, total / count)
