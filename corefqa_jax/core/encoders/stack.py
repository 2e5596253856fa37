"""Equal layers with their weights stacked, so that compiling takes no longer for 24 than for 12."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from corefqa_jax.core.encoders.layers import Key
from corefqa_jax.core.recipe import ModelSpec

MOST_UNROLLED = 6
"""A scan copies each layer's weights and saved values as it goes. A few layers compile well without one.

More are unrolled only if their weights come `network.unstacked`.
"""


class Hidden(NamedTuple):
    """States [R, T, D]: the `last` layer's, and the `mean` of those that learn. An unused one costs nothing."""

    last: jax.Array
    mean: jax.Array


Stack = nnx.Module | None
Context = Callable[[Any], Any]
"""From a layer's number, which is traced, to what it is called with between the states and a dropout key."""


def build(make_layer: Callable[[ModelSpec, int, nnx.Rngs], nnx.Module], spec: ModelSpec, rngs: nnx.Rngs) -> list[Stack]:
    """The frozen layers, and those that learn. `make_layer` is given its adapters' rank."""

    def stacked(keys: jax.Array, rank: int) -> Stack:
        return nnx.vmap(lambda key: make_layer(spec, rank, nnx.Rngs(key)))(keys) if len(keys) else None

    keys = jax.random.split(rngs.params(), spec.architecture.layers)
    return [stacked(keys[: spec.frozen_layers], 0), stacked(keys[spec.frozen_layers :], spec.adapter_rank)]


def _is_unstacked(weight: Any) -> bool:
    return type(weight) is tuple


def _run(layers: Stack, numbers: range, x: jax.Array, context: Context, key: Key, remat: bool) -> Hidden:
    if layers is None:
        return Hidden(x, x)
    graph, stacked = nnx.split(layers)
    unroll = len(numbers) <= MOST_UNROLLED or any(map(_is_unstacked, jax.tree.leaves(stacked, _is_unstacked)))

    def call(number: Any, x: jax.Array, weights: Any, key: Key) -> jax.Array:
        return nnx.merge(graph, weights)(x, context(number), key)

    # Jitted so that unrolled layers are traced once.
    layer = jax.jit(jax.checkpoint(call, prevent_cse=unroll) if remat else call)
    keys = None if key is None else jax.random.split(key, len(numbers))
    if not unroll:
        scanned = jnp.array(numbers), stacked, keys
        x, of_each = jax.lax.scan(lambda x, each: (layer(each[0], x, *each[1:]),) * 2, x, scanned)
        return Hidden(x, of_each.mean(0))
    total = jnp.zeros_like(x)
    for index, number in enumerate(numbers):
        x = layer(number, x, *jax.tree.map(itemgetter(index), [stacked, keys], is_leaf=_is_unstacked))
        total += x
    return Hidden(x, total / len(numbers))


def run(spec: ModelSpec, frozen: Stack, layers: Stack, x: jax.Array, context: Context, key: Key, remat: bool) -> Hidden:
    """The frozen layers, without dropout, and then the others. `remat` recomputes those in the backward pass."""
    x = _run(frozen, range(spec.frozen_layers), x, context, None, remat=False).last
    return _run(layers, range(spec.frozen_layers, spec.architecture.layers), x, context, key, remat)
