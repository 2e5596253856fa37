"""Loading a config, and resolving it once into checked values. Nothing here imports JAX."""

import difflib
import os
import pathlib
import runpy
import traceback
from collections.abc import Sequence
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from corefqa_jax.configs import base
from corefqa_jax.core import encoders, recipe
from corefqa_jax.storage import exports, released, stored_config
from corefqa_jax.storage.stored_config import Settings, flattened
from data_prep.common import locations
from data_prep.errors import InputError

_SHIPPED = pathlib.Path(base.__file__).parent
_CHOICES = {
    "batch_unit": ("questions", "windows"),
    "reader": tuple(sorted(base.READERS)),
    "dtype": ("float32", "bfloat16", "auto"),
    "head_loss": ("marginal", "separate"),
    "attention": ("plain", "fused", "pallas"),
    "optimizer.name": ("bert_adam", "adamw"),
    "optimizer.schedule": ("constant", "linear"),
}
_AT_LEAST_ONE = (
    "batch_size",
    "epochs",
    "log_every",
    "checkpoint_every",
    "checkpoint_keep",
    "length",
    "most",
    "watch_every",
    "watch_questions",
)
_LEAST_ADAPTER_RATE = 5e-5
"""Adapters need several times the rate of a whole encoder, and the paper's rates for that are lower than this."""
_SHARES = ("hidden", "attention", "head", "warmup", "tag_prior")
_UNUSED_BY = {
    "tase": ("decoding.central_start", "decoding.whole_words"),
    "linker": ("decoding.central_start", "decoding.whole_words"),
    "span": ("tag_prior", "dropout.head", "head_loss"),
}
_NEEDS = {
    "windows.most": "windows.joined",
    "shared_memory_gb": "shared_layers",
    "bridge": "shared_layers",
    "watch_every": "data.watch",
    "watch_questions": "data.watch",
}


def shipped_setups() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.py") if path.stem not in ("__init__", "base"))


def _run_config_file(path: pathlib.Path, variant: str) -> ConfigDict:
    try:
        get_config = runpy.run_path(os.fspath(path))["get_config"]
        config = get_config(variant) if variant else get_config()
    except InputError:
        raise
    except Exception as error:  # The user's own code can raise anything.
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == os.fspath(path)]
        raise InputError(
            f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}\n"
            'A config file defines get_config(variant=""), which starts from corefqa_jax.configs.base.get_config.'
        ) from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"{path}: get_config must return the config, not {config!r:.60}.")
    return config


def _check_setting(config: ConfigDict, override: str) -> None:
    key, values = override.partition("=")[0], config.to_dict() | {"stages": [each.to_dict() for each in config.stages]}
    keys = [name for name, _ in flattened(values)]
    if key in keys or any(name.startswith((f"{key}.", f"{key}[")) or key.startswith(f"{name}[") for name in keys):
        return
    elsewhere = [name for name in keys if name.rpartition(".")[2] == key.rpartition(".")[2]]
    nearest = sorted(elsewhere, key=len) or difflib.get_close_matches(key, keys, 1)
    hint = f"The nearest is {nearest[0]}." if nearest else "--print-config lists them."
    raise InputError(f"--config.{override}: there is no setting {key}. {hint}")


def _override(config: ConfigDict, override: str) -> None:
    if override.partition("=")[0] == "variant":
        raise InputError(f"--config.{override}: the variant follows the setup, as in --config=baseline:tase,small.")
    _check_setting(config, override)
    arguments = ["corefqa", f"--config.{override}"]
    values = flags.FlagValues()
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=arguments)
        values(arguments)
    except (flags.Error, LookupError, AttributeError, TypeError, ValueError, SyntaxError) as error:
        reason = " ".join(str(error.args[0] if error.args else error).split())
        raise InputError(f"--config.{override}: {reason}") from error


