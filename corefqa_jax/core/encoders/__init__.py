"""The encoders. Each family is one module of this package that follows `Family`, and is listed in `FAMILIES`."""

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, cast

import jax
from flax import nnx

from corefqa_jax.core.batching.rows import Rows
from corefqa_jax.core.encoders.layers import ACTIVATIONS, Key
from corefqa_jax.core.encoders.stack import Hidden
from corefqa_jax.core.recipe import Architecture, ModelSpec
from data_prep.errors import InputError

FAMILIES = ("bert", "distilbert", "modernbert", "deberta")


class ModelType(NamedTuple):
    """What transformers calls the things of one `model_type`.

    Attributes:
        class_stem: Its classes' names start so, as in RobertaModel.
        weight_prefix: The encoder's weights start so in a checkpoint that also has a head.
        input_names: The arrays that its tokenizer makes.
    """

    class_stem: str
    weight_prefix: str
    input_names: tuple[str, ...]


class Theirs(NamedTuple):
    """Where a checkpoint keeps one of our modules.

    Attributes:
        name: That of a module of each layer has {} for the layer's number.
        part, parts: Ours is that one of so many equal shares of its outputs.
        first_layer: The layers below this lack the module, and do not use ours.
    """

    name: str
    part: int = 0
    parts: int = 1
    first_layer: int = 0


class Encoder(Protocol):
    def embed(self, rows: Rows) -> jax.Array:
        """[R, T, D]: the input of the first layer."""

    def __call__(self, x: jax.Array, rows: Rows, key: Key, remat: bool) -> Hidden:
        """Runs the layers."""


class Family(Protocol):
    MODEL_TYPES: Mapping[str, ModelType]
    """By the `model_type` of a Hugging Face config."""

    MODULES: Mapping[str, Theirs]
    """For each module of `Encoder`."""

    ANSWER_MODULES: Mapping[str, Theirs]
    """For each module of the span head, in an extractive-QA checkpoint."""

    NO_FUSED_ATTENTION: str
    """The reason, if it must have plain attention."""

    SPECIAL_TOKENS: Mapping[str, tuple[str, ...]]
    """The ways in which its tokenizers spell each special token, by transformers' name for the role."""

    def architecture(self, config: Mapping[str, Any], name: str) -> Architecture:
        """The shape that a Hugging Face config describes. It refuses, by `name`, what `Encoder` does not compute."""

    def Encoder(self, spec: ModelSpec, rngs: nnx.Rngs) -> Encoder:
        """An NNX module, whose layers are two stacks.

        `frozen` has the lowest `spec.frozen_layers`. `layers` has the others, whose `Dense` modules have adapters.
        """


def require(config: Mapping[str, Any], name: str, supported: Mapping[str, Any]) -> None:
    """Refuses a config that gives one of those keys another value."""
    for key, value in supported.items():
        if config.get(key, value) != value:
            raise InputError(f"{name} has {key}={config[key]!r}, and only {value!r} is supported.")


def activation(config: Mapping[str, Any], name: str, key: str) -> str:
    if (given := str(config.get(key, "gelu"))) not in ACTIVATIONS:
        raise InputError(f"{name} has {key}={given!r}, and only {', '.join(ACTIVATIONS)} are supported.")
    return given


def has_answer_layer(config: Mapping[str, Any]) -> bool:
    return any(each.endswith("ForQuestionAnswering") for each in config.get("architectures") or ())


def get(family: str) -> Family:
    return cast(Family, importlib.import_module(f"{__name__}.{family}"))


def architecture(config: Mapping[str, Any], name: str) -> Architecture:
    """The shape that a Hugging Face config describes, by whichever family has its `model_type`."""
    families = {model_type: family for family in map(get, FAMILIES) for model_type in family.MODEL_TYPES}
    model_type = config.get("model_type")
    if not isinstance(model_type, str) or model_type not in families:
        raise InputError(f"{name} is a {model_type!r} model. The encoders supported are {', '.join(families)}.")
    try:
        return families[model_type].architecture(config, name)
    except KeyError as error:
        raise InputError(f"{name}: config.json lacks {error}. Save the model again with transformers.") from error
