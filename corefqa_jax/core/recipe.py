"""Everything that decides a model's weights and answers, as frozen values. `schema.py` has the settings."""

import dataclasses
from typing import Annotated

import pydantic

from corefqa_jax import schema
from corefqa_jax.schema import Decoding as Decoding
from corefqa_jax.schema import Dropout as Dropout
from corefqa_jax.schema import Optimizer as Optimizer
from corefqa_jax.schema import Windows as Windows

NO_DROPOUT = Dropout(hidden=0.0, attention=0.0, head=0.0)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """An encoder's shape, as its Hugging Face config gives it. The last fields are 0 in families that lack them.

    Attributes:
        reach: How far a local layer's attention goes on either side.
        global_every: The layers whose number is a multiple of this see the whole window, and the others are local.
        rotary_global, rotary_local: The bases of those layers' rotary positions.
        buckets: Of relative distance, on either side.
        farthest: The distance from which all share the last bucket.
        answer_transform: Whether its answer layer has a hidden layer before it.
        activation, answer_activation: Of its MLPs, and of that hidden layer.
    """

    vocabulary: int
    width: int
    layers: int
    heads: int
    mlp_width: int
    positions: int
    first_position: int
    token_types: int
    norm_epsilon: float
    has_answer_layer: bool
    family: str = "bert"
    reach: int = 0
    global_every: int = 0
    rotary_global: float = 0.0
    rotary_local: float = 0.0
    buckets: int = 0
    farthest: int = 0
    answer_transform: bool = False
    activation: str = "gelu"
    answer_activation: str = "gelu"

    @property
    def has_long_windows(self) -> bool:
        """Whether it has no table of positions, and so may be given windows far longer than most passages."""
        return bool(self.reach or self.buckets)

    @property
    def max_length(self) -> int:
        return self.positions - self.first_position


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelSpec(schema.Model):
    """With the weights and a tokenizer, all that it takes to run a model.

    Attributes:
        attention: The setting, until the devices have named their kernel for it.
        styles: The names of the corpora that a resolver has trained on, each of which has its own idea of a mention.
    """

    architecture: Architecture
    # Stored descriptions identify models, and those of the usual width have never had this key.
    head_width: Annotated[int, pydantic.Field(exclude_if=lambda width: not width)] = 0
    frozen_layers: int = 0
    truncate: bool = False
    attention: str = "plain"
    styles: tuple[str, ...] = ()

    @property
    def answer_windows(self) -> Windows:
        """How a passage is cut when it is answered, and not trained on."""
        length = self.windows.length
        return dataclasses.replace(self.windows, length=min(self.decoding.window_length or length, length))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stage(schema.Stage, schema.Learning):
    """One training from given weights, with a fresh optimiser."""
