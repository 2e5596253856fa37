"""Orbax checkpoints: a folder of steps, each with `params` and, while its stage is unfinished, `optimizer`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import orbax.checkpoint as ocp

from data_prep import files
from data_prep.errors import InputError


def steps(folder: files.Path) -> list[int]:
    """The steps whose saves were completed, in order."""
    return sorted(ocp.utils.checkpoint_steps(folder)) if folder.exists() else []


def restore(folder: files.Path, step: int, item: str, abstract: Any) -> Any:
    """One item of a step, laid out as `abstract` says, whatever mesh saved it."""
    path = folder / str(step) / item
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            return checkpointer.restore(path, abstract)
    except Exception as error:  # Orbax and TensorStore raise plain Exception, among others.
        if "RESOURCE_EXHAUSTED" in str(error):
            raise
        raise InputError(
            f"The checkpoint {path} is damaged ({error!s:.200}). Copy it again or, if there is an earlier step, "
            f"remove {path.parent} to go back to that."
        ) from error


class Writer:
    """Saves in the background while training goes on, and keeps the latest few."""

    def __init__(self, folder: files.Path, keep: int) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(max_to_keep=keep, cleanup_tmp_directories=True)
        with self._explained():
            self._manager = ocp.CheckpointManager(folder, options=options)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError(f"Saving a checkpoint in {self._folder} failed: {error!s:.300}") from error

    def save(self, step: int, **items: Any) -> None:
        args = ocp.args.Composite(**{name: ocp.args.StandardSave(item) for name, item in items.items()})
        with self._explained():
            self._manager.save(step, args=args, force=True)

    def wait(self) -> None:
        with self._explained():
            self._manager.wait_until_finished()

    def keep_only(self, step: int) -> None:
        self.wait()
        for other in set(self._manager.all_steps()) - {step}:
            self._manager.delete(other)

    def close(self) -> None:
        with self._explained():
            self._manager.close()
