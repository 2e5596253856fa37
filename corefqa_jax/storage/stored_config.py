"""A config as a run folder holds it, and how two of them differ. Nothing here imports JAX."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict, FieldReference

from corefqa_jax import schema
from corefqa_jax.configs import base
from data_prep.errors import InputError

Settings = dict[str, Any]
"""A resolved config: plain JSON, in which every stage states all of its own values."""

_USUAL_DEV = {"quoref_train": "quoref_dev", "conll_bart_published": "conll_bart_dev_published"}
_PER_STAGE = tuple(field.name for field in dataclasses.fields(schema.Pace))
_MAY_CHANGE = tuple(key for key, field in schema.declared() if field.metadata["may_change"])
_TRAINING_SETS = ("train", "dec", "bart", "squad")
_BY_WINDOW = ("windows.step", "decoding.central_start", "batch_unit")


def flattened(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every setting under the name that overrides it."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from flattened(each, f"{prefix}.{key}" if prefix else key)
    elif prefix == "stages":
        for index, each in enumerate(value):
            yield from flattened(each, f"stages[{index}]")
    else:
        yield prefix, value


def replaced(value: Any, changes: Mapping[str, Any], prefix: str = "") -> Any:
    """A copy with other values for the settings that `changes` names."""
    if isinstance(value, dict):
        return {key: replaced(each, changes, f"{prefix}.{key}" if prefix else key) for key, each in value.items()}
    if prefix == "stages":
        return [replaced(each, changes, f"stages[{index}]") for index, each in enumerate(value)]
    return changes.get(prefix, value)


def names(*lists: str | FieldReference) -> list[str]:
    """The set names in lists joined by commas."""
    texts = (each.get() if isinstance(each, FieldReference) else each for each in lists)
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _resolve_stage(index: int, stage: ConfigDict, config: ConfigDict) -> Settings:
    if not isinstance(stage, ConfigDict):
        raise InputError(f"config.stages[{index}] must be made by corefqa_jax.configs.base.stage.")
    if not all(isinstance(each, str | FieldReference) for each in stage.datasets):
        raise InputError(f"config.stages[{index}].datasets must hold names of sets, not {stage.datasets!r}.")
    datasets = names(*stage.datasets)
    if not datasets:
        raise InputError(f"config.stages[{index}] names no set to train on. Set --config.data.train=NAME.")
    return {"datasets": datasets, **{key: config[key] if stage[key] is None else stage[key] for key in _PER_STAGE}}


def _usual_dev(train: str, datasets: list[str]) -> str:
    """The dev set of a stage's main set, which is `data.train` in a mix. A user's own set has none."""
    return _USUAL_DEV.get(datasets[0] if len(datasets) == 1 else train if train in datasets else "", "")


def by_window_settings(settings: Settings) -> list[str]:
    """Those that are set, and have a meaning only where each window is read by itself."""
    values = dict(flattened(settings))
    return [key for key in _BY_WINDOW if values[key] and values[key] != "questions"]


def spelled_out(config: ConfigDict) -> Settings:
    """The config with each value that follows from others filled in."""
    settings = config.to_dict()
    stages = [_resolve_stage(index, stage, config) for index, stage in enumerate(config.stages)]
    if not stages:
        raise InputError("config.stages is empty. A run needs at least one stage.")
    if config.data.dev is None:
        settings["data"]["dev"] = _usual_dev(config.data.train, stages[-1]["datasets"])
    settings["stages"] = [stage | {"dev": settings["data"]["dev"] if stage is stages[-1] else ""} for stage in stages]
    if settings["windows"]["joined"] is None:
        settings["windows"]["joined"] = not by_window_settings(settings)
    return settings


def experiment(settings: Settings) -> dict[str, Any]:
    """The settings that can change a run's answers, by the name that overrides each."""
    stated_by_stages = (*_PER_STAGE, "data.dev", *(f"data.{key}" for key in _TRAINING_SETS))
    return {key: value for key, value in flattened(settings) if key not in _MAY_CHANGE + stated_by_stages}


def _implied(settings: Settings) -> dict[str, Any]:
    """The values that follow from other settings, for those that have none of their own."""
    stages = settings["stages"]
    return {
        "data.dev": _usual_dev(settings["data"]["train"], stages[-1]["datasets"]),
        "windows.joined": not by_window_settings(settings),
        **{f"stages[{index}].{key}": settings[key] for index in range(len(stages)) for key in _PER_STAGE},
    }


def set_in_code(asked: Settings) -> list[str]:
    """The settings that a config file or a program has changed from the variant's defaults."""
    usual = dict(flattened(base.get_config(asked["variant"]).to_dict() | {"stages": []}))
    usual |= {key: value for key, value in _implied(asked).items() if usual.get(key) is None}
    return [key for key, value in flattened(asked) if usual.get(key, value) != value and key not in asked["overridden"]]


def set_by_user(asked: Settings, set_then: Sequence[str] = ()) -> set[str]:
    """With the values that the stages take from those."""
    named = {*asked["overridden"], *set_in_code(asked), *set_then}
    inherited = named | {"dev"} if "data.dev" in named else named
    return {key for key, _ in flattened(asked) if key in named or key.partition("].")[2] in inherited}


def resumed(stored: Settings, asked: Settings, set_then: list[str]) -> Settings:
    """The stored settings, with what the user has set. So a default that has moved since strands no run.

    What code had `set_then` is taken from `asked` too, since code that now leaves it at its default means that.
    """
    is_other_recipe = stored["setup"] != asked["setup"] or stored["variant"] not in ("", asked["variant"])
    if is_other_recipe or len(stored["stages"]) != len(asked["stages"]):
        return asked
    # How a run is executed suits today's machine, but the sets that it names stay unless others are named.
    execution = (key for key in _MAY_CHANGE if not key.startswith("data.") and key != "checkpoint_keep_every")
    taken = {"reader", *execution, *set_by_user(asked, set_then)}
    changes = {key: value for key, value in flattened(asked) if key in taken}
    # The stages are the setup's own, but a set that is left at its default stands for the one that the run began with.
    began_with = {asked["data"][key]: stored["data"][key] for key in _TRAINING_SETS if f"data.{key}" not in taken}
    for index, stage in enumerate(asked["stages"]):
        changes[f"stages[{index}].datasets"] = names(*(began_with.get(name, name) for name in stage["datasets"]))
    return replaced(stored, changes)


def differences(old: Settings, new: Settings) -> list[str]:
    """The changes that forbid resuming. Decoding bears on the weights only where a dev set chooses them."""
    before, after = experiment(old), experiment(new)
    if old.get("checkpoint_keep_every"):  # Under another rule, what was kept for good would be deleted.
        before["checkpoint_keep_every"] = old["checkpoint_keep_every"]
        after["checkpoint_keep_every"] = new["checkpoint_keep_every"]
    if before["init"] and after["init"]:  # Whether the names mean one model is for the caller to see.
        after["init"] = before["init"]
    keys = [key for key in before | after if new["data"]["dev"] or not key.startswith("decoding.")]
    return [
        f"{key} was {before.get(key)!r}, now {after.get(key)!r}" for key in keys if before.get(key) != after.get(key)
    ]