def load_config(setup: str | os.PathLike[str], overrides: Sequence[str] = ()) -> ConfigDict:
    """A setup's config, which may be changed further before `train`.

    Args:
        setup: A shipped name or a Python file, then any variant, as in "baseline:tase,small".
        overrides: Changes as on the command line, as in ["seed=1", "data.train=my_set"].
    """
    name, _, variant = os.fspath(setup).partition(":")
    path = _SHIPPED / f"{name}.py" if name in shipped_setups() else pathlib.Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"{name!r} is neither a config file nor one of the setups: {', '.join(shipped_setups())}.")
    config = _run_config_file(path, variant)
    _check_keys(config)
    config.setup = config.setup or path.stem
    for override in [overrides] if isinstance(overrides, str) else overrides:
        _override(config, override)
    return config


def _check_keys(config: ConfigDict) -> None:
    ours, theirs = ({key for key, _ in flattened(c.to_dict() | {"stages": []})} for c in (base.get_config(), config))
    # A config that was saved by an earlier release lacks the later keys.
    theirs |= ours & released.ADDED.keys()
    if ours != theirs:
        problem = f"the unknown key {min(theirs - ours)}" if theirs - ours else f"no {min(ours - theirs)}"
        raise InputError(f"The config has {problem}. Start from corefqa_jax.configs.base.get_config().")


def _check_value(key: str, value: Any) -> None:
    last = key.rsplit(".", 1)[-1]
    if key in _CHOICES:
        fine, expected = value in _CHOICES[key], " or ".join(_CHOICES[key])
    elif key == "frozen_layers" and value is None:
        return
    elif last in _SHARES:
        fine, expected = value is not None and 0 <= value < 1, "at least 0 and below 1"
    elif isinstance(value, int | float) or value is None:
        least = 1 if last in _AT_LEAST_ONE else 0
        fine, expected = value is not None and least <= value < 2**31, f"a number from {least} to 2^31"
    else:
        return
    if not fine:
        raise InputError(f"config.{key} is {value!r}, but must be {expected}.")


def _check_fusable(settings: Settings) -> None:
    values = dict(flattened(settings))
    conditions = {
        "no attention dropout: add --config.dropout.attention=0": not values["dropout.attention"],
        "16 bits: add --config.dtype=bfloat16": values["dtype"] == "bfloat16",
    }
    for key in ("windows.length", "windows.upper_length", "decoding.window_length"):
        conditions[f"whole blocks: make --config.{key} a multiple of 128"] = not values[key] % 128
    if unmet := [condition for condition, met in conditions.items() if not met]:
        raise InputError(f"Fused attention takes {'; and '.join(unmet)}. Or add --config.attention=plain.")


def resolve(config: ConfigDict) -> Settings:
    """The config's values, checked."""
    _check_keys(config)
    settings = stored_config.spelled_out(config)
    for key, value in flattened(settings):
        _check_value(key, value)
    if config.windows.step and config.windows.overlap != base.get_config().windows.overlap:
        raise InputError("windows.overlap is unused while windows.step is set. Add --config.windows.step=0.")
    if settings["windows"]["joined"] and (keys := stored_config.by_window_settings(settings)):
        raise InputError(
            f"windows.joined is True, but these are set for reading window by window: {', '.join(keys)}. "
            "To join, add --config.windows.step=0 --config.decoding.central_start=False --config.batch_unit=questions."
        )
    if len(stored_config.names(settings["data"]["watch"])) > 1:
        raise InputError(f"data.watch is {settings['data']['watch']!r}, but takes one set.")
    if config.attention != "plain":
        _check_fusable(settings)
    if settings["shared_layers"] and 0 < settings["decoding"]["window_length"] < config.windows.length:
        raise InputError(
            "Shared layers read the same windows in training and in answering. Set windows.length to "
            f"{settings['decoding']['window_length']}, as the variant `shared` does, or decoding.window_length to 0."
        )
    can_be_taught = settings["shared_layers"] and settings["windows"]["joined"] and settings["reader"] != "linker"
    if settings["teacher"] and not can_be_taught:
        raise InputError(
            "config.teacher is for a tase or span reader with shared layers and joined windows, "
            "as in --config=baseline:tase,medium,shared."
        )
    upper_length = settings["windows"]["upper_length"]
    if upper_length and not settings["shared_layers"]:
        raise InputError("windows.upper_length is for a model with shared layers. Add `shared` to the variant.")
    if 0 < upper_length < config.windows.length:
        raise InputError(f"windows.upper_length is {upper_length}, but must be at least windows.length.")
    return settings


