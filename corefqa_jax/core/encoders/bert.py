"""The family of RoBERTa, XLM-R and BERT: absolute positions, and LayerNorm after each residual sum."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
from flax import nnx

from corefqa_jax.core.batching.rows import Rows
from corefqa_jax.core.encoders import ModelType, Theirs, activation, has_answer_layer, require, stack
from corefqa_jax.core.encoders.attention import attend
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

MODEL_TYPES = {
    "roberta": ModelType("Roberta", "roberta.", ("input_ids", "attention_mask")),
    "xlm-roberta": ModelType("XLMRoberta", "roberta.", ("input_ids", "attention_mask")),
    "bert": ModelType("Bert", "bert.", ("input_ids", "token_type_ids", "attention_mask")),
}
MODULES = {
    "words": Theirs("embeddings.word_embeddings"),
    "positions": Theirs("embeddings.position_embeddings"),
    "types": Theirs("embeddings.token_type_embeddings"),
    "norm": Theirs("embeddings.LayerNorm"),
    "layers.query": Theirs("encoder.layer.{}.attention.self.query"),
    "layers.key": Theirs("encoder.layer.{}.attention.self.key"),
    "layers.value": Theirs("encoder.layer.{}.attention.self.value"),
    "layers.attention_out": Theirs("encoder.layer.{}.attention.output.dense"),
    "layers.attention_norm": Theirs("encoder.layer.{}.attention.output.LayerNorm"),
    "layers.mlp_in": Theirs("encoder.layer.{}.intermediate.dense"),
    "layers.mlp_out": Theirs("encoder.layer.{}.output.dense"),
    "layers.mlp_norm": Theirs("encoder.layer.{}.output.LayerNorm"),
}
ANSWER_MODULES = {"start": Theirs("qa_outputs", 0, 2), "end": Theirs("qa_outputs", 1, 2)}
NO_FUSED_ATTENTION = ""
SPECIAL_TOKENS = {
    "cls_token": ("<s>", "[CLS]"),
    "sep_token": ("</s>", "[SEP]"),
    "pad_token": ("<pad>", "[PAD]"),
    "unk_token": ("<unk>", "[UNK]"),
    "mask_token": ("<mask>", "[MASK]"),
}


def architecture(config: Mapping[str, Any], name: str) -> Architecture:
    require(config, name, {"position_embedding_type": "absolute", "is_decoder": False})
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
        has_answer_layer=has_answer_layer(config),
        family="bert",
        activation=activation(config, name, "hidden_act"),
    )


class Layer(nnx.Module):
    """The residual stream stays in fp32; only the matrix products run in `spec.dtype`."""

    def __init__(self, spec: ModelSpec, rank: int, rngs: nnx.Rngs) -> None:
        shape = spec.architecture
        width, mlp_width = shape.width, shape.mlp_width
        linear = functools.partial(Dense, dtype=spec.dtype, rank=rank, rngs=rngs)
        self.spec = spec
        self.query = linear(width, width)
        self.key = linear(width, width)
        self.value = linear(width, width)
        self.attention_out = linear(width, width)
        self.attention_norm = LayerNorm(spec, rngs)
        self.mlp_in = linear(width, mlp_width)
        self.mlp_out = linear(mlp_width, width)
        self.mlp_norm = LayerNorm(spec, rngs)

    def attend(self, q: jax.Array, k: jax.Array, v: jax.Array, segments: Any, key: Key) -> jax.Array:
        return attend(self.spec.attention, q, k, v, segments, self.spec.dropout.attention, key)

    def __call__(self, x: jax.Array, context: Any, key: Key) -> jax.Array:
        rates, keys = self.spec.dropout, split_key(key, 3)
        by_head = (*x.shape[:2], self.spec.architecture.heads, -1)
        q, k, v = (by_row(f(x), MODEL_AXIS).reshape(by_head) for f in (self.query, self.key, self.value))
        attended = self.attend(q, k, v, context, keys[0]).reshape(x.shape)
        x = self.attention_norm(x + dropout(by_row(self.attention_out(attended)), rates.hidden, keys[1]))
        inner = ACTIVATIONS[self.spec.architecture.activation](by_row(self.mlp_in(x), MODEL_AXIS))
        return self.mlp_norm(x + dropout(by_row(self.mlp_out(inner)), rates.hidden, keys[2]))


class Encoder(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        shape = spec.architecture
        embed = functools.partial(nnx.Embed, features=shape.width, embedding_init=BERT_INIT, rngs=rngs)
        self.spec = spec
        self.words = embed(shape.vocabulary)
        self.positions = embed(shape.positions)
        self.types = embed(shape.token_types) if shape.token_types else None
        self.norm = LayerNorm(spec, rngs)
        self.frozen, self.layers = stack.build(Layer, spec, rngs)

    def embed(self, rows: Rows) -> jax.Array:
        x = self.words(rows.ids) + self.types(rows.types) if self.types else self.words(rows.ids)
        return self.norm(by_row(x + self.positions(rows.positions + self.spec.architecture.first_position)))

    def __call__(self, x: jax.Array, rows: Rows, key: Key, remat: bool) -> stack.Hidden:
        return stack.run(self.spec, self.frozen, self.layers, x, lambda _: rows.segments, key, remat)
