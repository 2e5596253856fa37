"""The data and the encoder that a config needs: checking for them, and fetching them."""

from collections.abc import Iterable
from typing import Any

import data_prep
from corefqa_jax.scoring import scores
from corefqa_jax.training import settings as config_settings
from corefqa_jax.training.settings import Settings
from data_prep.common import locations
from data_prep.common.locations import PathLike
from data_prep.datasets import catalog, download, records
from data_prep.errors import InputError
from data_prep.example import QASet


def _training_names(settings: Settings) -> list[str]:
    return list(
        dict.fromkeys(name for stage in settings["stages"] for name in (*stage["datasets"], stage["dev"]) if name)
    )


def evaluation_names(settings: Settings) -> list[str]:
    return config_settings.names(settings["data"]["eval"])


def missing(settings: Settings, data_dir: PathLike | None) -> list[str]:
    names = dict.fromkeys(_training_names(settings) + evaluation_names(settings))
    return [name for name in names if not records.exists(name, data_dir) and not locations.is_file(name)]


def lacking(names: Iterable[str], data_dir: PathLike | None) -> InputError:
    remedies = "".join(f"\n  {name}: {catalog.remedy(name)}" for name in names)
    return InputError(
        f"These sets are not in {records.describe(data_dir)}:{remedies}\n"
        "Make them, or name your own with --config.data.train=NAME, --config.data.eval=NAME and the like."
    )


def training_sets(settings: Settings, data_dir: PathLike | None) -> dict[str, QASet]:
    sets = {name: data_prep.read(name, data_dir=data_dir) for name in _training_names(settings)}
    for qa_set in sets.values():
        scores.check_labelled(qa_set)
    return sets


def fetch(settings: Settings, data_dir: PathLike | None, accept_ldc: bool) -> dict[str, Any]:
    """Downloads all that can be, so that the run needs no network. Sets that are already there stay."""
    from corefqa_jax.storage import pretrained

    absent = missing(settings, data_dir)
    known = [name for name in absent if name in catalog.SETS and (accept_ldc or not catalog.SETS[name].licensed)]
    sets = {name: download.prepare_known(name, data_dir, accept_ldc) for name in known}
    pretrained.describe(settings["encoder"])
    pretrained.checksum(settings["encoder"])
    return {"sets": sets, "encoder": settings["encoder"], "missing": [name for name in absent if name not in known]}
