"""Keeping the weights of the epoch that did best on a dev set."""

import logging
from collections.abc import Callable, Sequence
from typing import NotRequired, TypedDict, cast

from corefqa_jax.core.network import Params
from corefqa_jax.runtime import hosts
from corefqa_jax.storage import checkpoints
from corefqa_jax.storage.run_folder import StageFolder
from data_prep.common import checksums, reading, writing
from data_prep.errors import InputError

_log = logging.getLogger(__name__)


class _Epoch(TypedDict):
    step: int
    em: NotRequired[float]
    f1: float


class BestEpoch:
    """`abstract` has the shapes of the weights, and their places on the mesh."""

    def __init__(self, folder: StageFolder, abstract: Params) -> None:
        self._folder, self._abstract = folder, abstract
        self._remedy = f"Copy it again, or remove {folder.path} to train the stage anew."
        self._epochs: list[_Epoch] = hosts.on_leader(self._read)

    def _read(self) -> list[_Epoch]:
        path = self._folder.dev_scores
        rows = reading.read_json_lines(path) if path.exists() else []
        return [cast(_Epoch, checksums.verified(row, path, self._remedy)) for row in rows]

    def check(self, ends: Sequence[int], start: int, params: Params) -> None:
        """Refuses to go on from step `start`, whose weights are `params`, unless the choice so far is whole."""
        if lacking := [end for end in ends if end < start and not self._is_scored(end)]:
            raise InputError(f"{self._folder.dev_scores} lacks the score of step {lacking[0]}. {self._remedy}")
        if not self._epochs:
            return
        try:
            checkpoints.restore(self._folder.best, self.step, "params", self._abstract)
        except checkpoints.Damaged as error:
            if self.step != start:
                raise
            _log.warning("%s It is saved again.", error.cause)
            self._save(start, params)

    def _is_scored(self, step: int) -> bool:
        return any(epoch["step"] == step for epoch in self._epochs)

    def _save(self, step: int, params: Params) -> None:
        hosts.on_leader(lambda: checkpoints.remove(self._folder.best, step))
        with checkpoints.Writer(self._folder.best, keep=None) as writer:
            writer.save(step, params=params)
        checkpoints.restore(self._folder.best, step, "params", self._abstract)

    def judge(self, step: int, params: Params, score: Callable[[], dict[str, float]], dev_name: str) -> None:
        """Scores the weights, and saves them if no earlier epoch did as well.

        No epoch is judged twice, since other hardware could then choose weights that are gone. For the same reason,
        the former best goes only once the score that beat it is written down.
        """
        if not self._is_scored(step):
            scores = score()
            _log.info("Step %d: %.2f F1 on %s.", step, scores["f1"], dev_name)
            self._epochs.append(
                cast(_Epoch, {"step": step} | {key: scores[key] for key in ("em", "f1") if key in scores})
            )
            if self.step == step:
                self._save(step, params)
            hosts.on_leader(
                lambda: writing.write_json_lines(self._folder.dev_scores, map(checksums.added, self._epochs))
            )
        hosts.on_leader(self._remove_the_others)

    def _remove_the_others(self) -> None:
        for step in set(checkpoints.steps(self._folder.best)) - {self.step}:
            checkpoints.remove(self._folder.best, step)

    @property
    def step(self) -> int:
        return max(self._epochs, key=lambda epoch: epoch["f1"])["step"]
