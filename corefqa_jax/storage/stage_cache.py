"""Finished stages by identity, so that runs that share a stage train it once."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from corefqa_jax import schema
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.runtime import hosts
from corefqa_jax.storage import checkpoints, locks
from corefqa_jax.storage.run_folder import StageFolder
from data_prep.common import drafts, hashing, locations, writing
from data_prep.common.locations import PathLike
from data_prep.errors import InputError, Transient

_TRAINING_VERSION = 1
"""Raise it only when a change to the code makes the same recipe give other weights: it empties every cache."""

_log = logging.getLogger(__name__)


def identities(spec: ModelSpec, stages: Sequence[Stage], checksums: Mapping[str, str], start: str) -> list[str]:
    """A stage is its recipe, its records' contents and its starting weights. Names and devices are no part of it."""
    found = []
    for stage in stages:
        model = schema.to_json(spec) | {"attention": None}
        if not stage.dev:
            model["decoding"] = None
        data = {"datasets": [checksums[name] for name in stage.datasets], "dev": stage.dev and checksums[stage.dev]}
        recipe = schema.to_json(stage) | data
        start = hashing.digest([_TRAINING_VERSION, model, recipe, start])[:32]
        found.append(start)
    return found


def _copy(source: StageFolder, target: StageFolder) -> None:
    """What is at `target` is an attempt at the same stage. It goes only once the copy is whole."""
    drafts.remove(target.path.parent, target.path.name)
    with writing.whole_folder(target.path, "a stage", last=target.result.name, ours=True) as draft:
        writing.copy_tree(source.path, draft)


class StageCache:
    """With no folder, it holds nothing."""

    def __init__(self, folder: PathLike | None) -> None:
        self._folder = locations.absolute(folder) if folder else None

    @contextlib.contextmanager
    def sharing(
        self, identity: str, own: StageFolder, verify: Callable[[StageFolder], None], wanted_steps: Iterable[int]
    ) -> Iterator[bool]:
        """Yields whether it has filled `own` from the cache. If not, `own` is offered to the cache afterwards.

        `verify` raises for a finished stage whose weights are not whole. A cached stage is used only if it has the
        checkpoints of `wanted_steps`.
        """
        if self._folder is None:
            yield False
            return
        cached, lock = StageFolder(self._folder / identity), self._folder / f"{identity}.lock"

        def lacks_steps() -> bool:
            return not set(wanted_steps) <= set(checkpoints.steps(cached.checkpoints))

        def copy(source: StageFolder, target: StageFolder) -> None:
            hosts.on_leader(lambda: _copy(source, target))
            verify(target)

        with locks.held(lock, lambda: _log.info("Another run is training this stage. Waiting for it.")):
            is_cached = _is_whole(cached, verify)
            fills = is_cached and not hosts.on_leader(lambda: own.finished or lacks_steps())
            if fills:
                copy(cached, own)
            yield fills
            if not is_cached:
                verify(own)
                copy(own, cached)


def _is_whole(cached: StageFolder, verify: Callable[[StageFolder], None]) -> bool:
    if not hosts.on_leader(lambda: cached.finished):
        return False
    try:
        verify(cached)
    except Transient:
        raise
    except InputError as error:
        _log.warning("The cached stage is not used, and will be replaced. %s", getattr(error, "cause", error))
        return False
    return True
