"""Loading a config, and resolving it once into checked values."""

import difflib
import os
import pathlib
import runpy
import traceback
import typing
from collections.abc import Sequence

import pydantic
from absl import flags
from ml_collections import ConfigDict, config_flags

from corefqa_jax import schema
from corefqa_jax.configs import base, removed
from corefqa_jax.core import encoders, recipe, tasks
from corefqa_jax.runtime.devices import KERNEL_BLOCK
from corefqa_jax.storage import exports, stored_config
from corefqa_jax.storage.pretrained import EncoderFiles
from corefqa_jax.storage.stored_config import Settings, flattened
from data_prep.common import locations
from data_prep.errors import InputError

_SHIPPED = pathlib.Path(base.__file__).parent
_NO_SETUPS = ("__init__", "base", "removed")
_LEAST_ADAPTER_RATE = 5e-5
"""Adapters need several times the rate of a whole encoder, and the paper's rates for that are lower than this."""
_HEAD = 64
"""The size of head that nearly every encoder has, and that every fused kernel takes."""
_OF_THE_SPAN_READER = ("decoding.central_start", "decoding.whole_words")
_OF_TASE = ("tag_prior", "dropout.head", "head_loss", "head_width")
_UNUSED_BY = {
    "tase": (*_OF_THE_SPAN_READER, "decoding.mentions"),
    "span": (*_OF_TASE, "decoding.mentions"),
    "resolver": (*_OF_THE_SPAN_READER, *_OF_TASE, "decoding.max_answer", "data.truncate"),
}
_MAY_BE_NONE = [key for key, field in schema.declared() if type(None) in typing.get_args(field.type)]
_NEEDS = {"windows.most": "windows.joined", "watch_every": "data.watch", "watch_questions": "data.watch"}


def shipped_setups() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.py") if path.stem not in _NO_SETUPS)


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
    removed.refuse(key.rpartition(".")[2])
    elsewhere = [name for name in keys if name.rpartition(".")[2] == key.rpartition(".")[2]]
    nearest = sorted(elsewhere, key=len) or difflib.get_close_matches(key, keys, 1)
    hint = f"The nearest is {nearest[0]}." if nearest else "`corefqa train --help-config` lists them."
    raise InputError(f"--config.{override}: there is no setting {key}. {hint}")


def _override(config: ConfigDict, override: str) -> None:
    if override.partition("=")[0] == "variant":
        raise InputError(f"--config.{override}: the variant follows the setup, as in --config=baseline:tase,small.")
    _check_setting(config, override)
    config.overridden += (key := override.partition("=")[0],)
    if key in _MAY_BE_NONE and override == f"{key}=None":  # A flag cannot say that.
        config.update_from_flattened_dict({key: None})
        return
    arguments = ["corefqa", f"--config.{override}"]
    values = flags.FlagValues()
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=arguments)
        values(arguments)
    except (flags.Error, LookupError, AttributeError, TypeError, ValueError, SyntaxError) as error:
        reason = " ".join(str(error.args[0] if error.args else error).split())
        raise InputError(f"--config.{override}: {reason}") from error


def _with_a_size(variant: str, overrides: Sequence[str]) -> str:
    """A model that is trained further gets `medium`'s short recipe, and not the paper's, unless a size is named."""
    has_init = any(override.startswith("init=") and override != "init=" for override in overrides)
    has_size = any(word in base.ENCODERS for word in variant.replace(",", " ").split())
    return f"{variant},medium" if has_init and not has_size else variant


def load_config(setup: str | os.PathLike[str], overrides: Sequence[str] = ()) -> ConfigDict:
    """A setup's config, which may be changed further before `train`.

    Args:
        setup: A shipped name or a Python file, then any variant, as in "baseline:tase,small".
        overrides: Changes as on the command line, as in ["seed=1", "data.train=my_set"].
    """
    name, _, variant = os.fspath(setup).partition(":")
    path = _SHIPPED / f"{name}.py" if name in shipped_setups() else pathlib.Path(name).expanduser()
    if not path.is_file():
        removed.refuse(name)
        raise InputError(f"{name!r} is neither a config file nor one of the setups: {', '.join(shipped_setups())}.")
    overrides = [overrides] if isinstance(overrides, str) else overrides
    config = _run_config_file(path, _with_a_size(variant, overrides))
    _check_keys(config)
    config.setup = config.setup or path.stem
    for override in overrides:
        _override(config, override)
    return config


def _check_keys(config: ConfigDict) -> None:
    ours, theirs = ({key for key, _ in flattened(c.to_dict() | {"stages": []})} for c in (base.get_config(), config))
    if ours != theirs:
        problem = f"the unknown key {min(theirs - ours)}" if theirs - ours else f"no {min(ours - theirs)}"
        raise InputError(f"The config has {problem}. Start from corefqa_jax.configs.base.get_config().")


def _validated(settings: Settings) -> Settings:
    try:
        return schema.to_json(schema.from_json(schema.Config, settings))
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        expected = fault["msg"].replace("Input should", "must")
        raise InputError(f"config{key} is {fault['input']!r}, but {expected}.") from error


