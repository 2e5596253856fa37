"""Loading a config, and resolving it once into checked values. Nothing here imports JAX."""

import os
import pathlib
import runpy
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

from absl import flags
from ml_collections import ConfigDict, FieldReference, config_flags

from corefqa_jax.configs import base
from corefqa_jax.core import recipe
from data_prep.errors import InputError

Settings = dict[str, Any]
"""A resolved config: plain JSON, in which every stage states all of its own values."""

_SHIPPED = pathlib.Path(base.__file__).parent
_READERS = pathlib.Path(recipe.__file__).parent / "readers"  # Listed, since importing them would load JAX.
_USUAL_DEV = {"quoref_train": "quoref_dev", "conll_bart_published": "conll_bart_dev_published"}
_PER_STAGE = ("learning_rate", "batch_size", "epochs", "max_steps")
_CHOICES = {
    "batch_unit": ("questions", "windows"),
    "reader": tuple(path.stem for path in sorted(_READERS.glob("[a-z]*.py"))),
    "dtype": ("float32", "bfloat16"),
    "attention": ("plain", "fused", "pallas"),
    "optimizer.name": ("bert_adam", "adamw"),
    "optimizer.schedule": ("constant", "linear"),
}
_AT_LEAST_ONE = ("batch_size", "epochs", "log_every", "checkpoint_every", "checkpoint_keep", "length", "max_question")
_SHARES = ("hidden", "attention", "head", "warmup", "tag_prior")
_OPERATIONAL = ("setup", "mesh.", "rows_per_device", "remat", "attention", "log_every", "checkpoint_", "data.")
_UNUSED_BY = {"tase": ("decoding.central_start", "decoding.whole_words"), "span": ("tag_prior", "dropout.head")}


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


def _override(config: ConfigDict, override: str) -> None:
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


def _check_keys(config: ConfigDict) -> None:
    ours, theirs = ({key for key, _ in flattened(c.to_dict() | {"stages": []})} for c in (base.get_config(), config))
    if ours != theirs:
        problem = f"the unknown key {min(theirs - ours)}" if theirs - ours else f"no {min(ours - theirs)}"
        raise InputError(f"The config has {problem}. Start from corefqa_jax.configs.base.get_config().")


def _check_value(key: str, value: Any) -> None:
    last = key.rsplit(".", 1)[-1]
    if key in _CHOICES:
        fine, expected = value in _CHOICES[key], " or ".join(_CHOICES[key])
    elif last in _SHARES:
        fine, expected = value is not None and 0 <= value < 1, "at least 0 and below 1"
    elif isinstance(value, int | float) or value is None:
        least = int(last in _AT_LEAST_ONE)
        fine, expected = value is not None and least <= value < 2**31, f"a number from {least} to 2^31"
    else:
        return
    if not fine:
        raise InputError(f"config.{key} is {value!r}, but must be {expected}.")


def _check_fusable(config: ConfigDict) -> None:
    needs = {
        "no attention dropout: add --config.dropout.attention=0": not config.dropout.attention,
        "16 bits: add --config.dtype=bfloat16": config.dtype == "bfloat16",
        "whole blocks: make --config.windows.length a multiple of 128": not config.windows.length % 128,
    }
    if unmet := [need for need, met in needs.items() if not met]:
        raise InputError(f"Fused attention takes {'; and '.join(unmet)}. Or add --config.attention=plain.")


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


def resolve(config: ConfigDict) -> Settings:
    _check_keys(config)
    settings = config.to_dict()
    stages = [_resolve_stage(index, stage, config) for index, stage in enumerate(config.stages)]
    if not stages:
        raise InputError("config.stages is empty. A run needs at least one stage.")
    if config.data.dev is None:
        settings["data"]["dev"] = _usual_dev(config.data.train, stages[-1]["datasets"])
    settings["stages"] = [stage | {"dev": settings["data"]["dev"] if stage is stages[-1] else ""} for stage in stages]
    for key, value in flattened(settings):
        _check_value(key, value)
    if config.windows.step and config.windows.overlap != base.get_config().windows.overlap:
        raise InputError("windows.overlap is unused while windows.step is set. Add --config.windows.step=0.")
    if config.attention != "plain":
        _check_fusable(config)
    return settings


def unused(settings: Settings) -> list[str]:
    """The other reader's settings that the user has changed. No error, since a grid's readers share overrides."""
    keys, own = _UNUSED_BY.get(settings["reader"], ()), dict(flattened(settings))
    shipped = [dict(flattened(base.get_config(size).to_dict())) for size in base.ENCODERS]
    return [key for key in keys if all(own[key] != each[key] for each in shipped)]


def experiment(settings: Settings) -> dict[str, Any]:
    """The settings that can change a run's answers, by the name that overrides each."""
    # The stages hold what `data` and the four defaults came to.
    idle = (*_OPERATIONAL, *_PER_STAGE)
    return {key: value for key, value in flattened(settings) if key == "data.truncate" or not key.startswith(idle)}


def differences(old: Settings, new: Settings) -> list[str]:
    """The changes that forbid resuming. Decoding bears on the weights only where a dev set chooses them."""
    before, after = experiment(old), experiment(new)
    if old.get("checkpoint_keep_every"):  # Under another rule, what was kept for good would be deleted.
        before["checkpoint_keep_every"], after["checkpoint_keep_every"] = (
            s["checkpoint_keep_every"] for s in (old, new)
        )
    keys = [key for key in before | after if new["data"]["dev"] or not key.startswith("decoding.")]
    return [
        f"{key} was {before.get(key)!r}, now {after.get(key)!r}" for key in keys if before.get(key) != after.get(key)
    ]


def model_spec(settings: Settings, architecture: recipe.Architecture) -> recipe.ModelSpec:
    return recipe.ModelSpec(
        reader=settings["reader"],
        architecture=architecture,
        windowing=recipe.Windowing(**settings["windows"], truncate=settings["data"]["truncate"]),
        decoding=recipe.Decoding(**settings["decoding"]),
        dtype=settings["dtype"],
        dropout=recipe.Dropout(**settings["dropout"]),
        tag_prior=settings["tag_prior"],
        attention=settings["attention"],
    )


def stages(settings: Settings) -> list[recipe.Stage]:
    shared = {"batch_unit": settings["batch_unit"], "optimizer": recipe.Optimizer(**settings["optimizer"])}
    return [
        recipe.Stage(**stage | shared | {"datasets": tuple(stage["datasets"]), "seed": settings["seed"]})
        for stage in settings["stages"]
    ]
