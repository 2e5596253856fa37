"""ModernBERT (Warner et al. 2024): rotary positions, local and global layers, a gated MLP, and LayerNorm first."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from corefqa_jax.core.batching.rows import Rows
from corefqa_jax.core.encoders import (
    ModelType,
    Theirs,
    activation,
    bert,
    has_answer_layer,
    long_attention,
    require,
    stack,
)
from corefqa_jax.core.encoders.dense import Dense
from corefqa_jax.core.encoders.layers import (
    ACTIVATIONS,
    BERT_INIT,
    MODEL_AXIS,
    Key,
    LayerNorm,
    by_row,
    dropout,
    split_key,
)
from corefqa_jax.core.recipe import Architecture, ModelSpec
from data_prep.errors import InputError

MODEL_TYPES = {"modernbert": ModelType("ModernBert", "model.", ("input_ids", "attention_mask"))}
MODULES = {
    "words": Theirs("embeddings.tok_embeddings"),
    "norm": Theirs("embeddings.norm"),
    "layers.attention_norm": Theirs("layers.{}.attn_norm", first_layer=1),
    "layers.query": Theirs("layers.{}.attn.Wqkv", 0, 3),
    "layers.key": Theirs("layers.{}.attn.Wqkv", 1, 3),
    "layers.value": Theirs("layers.{}.attn.Wqkv", 2, 3),
    "layers.attention_out": Theirs("layers.{}.attn.Wo"),
    "layers.mlp_norm": Theirs("layers.{}.mlp_norm"),
    "layers.mlp_in": Theirs("layers.{}.mlp.Wi", 0, 2),
    "layers.mlp_gate": Theirs("layers.{}.mlp.Wi", 1, 2),
    "layers.mlp_out": Theirs("layers.{}.mlp.Wo"),
    "final_norm": Theirs("final_norm"),
}
ANSWER_MODULES = {
    "inner": Theirs("head.dense"),
    "norm": Theirs("head.norm"),
    "start": Theirs("classifier", 0, 2),
    "end": Theirs("classifier", 1, 2),
}
SPECIAL_TOKENS = bert.SPECIAL_TOKENS
NO_FUSED_ATTENTION = bert.NO_FUSED_ATTENTION


def _global_every(config: Mapping[str, Any], name: str) -> int:
    if not config.get("layer_types"):
        return config.get("global_attn_every_n_layers", 3)
    is_global = [kind == "full_attention" for kind in config["layer_types"]]
    every = [*is_global[1:], True].index(True) + 1
    if is_global != [number % every == 0 for number in range(len(is_global))]:
        raise InputError(f"{name}: its layer_types must have full_attention first, and then at even steps.")
    return every


def _rotary_base(config: Mapping[str, Any], name: str, layer_type: str, older_key: str, default: float) -> float:
    given = (config.get("rope_parameters") or {}).get(layer_type) or {}
    require(given, name, {"rope_type": "default"})
    return float(given.get("rope_theta") or config.get(older_key) or default)


def architecture(config: Mapping[str, Any], name: str) -> Architecture:
    biases = dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias", "classifier_bias"), False)
    require(config, name, {"rope_scaling": None} | biases)
    return Architecture(
        vocabulary=config["vocab_size"],
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        mlp_width=config["intermediate_size"],
        positions=config["max_position_embeddings"],
        first_position=0,
        token_types=0,
        norm_epsilon=config.get("norm_eps", 1e-5),
        has_answer_layer=has_answer_layer(config),
        family="modernbert",
        reach=config["local_attention"] // 2,
        global_every=_global_every(config, name),
        rotary_global=_rotary_base(config, name, "full_attention", "global_rope_theta", 160_000),
        rotary_local=_rotary_base(config, name, "sliding_attention", "local_rope_theta", 10_000),
        answer_transform=True,
        activation=activation(config, name, "hidden_activation"),
        answer_activation=activation(config, name, "classifier_activation"),
    )


def _rotated(x: jax.Array, positions: jax.Array, base: float) -> jax.Array:
    size = x.shape[-1]
    # Rounded to fp32 at the steps where transformers rounds, since thousands of positions multiply any difference.
    speeds = 1 / (base ** (np.arange(0, size, 2, dtype=np.float32) / size).astype(np.float64)).astype(np.float32)
    angles = positions[..., None, None] * jnp.asarray(speeds)
    first, second = jnp.split(x.astype(jnp.float32), 2, -1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1).astype(x.dtype)


class Layer(nnx.Module):
    def __init__(self, spec: ModelSpec, rank: int, rngs: nnx.Rngs) -> None:
        shape = spec.architecture
        linear = functools.partial(Dense, dtype=spec.dtype, rank=rank, rngs=rngs, bias=False)
        self.spec = spec
        self.attention_norm = LayerNorm(spec, rngs, bias=False)
        self.query, self.key, self.value, self.attention_out = (linear(shape.width, shape.width) for _ in range(4))
        self.mlp_norm = LayerNorm(spec, rngs, bias=False)
        self.mlp_in, self.mlp_gate = (linear(shape.width, shape.mlp_width) for _ in range(2))
        self.mlp_out = linear(shape.mlp_width, shape.width)

    def _attend(self, is_global: bool, rows: Rows, key: Key, q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
        shape, rate = self.spec.architecture, self.spec.dropout.attention
        q, k = (_rotated(x, rows.positions, shape.rotary_global if is_global else shape.rotary_local) for x in (q, k))
        if is_global:
            return long_attention.whole(self.spec.attention, q, k, v, rows.segments, rate, key)
        return long_attention.local(shape.reach, q, k, v, rows.segments, rate, key)

    def __call__(self, x: jax.Array, context: tuple[Rows, Any], key: Key) -> jax.Array:
        (rows, number), shape, keys = context, self.spec.architecture, split_key(key, 3)
        normed = jnp.where(number == 0, x, self.attention_norm(x))  # The embeddings have just been normalised.
        by_head = (*x.shape[:2], shape.heads, -1)
        qkv = [by_row(f(normed), MODEL_AXIS).reshape(by_head) for f in (self.query, self.key, self.value)]
        # Without the checkpoints, each layer would save room for the values of both branches.
        branches = (jax.checkpoint(functools.partial(self._attend, each, rows, keys[0])) for each in (True, False))
        attended = jax.lax.cond(number % shape.global_every == 0, *branches, *qkv)
        x += dropout(by_row(self.attention_out(attended.reshape(x.shape))), self.spec.dropout.attention, keys[1])
        normed = self.mlp_norm(x)
        inner = ACTIVATIONS[shape.activation](by_row(self.mlp_in(normed), MODEL_AXIS))
        inner *= by_row(self.mlp_gate(normed), MODEL_AXIS)
        return x + by_row(self.mlp_out(dropout(inner, self.spec.dropout.hidden, keys[2])))


class Encoder(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        shape = spec.architecture
        self.spec = spec
        self.words = nnx.Embed(shape.vocabulary, shape.width, embedding_init=BERT_INIT, rngs=rngs)
        self.norm = LayerNorm(spec, rngs, bias=False)
        self.frozen, self.layers = stack.build(Layer, spec, rngs)
        self.final_norm = LayerNorm(spec, rngs, bias=False)

    def embed(self, rows: Rows) -> jax.Array:
        return self.norm(by_row(self.words(rows.ids)))

    def __call__(self, x: jax.Array, rows: Rows, key: Key, remat: bool) -> stack.Hidden:
        hidden = stack.run(self.spec, self.frozen, self.layers, x, lambda number: (rows, number), key, remat)
        return stack.Hidden(*map(self.final_norm, hidden))
