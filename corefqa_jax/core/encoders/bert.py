"""The family of RoBERTa, XLM-R and BERT: absolute positions, and LayerNorm after each residual sum."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from corefqa_jax.core.batching.rows import Rows
from corefqa_jax.core.encoders import ModelType, stack
from corefqa_jax.core.encoders.attention import attend
from corefqa_jax.core.encoders.dense import Dense
from corefqa_jax.core.encoders.layers import BERT_INIT, MODEL_AXIS, Key, by_row, dropout, gelu, split_key
from corefqa_jax.core.recipe import Architecture, ModelSpec
from data_prep.errors import InputError

MODEL_TYPES = {
    "roberta": ModelType("Roberta", "roberta.", ("input_ids", "attention_mask")),
    "xlm-roberta": ModelType("XLMRoberta", "roberta.", ("input_ids", "attention_mask")),
    "bert": ModelType("Bert", "bert.", ("input_ids", "token_type_ids", "attention_mask")),
}
MODULE_NAMES = {
    "words": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "types": "embeddings.token_type_embeddings",
    "norm": "embeddings.LayerNorm",
    "layers.query": "encoder.layer.{}.attention.self.query",
    "layers.key": "encoder.layer.{}.attention.self.key",
    "layers.value": "encoder.layer.{}.attention.self.value",
    "layers.attention_out": "encoder.layer.{}.attention.output.dense",
    "layers.attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
    "layers.mlp_in": "encoder.layer.{}.intermediate.dense",
    "layers.mlp_out": "encoder.layer.{}.output.dense",
    "layers.mlp_norm": "encoder.layer.{}.output.LayerNorm",
}
SPECIAL_PIECES = {
    "cls_token": ("<s>", "[CLS]"),
    "sep_token": ("</s>", "[SEP]"),
    "pad_token": ("<pad>", "[PAD]"),
    "unk_token": ("<unk>", "[UNK]"),
    "mask_token": ("<mask>", "[MASK]"),
}


def architecture(config: Mapping[str, Any], name: str) -> Architecture:
    for key, supported in {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}.items():
        if config.get(key, supported) != supported:
            raise InputError(f"{name} has {key}={config[key]!r}, and only {supported!r} is supported.")
    return Architecture(
        vocabulary=config["vocab_size"],
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        mlp_width=config["intermediate_size"],
        positions=config["max_position_embeddings"],
        first_position=0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1,
        token_types=config["type_vocab_size"],
        norm_epsilon=config.get("layer_norm_eps", 1e-12),
        has_answer_layer=any(each.endswith("ForQuestionAnswering") for each in config.get("architectures") or ()),
        family="bert",
    )


def _norm(spec: ModelSpec, rngs: nnx.Rngs) -> nnx.LayerNorm:
    shape = spec.architecture
    # The fast variance cancels badly on the few very large activations that RoBERTa has.
    return nnx.LayerNorm(shape.width, epsilon=shape.norm_epsilon, use_fast_variance=False, dtype=jnp.float32, rngs=rngs)


class Layer(nnx.Module):
    """The residual stream stays in fp32; only the matrix products run in `spec.dtype`."""

    def __init__(self, spec: ModelSpec, rank: int, rngs: nnx.Rngs) -> None:
        width, mlp_width = spec.architecture.width, spec.architecture.mlp_width
        linear = functools.partial(Dense, dtype=spec.dtype, rank=rank, rngs=rngs)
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
        inner = gelu(by_row(self.mlp_in(x), MODEL_AXIS))
        return self.mlp_norm(x + dropout(by_row(self.mlp_out(inner)), rates.hidden, keys[2]))


class Encoder(nnx.Module):
    """What is `frozen` has no dropout, so that it costs a plain forward pass."""

    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        shape = spec.architecture
        embed = functools.partial(nnx.Embed, features=shape.width, embedding_init=BERT_INIT, rngs=rngs)
        self.spec = spec
        self.words = embed(shape.vocabulary)
        self.positions = embed(shape.positions)
        self.types = embed(shape.token_types)
        self.norm = _norm(spec, rngs)
        keys = jax.random.split(rngs.params(), shape.layers)
        unadapted, shared, frozen = functools.partial(Layer, spec, 0), spec.shared_layers, spec.frozen_layers
        self.shared = stack.build(unadapted, keys[:shared])
        self.frozen = stack.build(unadapted, keys[shared:frozen])
        self.layers = stack.build(functools.partial(Layer, spec, spec.adapter_rank), keys[frozen:])

    def __call__(self, rows: Rows, key: Key = None, remat: bool = False) -> stack.Hidden:
        """`remat` recomputes each layer in the backward pass."""
        shape, shared, frozen = self.spec.architecture, self.spec.shared_layers, self.spec.frozen_layers
        embedding_key, layers_key = split_key(key, 2)
        if shared:
            x = by_row(rows.states.astype(jnp.float32))
        else:
            x = self.words(rows.ids) + self.types(rows.types) + self.positions(rows.positions + shape.first_position)
            x = dropout(self.norm(by_row(x)), self.spec.dropout.hidden, None if frozen else embedding_key)
        x = stack.run(self.frozen, frozen - shared, x, rows.segments, None, remat=False).last
        return stack.run(self.layers, shape.layers - frozen, x, rows.segments, layers_key, remat)
