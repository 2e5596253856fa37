"""A stage's checkpoints: which to resume from, when the next is due, and what the stage hands on."""

import logging
import time
from collections.abc import Sequence

from corefqa_jax.core.step import State
from corefqa_jax.runtime import devices, hosts
from corefqa_jax.storage import checkpoints, run_folder
from corefqa_jax.storage.run_folder import StageFolder
from corefqa_jax.storage.stored_config import Settings
from data_prep.common import checksums, writing

_VOTE_EVERY = 10
"""The most steps between two at which several hosts compare their signals and clocks, which stalls the devices."""

_log = logging.getLogger(__name__)


class Saver(checkpoints.Writer):
    """`abstract` has the state's shapes and shardings. The stage's `last` step is saved without the optimiser."""

    def __init__(self, folder: StageFolder, abstract: State, last: int, settings: Settings) -> None:
        super().__init__(folder.checkpoints, settings["checkpoint_keep"], settings["checkpoint_keep_every"])
        self._stage, self._abstract, self._last, self._settings = folder, abstract, last, settings
        self._saved_at, self._has_saved = time.monotonic(), False

    def poll(self, step: int, signals: Sequence[int], waits_anyway: bool) -> tuple[bool, bool]:
        """Whether a checkpoint is due, and whether to stop after it. All hosts get the same answer."""
        is_due = step % self._settings["checkpoint_every"] == 0 or self.is_permanent(step)
        if hosts.several() and not waits_anyway and step % _VOTE_EVERY:
            return is_due, False
        is_late = 0 < 60 * self._settings["checkpoint_minutes"] <= time.monotonic() - self._saved_at
        stop, is_late = map(any, zip(*hosts.gather([bool(signals), is_late]), strict=True))
        return is_due or is_late or stop, stop

    def store(self, step: int, state: State, in_haste: bool) -> None:
        """The first checkpoint is read back, so that a place which loses them is found out early."""
        self.save(step, **({"params": state.params} if step == self._last else state._asdict()))
        if not (self._has_saved or in_haste or step == self._last):
            self.read_back(step, "params", self._abstract.params)
        self._saved_at, self._has_saved = time.monotonic(), True

    def finish(self, best_step: int | None) -> None:
        """Reads back what the stage hands on before any earlier weights are deleted, and marks it as finished."""
        folder, last = self._stage, self._last
        kept, step = (folder.checkpoints, last) if best_step is None else (folder.best, best_step)
        for place, saved in dict.fromkeys([(folder.checkpoints, last), (kept, step)]):
            checkpoints.restore(place, saved, "params", self._abstract.params)
        self.drop_before(last)
        result: run_folder.StageResult = {
            "steps": last,
            "weights": kept.name,
            "step": step,
            "peak_device_bytes": devices.peak_bytes(),
            "versions": run_folder.versions(),
        }
        hosts.on_leader(lambda: writing.write_json(folder.result, checksums.added(result)))


def resume(folder: StageFolder, abstract: State, last: int) -> tuple[int, State | None]:
    """The latest checkpoint that is whole. If there are some and none is, all stay as they are, and it raises."""
    damaged: dict[int, checkpoints.Damaged] = {}
    for step in reversed(hosts.on_leader(lambda: checkpoints.steps(folder.checkpoints))):
        try:
            params = checkpoints.restore(folder.checkpoints, step, "params", abstract.params)
            optimizer = (
                () if step == last else checkpoints.restore(folder.checkpoints, step, "optimizer", abstract.optimizer)
            )
        except checkpoints.Damaged as error:
            damaged[step] = error
            continue
        hosts.on_leader(lambda: checkpoints.set_aside(folder.checkpoints, damaged))
        for each, problem in damaged.items():
            _log.warning("%s It is now in %s.", problem.cause, folder.path / f"damaged-{each}")
        _log.info("Resuming from step %d.", step)
        return step, State(params, optimizer)
    if damaged:
        raise damaged[max(damaged)]
    return 0, None
