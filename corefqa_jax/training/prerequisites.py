"""The data and the encoder that a config needs: checking for them, and fetching them."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from corefqa_jax.storage import pretrained, stored_config
from corefqa_jax.storage.stored_config import Settings
from corefqa_jax.training import starting
from data_prep.common import locations
from data_prep.common.locations import PathLike
from data_prep.datasets import catalog, download, records
from data_prep.errors import InputError


def training_names(settings: Settings) -> list[str]:
    return list(
        dict.fromkeys(name for stage in settings["stages"] for name in (*stage["datasets"], stage["dev"]) if name)
    )


def evaluation_names(settings: Settings) -> list[str]:
    return stored_config.names(settings["data"]["eval"])


def missing(settings: Settings, data_dir: PathLike | None) -> list[str]:
    watched = [settings["data"]["watch"]] if settings["data"]["watch"] else []
    names = dict.fromkeys(training_names(settings) + watched + evaluation_names(settings))
    return [name for name in names if not records.exists(name, data_dir) and not locations.is_file(name)]


def lacking(names: Iterable[str], data_dir: PathLike | None) -> InputError:
    remedies = "".join(f"\n  {name}: {catalog.remedy(name)}" for name in names)
    return InputError(
        f"These sets are not in {records.describe(data_dir)}:{remedies}\n"
        "Make them, or name your own with --config.data.train=NAME, --config.data.eval=NAME and the like."
    )


class Fetched(TypedDict):
    sets: dict[str, Mapping[str, Any]]
    encoder: str
    missing: list[str]


def fetch(settings: Settings, data_dir: PathLike | None, accept_ldc: bool) -> Fetched:
    """Downloads all that can be, so that the run needs no network. Sets that are already there stay."""
    absent = missing(settings, data_dir)
    known = [name for name in absent if name in catalog.SETS and (accept_ldc or not catalog.SETS[name].licensed)]
    sets: dict[str, Mapping[str, Any]] = {name: download.prepare_known(name, data_dir, accept_ldc) for name in known}
    name, revision = settings["encoder"], settings["encoder_revision"]
    if settings["init"]:
        start = starting.find(settings)
        name, revision = start.base, start.encoder.revision
    pretrained.checksum(name, pretrained.describe(name, revision).revision)
    return {"sets": sets, "encoder": name, "missing": [name for name in absent if name not in known]}
