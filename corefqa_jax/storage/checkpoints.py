"""Orbax checkpoints: a folder of steps, each with `params` and, while its stage is unfinished, `optimizer`.

Every host makes each of these calls, except `steps`.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp

from corefqa_jax.runtime import hosts, process
from data_prep.common import locations, reading
from data_prep.common.locations import Path
from data_prep.errors import InputError, Transient

_SUMS = "sums"
_NO_ROOM = "the disk is full, or a quota or a limit on the size of files is reached"
# TensorStore gives its causes as text alone.
_SIGNS_OF_NO_ACCESS = (
    *("UNAVAILABLE", "DEADLINE_EXCEEDED", "PERMISSION_DENIED", "UNAUTHENTICATED", "credentials"),
    *("Permission denied", "Stale file handle", "Input/output error"),
)


class Damaged(InputError):
    """`cause` is the message without its remedy."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause} Copy it again. If its stage has no result.json, `corefqa train` goes back to an earlier "
            "checkpoint where there is one. Otherwise, to train the stage again, remove its folder, any later stage's, "
            "and its copy in any stage cache."
        )
        self.cause = cause


def check_path(folder: Path) -> None:
    """Orbax gathers a checkpoint's parts by a pattern made from its path, and saves it without those that it misses."""
    if marks := re.findall(r"[][*?]", os.fspath(folder)):
        raise InputError(
            f"{folder} has {marks[0]!r} in its path, and Orbax cannot save checkpoints there. "
            "Choose a --workdir with none of [ ] * and ?, in its own name or in that of a folder above it."
        )


def steps(folder: Path) -> list[int]:
    """The steps whose saves were completed, in order."""
    return sorted(ocp.utils.checkpoint_steps(folder)) if folder.exists() else []


@jax.jit
def _sums(tree: Any) -> jax.Array:
    """Each array's bits, added as integers, which gives the same on any mesh. Orbax would not notice a flipped one."""
    return jnp.stack([jax.lax.bitcast_convert_type(x, jnp.uint32).sum() for x in jax.tree.leaves(tree)])


def _is_out_of_reach(error: Exception) -> bool:
    """Whether the fault is the store's, and says nothing about the checkpoint."""
    of_the_bucket = isinstance(error, Transient) or isinstance(locations.bucket_fault(error, ""), Transient)
    return of_the_bucket or any(sign in str(error) for sign in _SIGNS_OF_NO_ACCESS)


def restore(folder: Path, step: int, item: str, abstract: Any) -> Any:
    """One item of a step, laid out as `abstract` says, whatever mesh saved it."""
    path, sums = folder / str(step) / item, folder / str(step) / _SUMS

    def read() -> tuple[Any, list[int]]:
        try:
            # The bare handler, since a checkpointer's barrier would hold the others if one host's read failed.
            with contextlib.closing(ocp.StandardCheckpointHandler()) as handler:
                tree = handler.restore(path, args=ocp.args.StandardRestore(abstract))
            return tree, reading.read_json(sums / "metadata")[item]
        except Exception as error:  # Orbax and TensorStore raise plain Exception, among others.
            if "RESOURCE_EXHAUSTED" in str(error) or isinstance(error, MemoryError):
                raise
            if _is_out_of_reach(error):
                raise Transient(f"{path} cannot be reached ({error!s:.200}). Once it can, try again.") from error
            raise InputError(str(error).split(". See full")[0][:200]) from error

    try:
        tree, expected = hosts.everywhere(read)
    except Transient:
        raise
    except InputError as error:
        raise Damaged(f"The checkpoint {path} is damaged ({error}).") from error
    if _sums(tree).tolist() != expected:
        raise Damaged(f"The checkpoint {path} is damaged (its numbers are not those that were saved).")
    return tree


def restore_frozen(folder: Path, abstract: dict[str, Any]) -> dict[str, jax.Array]:
    """The weights that no stage of a run changes, which it saves once, as step 0. It may have none."""
    try:
        return restore(folder, 0, "params", abstract) if abstract else {}
    except Damaged as error:
        raise InputError(
            f"{error.cause} Copy it again, or remove {folder} and run the `corefqa train` command again, which makes "
            "it anew from the encoder."
        ) from error


def remove(folder: Path, step: int) -> None:
    with locations.explained("write", folder):
        (folder / str(step)).rmtree(missing_ok=True)


def set_aside(folder: Path, damaged: Iterable[int]) -> None:
    """Moves steps out of the way, and does not delete them, in case it was the reading that failed."""
    for step in damaged:
        target = folder.parent / f"damaged-{step}"
        with locations.explained("write", target):
            target.rmtree(missing_ok=True)
            (folder / str(step)).rename(target)


class Writer:
    """Saves in the background. It keeps the latest `keep` steps, or all, and the multiples of any `keep_every`."""

    def __init__(self, folder: Path, keep: int | None, keep_every: int = 0) -> None:
        self._folder, self._keep_every = folder, keep_every
        rules = ocp.checkpoint_managers
        kept = [rules.LatestN(keep)]
        if keep_every:
            kept.append(rules.EveryNSteps(keep_every))
        options = ocp.CheckpointManagerOptions(
            preservation_policy=rules.AnyPreservationPolicy(kept), cleanup_tmp_directories=True
        )
        with self._explained():
            self._manager = ocp.CheckpointManager(folder, options=options)

    def is_permanent(self, step: int) -> bool:
        return bool(self._keep_every) and step % self._keep_every == 0

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if hosts.lost(error):
                raise
            full = process.says_the_disk_is_full(str(error))
            raise (InputError if full else Transient)(
                f"Saving a checkpoint in {self._folder} failed: {_NO_ROOM if full else str(error)[:300]}. "
                "Earlier checkpoints are kept. Once that is mended, the same command goes on from the last."
            ) from error

    def save(self, step: int, **items: Any) -> None:
        args = {name: ocp.args.StandardSave(item) for name, item in items.items()}
        sums = ocp.args.JsonSave({name: _sums(item).tolist() for name, item in items.items()})
        with self._explained():
            self._manager.save(step, args=ocp.args.Composite(**args, **{_SUMS: sums}), force=True)

    def check(self) -> None:
        """Raises if a save has failed in the background."""
        with self._explained():
            self._manager.check_for_errors()

    def wait(self) -> None:
        with self._explained():
            self._manager.wait_until_finished()

    def read_back(self, step: int, item: str, abstract: Any) -> None:
        """Raises unless what was just saved can be restored, so that no run goes on in a place that loses it."""
        hosts.everywhere(self.wait)
        try:
            restore(self._folder, step, item, abstract)
        except Damaged as error:
            raise InputError(f"{error.cause} It was saved just now, so choose another --workdir.") from error

    def drop_before(self, step: int) -> None:
        self.wait()
        for other in sorted(self._manager.all_steps()):
            if other < step and not self.is_permanent(other):
                with self._explained():
                    self._manager.delete(other)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: Any, error: BaseException | None, __: Any) -> None:
        if isinstance(error, Exception) and hosts.lost(error):
            return  # The save in hand would wait for the host that is gone.
        try:
            with self._explained():
                self._manager.close()
        except InputError:
            if error is None:  # An error that is already on its way is the cause, and comes first.
                raise
