"""The default config and its variants. A setup calls `get_config`, then sets its `stages`.

The variant is a list joined by commas: a reader (tase, span) or `resolver`, a size (large, base, medium, small, tiny),
`fast`, which gives up attention dropout for a fused kernel, and `published` for the precision, the faults and the data
that the paper's numbers depend on.
`corefqa_jax/schema.py` declares each setting.
"""

import dataclasses
import typing
from typing import Any

from ml_collections import ConfigDict, FieldReference
from ml_collections.config_dict import placeholder

from corefqa_jax import schema
from corefqa_jax.configs import removed
from data_prep.errors import InputError

READERS = ("tase", "span", "resolver")
ENCODERS = {
    "large": "FacebookAI/roberta-large",
    "base": "FacebookAI/roberta-base",
    "medium": "deepset/roberta-base-squad2",
    "small": "deepset/tinyroberta-squad2",
    "tiny": "tiny",
}
READY_REVISION = "adc3b06f79f797d1c575d5479d6f5efe54a9e3b4"
"""Of `medium`'s encoder, under both parts of the ready model, so that one download serves them."""
READY_LARGE_REVISION = "722cf37b1afa9454edce342e7895e588b6ff1d59"
_OPTIONS = ("fast", "published")
VARIANT_WORDS = (*READERS, *ENCODERS, *_OPTIONS)


class _Section(ConfigDict):
    def __setitem__(self, key: str, value: Any) -> None:
        removed.refuse(key)
        super().__setitem__(key, value)


def _defaults(section: type) -> ConfigDict:
    config, types = _Section(), typing.get_type_hints(section)
    for field in dataclasses.fields(section):
        choices = typing.get_args(types[field.name])
        if dataclasses.is_dataclass(field.default):
            config[field.name] = _defaults(type(field.default))
        elif type(None) in choices:  # A flag needs to know the type of a setting that stands at None.
            config[field.name] = FieldReference(field.default, choices[0])
        else:
            config[field.name] = field.default
    return config


def stage(*datasets: str | FieldReference, **own: Any) -> ConfigDict:
    """One training on a mix of sets. `own` may set its learning_rate, batch_size, epochs and max_steps.

    Pass `config.data.get_ref("train")`, not `config.data.train`, for a set that follows later overrides.
    """
    config = ConfigDict()
    config.datasets = datasets
    for field in dataclasses.fields(schema.Pace):
        config[field.name] = placeholder(type(field.default))
    config.lock().update(own)
    return config


def _paper_span(config: ConfigDict) -> None:
    config.update(learning_rate=3e-5, batch_size=6, batch_unit="windows")
    config.data.dev = ""
    config.optimizer.update(name="adamw", schedule="linear", weight_decay=0.0)
    config.windows.step = 128
    config.decoding.update(max_answer=30, central_start=True)


def short_run(config: ConfigDict) -> None:
    config.update(epochs=1, batch_size=8, checkpoint_every=50)
    config.data.dev = ""
    config.optimizer.update(name="adamw", schedule="linear", warmup=0.1, weight_decay=0.0)
    config.dropout.attention = 0.0
    config.decoding.max_answer = 30
    # Under the marginal loss, the span head would win every question before the tag head had learnt anything.
    config.head_loss = "separate"
    config.tag_prior = 0.01  # From an even start, the first updates would only learn that most tokens are O.


def _small(config: ConfigDict) -> None:
    short_run(config)
    config.update(learning_rate=8e-5, frozen_layers=None, adapter_rank=16)
    config.optimizer.new_layer_factor = 10.0
    # Both checkpoints learnt QA on windows of some 384 tokens, and `small`'s misses most answers that stand later.
    config.decoding.window_length = 384


def _tiny(config: ConfigDict) -> None:
    short_run(config)
    config.update(learning_rate=1e-3, dtype="float32")
    config.windows.max_question = 128  # A token is one byte.


def _resolver(config: ConfigDict, size: str) -> None:
    """It learns through adapters at every size, since the public corpora are small."""
    short_run(config)
    config.update(learning_rate=6e-5, epochs=4, batch_size=2, frozen_layers=None, adapter_rank=32)
    config.data.update(train="", eval="")
    config.optimizer.update(warmup=0.05, new_layer_factor=10.0)
    config.windows.update(overlap=64, most=2)
    config.update(checkpoint_every=500, watch_every=500, watch_questions=10)
    if size == "medium":  # The top layers of a QA checkpoint keep little of a token but whether it is the answer.
        config.update(layers=10, frozen_layers=4)
    elif size == "tiny":
        config.update(learning_rate=3e-4, dtype="float32", frozen_layers=0, adapter_rank=0)


def _fast(config: ConfigDict) -> None:
    config.update(dtype="bfloat16", attention="fused")
    config.dropout.attention = 0.0


def _published(config: ConfigDict) -> None:
    config.dtype = "float32"
    config.data.update(dec="conll_dec_published", bart="conll_bart_published", truncate=config.reader != "span")
    config.decoding.whole_words = config.reader == "span"
    config.windows.joined = False
    config.windows.max_question = config.windows.max_question or 64
    config.decoding.window_length = 0


def _choose(words: list[str], options: tuple[str, ...], variant: str) -> str:
    chosen = [word for word in words if word in options]
    if len(chosen) > 1:
        raise InputError(f"The variant {variant!r} names both {chosen[0]} and {chosen[1]}. Keep one.")
    return chosen[0] if chosen else options[0]


def get_config(variant: str = "") -> ConfigDict:
    words = variant.replace(",", " ").split()
    for word in words:
        removed.refuse(word)
        if word not in VARIANT_WORDS:
            raise InputError(f"The variant {variant!r} holds {word!r}, which is not one of {', '.join(VARIANT_WORDS)}.")
    reader, size = _choose(words, READERS, variant), _choose(words, tuple(ENCODERS), variant)

    config = _defaults(schema.Config)
    with config.ignore_type():
        config.stages = [stage(config.data.get_ref("train"))]
    config.lock()
    config.variant = ",".join([reader, size, *(word for word in _OPTIONS if word in words)])
    config.update(reader=reader, encoder=ENCODERS[size], dtype="auto")
    if reader == "resolver":
        _resolver(config, size)
    elif size == "tiny":
        _tiny(config)
    elif size in ("small", "medium"):
        _small(config)
    elif reader == "span":
        _paper_span(config)
    if "published" in words:
        _published(config)
    if "fast" in words:
        _fast(config)
    return config