def _check_fusable(settings: Settings) -> None:
    values = dict(flattened(settings))
    conditions = {
        "no attention dropout: add --config.dropout.attention=0": not values["dropout.attention"],
        "16 bits: add --config.dtype=bfloat16": values["dtype"] != "float32",
    }
    for key in ("windows.length", "decoding.window_length"):
        conditions[f"whole blocks: make --config.{key} a multiple of {KERNEL_BLOCK}"] = not values[key] % KERNEL_BLOCK
    if unmet := [condition for condition, met in conditions.items() if not met]:
        raise InputError(f"Fused attention takes {'; and '.join(unmet)}. Or add --config.attention=plain.")


def _attention(settings: Settings, architecture: recipe.Architecture) -> str:
    """It stays "auto" if all but the devices allow a fused kernel."""
    asked, obstacle = settings["attention"], encoders.get(architecture.family).NO_FUSED_ATTENTION
    if asked == "auto":
        # A fused kernel's backward pass sums in no fixed order.
        needs_plain = obstacle or settings["dropout"]["attention"] or settings["deterministic"]
        suits = not settings["windows"]["length"] % KERNEL_BLOCK and architecture.width == _HEAD * architecture.heads
        return "auto" if suits and not needs_plain else "plain"
    if asked != "plain" and obstacle:
        raise InputError(
            f"{settings['encoder']} cannot have attention={asked}: {obstacle}. Leave out the word of the "
            "variant that sets it, or else set --config.attention=plain."
        )
    if asked != "plain":  # A resumed run and `init` bring lengths that `resolve` has not seen.
        _check_fusable(settings)
    return asked


def resolve(config: ConfigDict) -> Settings:
    """The config's values, checked."""
    _check_keys(config)
    settings = _validated(stored_config.spelled_out(config))
    removed.refuse(settings["reader"])
    tasks.get(settings["reader"])
    if config.windows.step and config.windows.overlap != schema.Windows.overlap:
        raise InputError("windows.overlap is unused while windows.step is set. Add --config.windows.step=0.")
    if settings["windows"]["joined"] and (keys := stored_config.by_window_settings(settings)):
        raise InputError(
            f"windows.joined is True, but these are set for reading window by window: {', '.join(keys)}. "
            "To join, add --config.windows.step=0 --config.decoding.central_start=False --config.batch_unit=questions."
        )
    if len(stored_config.names(settings["data"]["watch"])) > 1:
        raise InputError(f"data.watch is {settings['data']['watch']!r}, but takes one set.")
    if config.attention not in ("auto", "plain"):
        _check_fusable(settings)
    if settings["reader"] == tasks.RESOLVER and not settings["windows"]["joined"]:
        raise InputError("A resolver links mentions across windows, so those must be joined. Use --config=resolver.")
    return settings


def unused(settings: Settings) -> dict[str, str]:
    """The changed settings that have no effect, and why. No error, since a grid's runs share overrides."""
    reader, own = settings["reader"], dict(flattened(settings))
    reasons = dict.fromkeys(_UNUSED_BY.get(reader, ()), f"on the {reader} reader")
    reasons |= {key: f"without config.{needed}" for key, needed in _NEEDS.items() if not own[needed]}
    usual = dict(flattened(base.get_config(settings["variant"]).to_dict()))
    return {key: reason for key, reason in reasons.items() if own[key] != usual[key]}


def warnings(settings: Settings) -> list[str]:
    """What is allowed, but would cost a run that the user probably does not mean to make."""
    found = []
    rate = min(stage["learning_rate"] for stage in settings["stages"]) * settings["optimizer"]["new_layer_factor"]
    if settings["adapter_rank"] and rate < _LEAST_ADAPTER_RATE:
        found.append(
            f"The adapters' learning rate is {rate:g}, at which they may barely learn. "
            "It is learning_rate times optimizer.new_layer_factor: try --config.optimizer.new_layer_factor=20."
        )
    if not settings["init"] and locations.is_file(f"{settings['encoder']}/{exports.HEADS}"):
        found.append(
            f"Only the encoder of {settings['encoder']} is taken, and the heads start at random. "
            "To start from all of it, name it in --config.init."
        )
    return found


def with_layers(settings: Settings, encoder: EncoderFiles) -> EncoderFiles:
    has = encoders.architecture(encoder.config, settings["encoder"]).layers
    if settings["layers"] > has:
        raise InputError(f"layers is {settings['layers']}, but {settings['encoder']} has {has}. Lower --config.layers.")
    return encoder.with_layers(settings["layers"]) if settings["layers"] else encoder


def model_spec(settings: Settings, architecture: recipe.Architecture) -> recipe.ModelSpec:
    frozen = architecture.layers // 2 if settings["frozen_layers"] is None else settings["frozen_layers"]
    if frozen > architecture.layers:
        raise InputError(f"frozen_layers is {frozen}, but {settings['encoder']} has {architecture.layers} layers.")
    if frozen == architecture.layers and settings["adapter_rank"]:
        raise InputError(f"frozen_layers={frozen} leaves no layer for adapters. Add --config.adapter_rank=0.")
    derived = {"architecture": architecture, "frozen_layers": frozen, "truncate": settings["data"]["truncate"]}
    return schema.from_json(recipe.ModelSpec, settings | derived | {"attention": _attention(settings, architecture)})


def stages(settings: Settings) -> list[recipe.Stage]:
    return [schema.from_json(recipe.Stage, settings | stage) for stage in settings["stages"]]
