"""Everything that decides a model's weights and answers, as frozen values.

The defaults, and what each setting means, are in the base config.
"""

import dataclasses

_SPECIAL_TOKENS = 4
_LEAST_QUESTION = 64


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


@dataclasses.dataclass(frozen=True)
class Windowing:
    length: int
    overlap: int
    step: int
    max_question: int
    truncate: bool
    joined: bool = False
    most: int = 4
    upper_length: int = 0

    @property
    def row_length(self) -> int:
        """The longest input of the layers that see question and passage together."""
        return self.upper_length or self.length

    @property
    def question_limit(self) -> int:
        """`max_question`, or else all that leaves half of a window to the passage, and lets the windows advance."""
        for_passage = max(self.length // 2, self.step or self.overlap + self.length // 8)
        return self.max_question or max(self.length - _SPECIAL_TOKENS - for_passage, _LEAST_QUESTION)


@dataclasses.dataclass(frozen=True)
class Decoding:
    max_answer: int
    central_start: bool
    whole_words: bool
    window_length: int = 0


@dataclasses.dataclass(frozen=True)
class Dropout:
    hidden: float = 0.0
    attention: float = 0.0
    head: float = 0.0


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """With the weights and a tokenizer, all that it takes to answer a question."""

    reader: str
    architecture: Architecture
    windowing: Windowing
    decoding: Decoding
    dtype: str = "float32"
    dropout: Dropout = Dropout()
    tag_prior: float = 0.0
    attention: str = "plain"
    head_loss: str = "marginal"
    frozen_layers: int = 0
    adapter_rank: int = 0
    shared_layers: int = 0
    bridge: bool = False

    @property
    def answer_windowing(self) -> Windowing:
        """How a passage is cut when it is answered, and not trained on."""
        length = self.windowing.length
        return dataclasses.replace(self.windowing, length=min(self.decoding.window_length or length, length))


@dataclasses.dataclass(frozen=True)
class Optimizer:
    name: str
    schedule: str
    warmup: float
    weight_decay: float
    clip: float
    new_layer_factor: float


@dataclasses.dataclass(frozen=True)
class Stage:
    """One training from given weights, with a fresh optimiser."""

    datasets: tuple[str, ...]
    learning_rate: float
    batch_size: int
    batch_unit: str
    epochs: int
    max_steps: int
    optimizer: Optimizer
    seed: int
    dev: str