def unused(settings: Settings) -> dict[str, str]:
    """The changed settings that have no effect, and why. No error, since a grid's runs share overrides."""
    reader, own = settings["reader"], dict(flattened(settings))
    reasons = dict.fromkeys(_UNUSED_BY.get(reader, ()), f"on the {reader} reader")
    reasons |= {key: f"without config.{needed}" for key, needed in _NEEDS.items() if not own[needed]}
    shipped = [dict(flattened(base.get_config(size).to_dict())) for size in base.ENCODERS]
    return {key: reason for key, reason in reasons.items() if all(own[key] != each[key] for each in shipped)}


def doubts(settings: Settings) -> list[str]:
    """What is allowed, but would cost a run that the user probably does not mean to make."""
    found = []
    rate = min(stage["learning_rate"] for stage in settings["stages"]) * settings["optimizer"]["new_layer_factor"]
    if settings["adapter_rank"] and rate < _LEAST_ADAPTER_RATE:
        found.append(
            f"The adapters' learning rate is {rate:g}, at which they may barely learn. "
            "It is learning_rate times optimizer.new_layer_factor: try --config.optimizer.new_layer_factor=20."
        )
    if locations.is_file(f"{settings['encoder']}/{exports.HEADS}"):
        found.append(
            f"Only the encoder of {settings['encoder']} is taken, and the heads start at random. "
            "To train on with its heads, make the two trainings stages of one run."
        )
    return found


def model_spec(settings: Settings, architecture: recipe.Architecture) -> recipe.ModelSpec:
    frozen = architecture.layers // 2 if settings["frozen_layers"] is None else settings["frozen_layers"]
    shared, windows = settings["shared_layers"], dict(settings["windows"])
    for key, reason in encoders.get(architecture.family).UNSUPPORTED.items():
        if settings[key] != (default := base.get_config()[key]):
            raise InputError(
                f"{settings['encoder']} cannot have {key}={settings[key]}: {reason}. Leave out the word of the variant "
                f"that sets it, or else set --config.{key}={default}."
            )
    if shared >= architecture.layers:
        raise InputError(
            f"shared_layers is {shared}, and {settings['encoder']} has {architecture.layers} layers, so none would "
            "see the question with the passage. Lower --config.shared_layers."
        )
    if shared:
        frozen = max(frozen, shared)
        windows["upper_length"] = windows["upper_length"] or 2 * windows["length"]
    if frozen > architecture.layers:
        raise InputError(f"frozen_layers is {frozen}, but {settings['encoder']} has {architecture.layers} layers.")
    if frozen == architecture.layers and settings["adapter_rank"]:
        raise InputError(f"frozen_layers={frozen} leaves no layer for adapters. Add --config.adapter_rank=0.")
    return recipe.ModelSpec(
        reader=settings["reader"],
        architecture=architecture,
        windowing=recipe.Windowing(**windows, truncate=settings["data"]["truncate"]),
        decoding=recipe.Decoding(**settings["decoding"]),
        dtype=settings["dtype"],
        dropout=recipe.Dropout(**settings["dropout"]),
        tag_prior=settings["tag_prior"],
        attention=settings["attention"],
        head_loss=settings["head_loss"],
        frozen_layers=frozen,
        adapter_rank=settings["adapter_rank"],
        shared_layers=shared,
        bridge=settings["bridge"] and shared > 0,
    )


def stages(settings: Settings) -> list[recipe.Stage]:
    shared = {"batch_unit": settings["batch_unit"], "optimizer": recipe.Optimizer(**settings["optimizer"])}
    return [
        recipe.Stage(**stage | shared | {"datasets": tuple(stage["datasets"]), "seed": settings["seed"]})
        for stage in settings["stages"]
    ]
