"""DistilBERT (Sanh et al. 2019): BERT without token types, under other names."""

from collections.abc import Mapping
from typing import Any

from corefqa_jax.core.encoders import ModelType, Theirs, bert, has_answer_layer, require
from corefqa_jax.core.recipe import Architecture

MODEL_TYPES = {"distilbert": ModelType("DistilBert", "distilbert.", ("input_ids", "attention_mask"))}
MODULES = {
    **{name: bert.MODULES[name] for name in ("words", "positions", "norm")},
    "layers.query": Theirs("transformer.layer.{}.attention.q_lin"),
    "layers.key": Theirs("transformer.layer.{}.attention.k_lin"),
    "layers.value": Theirs("transformer.layer.{}.attention.v_lin"),
    "layers.attention_out": Theirs("transformer.layer.{}.attention.out_lin"),
    "layers.attention_norm": Theirs("transformer.layer.{}.sa_layer_norm"),
    "layers.mlp_in": Theirs("transformer.layer.{}.ffn.lin1"),
    "layers.mlp_out": Theirs("transformer.layer.{}.ffn.lin2"),
    "layers.mlp_norm": Theirs("transformer.layer.{}.output_layer_norm"),
}
ANSWER_MODULES, SPECIAL_TOKENS, NO_FUSED_ATTENTION = bert.ANSWER_MODULES, bert.SPECIAL_TOKENS, bert.NO_FUSED_ATTENTION
Encoder = bert.Encoder


def architecture(config: Mapping[str, Any], name: str) -> Architecture:
    require(config, name, {"activation": "gelu"})
    return Architecture(
        vocabulary=config["vocab_size"],
        width=config["dim"],
        layers=config["n_layers"],
        heads=config["n_heads"],
        mlp_width=config["hidden_dim"],
        positions=config["max_position_embeddings"],
        first_position=0,
        token_types=0,
        norm_epsilon=1e-12,
        has_answer_layer=has_answer_layer(config),
        family="distilbert",
    )
