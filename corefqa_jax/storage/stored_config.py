"""A config as a run folder holds it, and how two of them differ. Nothing here imports JAX."""

from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict, FieldReference

from corefqa_jax.configs import base
from corefqa_jax.storage import released
from data_prep.errors import InputError

Settings = dict[str, Any]
"""A resolved config: plain JSON, in which every stage states all of its own values."""

_USUAL_DEV = {"quoref_train": "quoref_dev", "conll_bart_published": "conll_bart_dev_published"}
_PER_STAGE = ("learning_rate", "batch_size", "epochs", "max_steps")
_OPERATIONAL = (
    *("setup", "variant", "data.eval", "data.watch", "watch_every", "watch_questions"),
    *("mesh.data", "mesh.fsdp", "mesh.model", "rows_per_device", "remat", "attention", "shared_memory_gb"),
    "deterministic",
    *("log_every", "checkpoint_every", "checkpoint_minutes", "checkpoint_keep", "checkpoint_keep_every"),
)
"""These do not change what is learnt. They are whole keys, so that no new setting becomes one by its name."""
_STATED_BY_STAGES = (*_PER_STAGE, "data.train", "data.dec", "data.bart", "data.squad", "data.dev")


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


def _replaced(value: Any, changes: Mapping[str, Any], prefix: str = "") -> Any:
    """A copy with other values for the settings that `changes` names."""
    if isinstance(value, dict):
        return {key: _replaced(each, changes, f"{prefix}.{key}" if prefix else key) for key, each in value.items()}
    if prefix == "stages":
        return [_replaced(each, changes, f"stages[{index}]") for index, each in enumerate(value)]
    return changes.get(prefix, value)


def completed(stored: Settings) -> Settings:
    """Settings with the released behaviour of each key that they lack."""
    today = base.get_config().to_dict()
    return released.with_added(stored, {key for key, _ in flattened(today)})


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
    is_set = {
        "windows.step": settings["windows"]["step"],
        "decoding.central_start": settings["decoding"]["central_start"],
        "batch_unit": settings["batch_unit"] == "windows",
    }
    return [key for key, value in is_set.items() if value]


def spelled_out(config: ConfigDict) -> Settings:
    """The config with each value that follows from others filled in."""
    settings = completed(config.to_dict())
    stages = [_resolve_stage(index, stage, config) for index, stage in enumerate(config.stages)]
    if not stages:
        raise InputError("config.stages is empty. A run needs at least one stage.")
    if config.data.dev is None:
        settings["data"]["dev"] = _usual_dev(config.data.train, stages[-1]["datasets"])
    if settings["windows"]["joined"] is None:
        settings["windows"]["joined"] = not by_window_settings(settings)
    settings["stages"] = [stage | {"dev": settings["data"]["dev"] if stage is stages[-1] else ""} for stage in stages]
    return settings


def experiment(settings: Settings) -> dict[str, Any]:
    """The settings that can change a run's answers, by the name that overrides each."""
    return {key: value for key, value in flattened(completed(settings)) if key not in _OPERATIONAL + _STATED_BY_STAGES}


def with_former_defaults(asked: Settings, stored: Settings, edition: int) -> Settings:
    """What the command that resolves to `asked` today resolved to when it began the `stored` run.

    A setting goes back only if it stands at today's default in the one, and at that edition's in the other.
    """
    words = asked["variant"].split(",")
    former = {
        k: v for word, moved in released.MOVED.get(edition, {}).items() if word in words for k, v in moved.items()
    }
    today, then = dict(flattened(spelled_out(base.get_config(asked["variant"])))), dict(flattened(completed(stored)))
    changes = {}
    for key, value in flattened(asked):
        setting = key.partition("].")[2] or key  # A stage's own value follows the setting of the same name.
        if setting in former and (then.get(key), value) == (former[setting], today[setting]):
            changes[key] = then[key]
    return _replaced(asked, changes)


def differences(old: Settings, new: Settings) -> list[str]:
    """The changes that forbid resuming. Decoding bears on the weights only where a dev set chooses them."""
    before, after = experiment(old), experiment(new)
    if old.get("checkpoint_keep_every"):  # Under another rule, what was kept for good would be deleted.
        before["checkpoint_keep_every"] = old["checkpoint_keep_every"]
        after["checkpoint_keep_every"] = new["checkpoint_keep_every"]
    if before["teacher"] and after["teacher"]:  # Whether the paths hold one teacher is for the caller to see.
        after["teacher"] = before["teacher"]
    keys = [key for key in before | after if new["data"]["dev"] or not key.startswith("decoding.")]
    return [
        f"{key} was {before.get(key)!r}, now {after.get(key)!r}" for key in keys if before.get(key) != after.get(key)
    ]
