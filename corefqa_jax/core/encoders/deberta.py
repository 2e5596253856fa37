"""DeBERTa-v3 (He et al. 2021): BERT's layers, whose attention also weighs each token against its distance to others."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from corefqa_jax.core.batching.rows import Rows
from corefqa_jax.core.encoders import ModelType, Theirs, attention, bert, has_answer_layer, require, stack
from corefqa_jax.core.encoders.layers import BERT_INIT, Key, LayerNorm, by_row, dropout, split_key
from corefqa_jax.core.recipe import Architecture, ModelSpec
from data_prep.errors import InputError

MODEL_TYPES = {"deberta-v2": ModelType("DebertaV2", "deberta.", ("input_ids", "attention_mask"))}
"""Version 3 was trained otherwise, and kept the name."""
MODULES = {
    **bert.MODULES,
    **{f"layers.{x}": Theirs(f"encoder.layer.{{}}.attention.self.{x}_proj") for x in ("query", "key", "value")},
    "distances": Theirs("encoder.rel_embeddings"),
    "distance_norm": Theirs("encoder.LayerNorm"),
}
ANSWER_MODULES, SPECIAL_TOKENS = bert.ANSWER_MODULES, bert.SPECIAL_TOKENS
NO_FUSED_ATTENTION = "no fused kernel has its relative positions"

_LONGEST = 4096
"""It has no table of positions to overrun, but its attention holds the square of the length in memory."""
_IF_ABSENT: dict[str, Any] = {
    "relative_attention": False,
    "share_att_key": False,
    "position_biased_input": True,
    "norm_rel_ebd": "none",
    "position_buckets": -1,
}


def architecture(config: Mapping[str, Any], name: str) -> Architecture:
    config, width, heads = _IF_ABSENT | dict(config), config["hidden_size"], config["num_attention_heads"]
    terms = config.get("pos_att_type") or ""
    version_3 = {
        **{"relative_attention": True, "share_att_key": True, "position_biased_input": False, "type_vocab_size": 0},
        **{"norm_rel_ebd": "layer_norm", "hidden_act": "gelu", "conv_kernel_size": 0, "pos_att_type": "c2p|p2c"},
        **{"embedding_size": width, "attention_head_size": width // heads},
    }
    spelt = "|".join(sorted(terms.split("|") if isinstance(terms, str) else terms))
    require(config | {"pos_att_type": spelt}, name, version_3)
    if config["position_buckets"] < 1:
        raise InputError(f"{name} has no position_buckets, and of DeBERTa only version 3 is supported.")
    farthest = config.get("max_relative_positions", -1)
    return Architecture(
        vocabulary=config["vocab_size"],
        width=width,
        layers=config["num_hidden_layers"],
        heads=heads,
        mlp_width=config["intermediate_size"],
        positions=_LONGEST,
        first_position=0,
        token_types=0,
        norm_epsilon=config.get("layer_norm_eps", 1e-7),
        has_answer_layer=has_answer_layer(config),
        family="deberta",
        buckets=config["position_buckets"],
        farthest=farthest if farthest > 0 else config["max_position_embeddings"],
    )


def bucket_of(distances: np.ndarray, shape: Architecture) -> np.ndarray:
    """Half of the buckets hold one distance each. The others grow with the distance."""
    exact, size = shape.buckets // 2, np.abs(distances)
    growing = np.ceil(np.log(np.maximum(size, 1) / exact) / np.log((shape.farthest - 1) / exact) * (exact - 1)) + exact
    signed = np.sign(distances) * np.where(size <= exact, size, growing).astype(int)
    return np.clip(signed + shape.buckets, 0, 2 * shape.buckets - 1)


def _by_pair(by_offset: jax.Array) -> jax.Array:
    """[..., T, 2T] -> [..., T, T], whose [i, j] was at [i, j - i + T - 1]. A TPU is slow to gather, so it reshapes."""
    *others, length, _ = by_offset.shape
    return by_offset.reshape(*others, -1)[..., length - 1 : -1].reshape(*others, length, -1)[..., :length]


class Layer(bert.Layer):
    def attend(self, q: jax.Array, k: jax.Array, v: jax.Array, context: Any, key: Key) -> jax.Array:
        (segments, distances), (_, length, heads, size) = context, q.shape
        rates, keys = self.spec.dropout, split_key(key, 2)
        distances, offsets = dropout(distances, rates.hidden, keys[0]), np.arange(1 - length, length + 1)

        def against(x: jax.Array, projection: nnx.Linear, towards: np.ndarray) -> jax.Array:
            # In fp32, since the gradient sums many offsets into each far bucket.
            by_bucket = projection(distances).astype(jnp.float32)
            projected = by_bucket[bucket_of(towards, self.spec.architecture)].astype(x.dtype)
            return _by_pair(x @ projected.reshape(-1, heads, size).transpose(1, 2, 0)).astype(jnp.float32)

        q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
        scores = q @ k.mT + against(q, self.key, -offsets) + against(k, self.query, offsets).mT
        allowed = attention.same_window(segments)
        return attention.weighted(scores * (3 * size) ** -0.5, allowed, v, rates.attention, keys[1]).swapaxes(1, 2)


class Encoder(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        shape = spec.architecture
        embed = functools.partial(nnx.Embed, features=shape.width, embedding_init=BERT_INIT, rngs=rngs)
        self.spec = spec
        self.words, self.norm = embed(shape.vocabulary), LayerNorm(spec, rngs)
        self.distances, self.distance_norm = embed(2 * shape.buckets), LayerNorm(spec, rngs)
        self.frozen, self.layers = stack.build(Layer, spec, rngs)

    def embed(self, rows: Rows) -> jax.Array:
        return self.norm(by_row(self.words(rows.ids)))

    def __call__(self, x: jax.Array, rows: Rows, key: Key, remat: bool) -> stack.Hidden:
        context = rows.segments, self.distance_norm(self.distances.embedding[...])
        return stack.run(self.spec, self.frozen, self.layers, x, lambda _: context, key, remat)
