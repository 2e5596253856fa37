"""What earlier releases meant by a config, so that a new setting or a new default never strands a stored run."""

import copy
import dataclasses
import functools
from collections.abc import Container, Mapping
from typing import Any

from corefqa_jax.core.recipe import ModelSpec

ADDED: dict[str, Any] = {
    "variant": "",
    "architecture.family": "bert",
    **dict.fromkeys(("architecture.reach", "architecture.global_every"), 0),
    **dict.fromkeys(("architecture.rotary_global", "architecture.rotary_local"), 0.0),
    **dict.fromkeys(("architecture.buckets", "architecture.farthest"), 0),
    "architecture.answer_transform": False,
    **dict.fromkeys(("architecture.activation", "architecture.answer_activation"), "gelu"),
    "windows.joined": False,
    "windows.most": 4,
    "head_loss": "marginal",
    "frozen_layers": 0,
    "adapter_rank": 0,
    "data.watch": "",
    "data.weights": "",
    "data.question_weights": "",
    "data.shortcut_weight": 0.3,
    "watch_every": 100,
    "watch_questions": 200,
    "decoding.window_length": 0,
    "shared_layers": 0,
    "windows.upper_length": 0,
    "shared_memory_gb": 8.0,
    "encoder_revision": "",
    "deterministic": False,
    "bridge": False,
    "teacher": "",
}
"""Each key that some release lacked, with the value that does what that release did. A value here never changes."""

DEFAULTS_EDITION = 4
"""A run records this. Raise it when a default moves after a release, and add the old edition to `MOVED`."""

_SHORT_QUESTIONS = {size: {"windows.max_question": 64} for size in ("large", "base", "medium", "small")}

MOVED: dict[int, dict[str, dict[str, Any]]] = {
    1: {
        **_SHORT_QUESTIONS,
        "tase": {"windows.joined": False},
        "span": {"windows.joined": False},
        "tiny": {"head_loss": "marginal"},
        "small": {
            **_SHORT_QUESTIONS["small"],
            "decoding.window_length": 0,
            "learning_rate": 5e-5,
            "batch_size": 12,
            "dtype": "float32",
            "head_loss": "marginal",
            "frozen_layers": 0,
            "adapter_rank": 0,
        },
    },
    2: {**_SHORT_QUESTIONS, "shared": {"bridge": False}},
    3: _SHORT_QUESTIONS,
}
"""By edition and by a word of the variant: what each default was then, where it is another now."""


def _key(path: tuple[str, ...]) -> str:
    """The config's name for a value, in a config, a model's description or a stage."""
    return ".".join("windows" if part == "windowing" else part for part in path)


def with_added(stored: Mapping[str, Any], wanted: Container[str]) -> dict[str, Any]:
    """A copy of a stored config that has each `wanted` key of `ADDED`."""
    whole = copy.deepcopy(dict(stored))
    for key, value in ADDED.items():
        if key in wanted:
            *sections, name = key.split(".")
            functools.reduce(lambda part, section: part.setdefault(section, {}), sections, whole).setdefault(
                name, value
            )
    return whole


def without_added(values: Mapping[str, Any], path: tuple[str, ...] = ()) -> dict[str, Any]:
    """Less each key that stands at its released behaviour, so that it equals what an earlier release wrote."""
    return {
        name: without_added(value, (*path, name)) if isinstance(value, dict) else value
        for name, value in values.items()
        if (_key((*path, name)), value) not in ADDED.items()
    }


def spec_to_json(spec: ModelSpec) -> dict[str, Any]:
    return without_added(dataclasses.asdict(spec))


def spec_from_json(stored: Mapping[str, Any]) -> ModelSpec:
    def build(kind: Any, values: Mapping[str, Any], path: tuple[str, ...]) -> Any:
        given = dict(values)
        for field in dataclasses.fields(kind):
            place = (*path, field.name)
            if dataclasses.is_dataclass(field.type):
                given[field.name] = build(field.type, values.get(field.name, {}), place)
            elif _key(place) in ADDED:
                given.setdefault(field.name, ADDED[_key(place)])
        return kind(**given)

    return build(ModelSpec, stored, ())
