"""Finished stages by identity, so that runs that share a stage train it once."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence

import filelock

from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.runtime import run_folder
from corefqa_jax.runtime.run_folder import StageFolder
from data_prep import files
from data_prep.errors import InputError

_log = logging.getLogger(__name__)


def identities(spec: ModelSpec, stages: Sequence[Stage], checksums: Mapping[str, str], start: str) -> list[str]:
    """A stage is its recipe, its records' contents and its starting weights. Names and devices are no part of it."""
    found = []
    for stage in stages:
        model = dataclasses.asdict(spec) | ({} if stage.dev else {"decoding": None})
        data = {"datasets": [checksums[name] for name in stage.datasets], "dev": stage.dev and checksums[stage.dev]}
        start = files.digest([run_folder.FORMAT_VERSION, model, dataclasses.asdict(stage) | data, start])[:32]
        found.append(start)
    return found


def _copy(source: StageFolder, target: StageFolder) -> None:
    # What is there is an attempt at the same stage that did not end.
    target.path.rmtree(missing_ok=True)
    with files.whole_folder(target.path, "a stage") as draft:
        files.copy_tree(source.path, draft)


class StageCache:
    """With no folder, it holds nothing."""

    def __init__(self, folder: files.PathLike | None) -> None:
        if folder and files.is_remote(folder):
            raise InputError(f"--stage-cache {folder}: a bucket has no locks. Use a local or shared file system.")
        self._folder = files.absolute(folder) if folder else None

    @contextlib.contextmanager
    def sharing(self, identity: str, own: StageFolder) -> Iterator[bool]:
        """Yields whether it has filled `own` from the cache. If not, `own` is offered to the cache afterwards.

        The lock is held throughout. It is the operating system's, so it is free the moment that its holder dies.
        """
        if self._folder is None:
            yield False
            return
        cached = StageFolder(self._folder / identity)
        with files.explained("write", self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self._folder / f"{identity}.lock")
            try:
                lock.acquire(timeout=0)
            except filelock.Timeout:
                _log.info("Another run is training this stage. Waiting for it.")
                lock.acquire()
        try:
            reused = cached.finished and not own.finished
            if reused:
                _copy(cached, own)
            yield reused
            if not cached.finished:
                _copy(own, cached)
        finally:
            lock.release()
