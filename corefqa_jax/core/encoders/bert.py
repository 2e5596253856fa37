"""The encoder of RoBERTa, XLM-R and BERT, over packed rows."""

import functools
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from corefqa_jax.core.batching.rows import Rows
from corefqa_jax.core.encoders.attention import attend
from corefqa_jax.core.encoders.layers import MODEL_AXIS, Key, by_row, dropout, split_key
from corefqa_jax.core.recipe import ModelSpec

BERT_INIT = nnx.initializers.normal(0.02)
MOST_UNROLLED = 6
"""A scan copies each layer's weights and saved values as it goes. A few layers compile well without one."""


def _norm(spec: ModelSpec, rngs: nnx.Rngs) -> nnx.LayerNorm:
    shape = spec.architecture
    # The fast variance cancels badly on the few very large activations that RoBERTa has.
    return nnx.LayerNorm(shape.width, epsilon=shape.norm_epsilon, use_fast_variance=False, dtype=jnp.float32, rngs=rngs)


class Layer(nnx.Module):
    """The residual stream stays in fp32; only the matrix products run in `spec.dtype`."""

    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        width, mlp_width = spec.architecture.width, spec.architecture.mlp_width
        linear = functools.partial(nnx.Linear, dtype=jnp.dtype(spec.dtype), kernel_init=BERT_INIT, rngs=rngs)
        self.spec = spec
        self.query = linear(width, width)
        self.key = linear(width, width)
        self.value = linear(width, width)
        self.attention_out = linear(width, width)
        self.attention_norm = _norm(spec, rngs)
        self.mlp_in = linear(width, mlp_width)
        self.mlp_out = linear(mlp_width, width)
        self.mlp_norm = _norm(spec, rngs)

    def __call__(self, x: jax.Array, segments: jax.Array, key: Key) -> jax.Array:
        rates, keys = self.spec.dropout, split_key(key, 3)
        by_head = (*segments.shape, self.spec.architecture.heads, -1)
        q, k, v = (by_row(f(x), MODEL_AXIS).reshape(by_head) for f in (self.query, self.key, self.value))
        attended = attend(self.spec.attention, q, k, v, segments, rates.attention, keys[0]).reshape(x.shape)
        x = self.attention_norm(x + dropout(by_row(self.attention_out(attended)), rates.hidden, keys[1]))
        inner = jax.nn.gelu(by_row(self.mlp_in(x), MODEL_AXIS), approximate=False)
        return self.mlp_norm(x + dropout(by_row(self.mlp_out(inner)), rates.hidden, keys[2]))


class Encoder(nnx.Module):
    """The layers' weights are stacked and scanned, so that compiling takes no longer for 24 than for 12."""

    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        shape = spec.architecture
        embed = functools.partial(nnx.Embed, features=shape.width, embedding_init=BERT_INIT, rngs=rngs)
        self.spec = spec
        self.words = embed(shape.vocabulary)
        self.positions = embed(shape.positions)
        self.types = embed(shape.token_types)
        self.norm = _norm(spec, rngs)
        keys = jax.random.split(rngs.params(), shape.layers)
        self.layers = nnx.vmap(lambda key: Layer(spec, nnx.Rngs(key)))(keys)

    def __call__(self, rows: Rows, key: Key = None, remat: bool = False) -> jax.Array:
        """The last hidden states, [R, T, D]. `remat` recomputes each layer in the backward pass."""
        shape = self.spec.architecture
        embedding_key, layers_key = split_key(key, 2)
        x = self.words(rows.ids) + self.types(rows.types) + self.positions(rows.positions + shape.first_position)
        x = dropout(self.norm(by_row(x)), self.spec.dropout.hidden, embedding_key)
        graph, stacked = nnx.split(self.layers)

        def layer(x: jax.Array, each: list[Any]) -> tuple[jax.Array, None]:
            weights, key = each
            return nnx.merge(graph, weights)(x, rows.segments, key), None

        keys = None if layers_key is None else jax.random.split(layers_key, shape.layers)
        unroll = shape.layers <= MOST_UNROLLED
        body = jax.checkpoint(layer, prevent_cse=unroll) if remat else layer
        if not unroll:
            return jax.lax.scan(body, x, [stacked, keys])[0]
        for index in range(shape.layers):
            x, _ = body(x, jax.tree.map(itemgetter(index), [stacked, keys], is_leaf=lambda w: type(w) is tuple))
        return x
