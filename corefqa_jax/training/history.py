"""A stage's record of its steps: metrics.jsonl, TensorBoard's events, and the progress bar."""

import contextlib
import logging
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from tensorboardX import event_file_writer, summary
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from corefqa_jax.runtime import hosts
from corefqa_jax.storage import stored_config
from corefqa_jax.storage.run_folder import StageFolder
from corefqa_jax.storage.stored_config import Settings
from corefqa_jax.training.metrics_log import MetricsLog
from data_prep.common import locations, progress
from data_prep.common.locations import Path
from data_prep.errors import InputError

_BUCKET_SECONDS = 30
"""The least time between rewrites of a file in a bucket, which is slow and limits how often one may change."""
_BUCKET_SHARE = 0.05
"""That time is also at least this share of the run so far, so that a long run's log is not rewritten ever more."""


_log = logging.getLogger(__name__)


def _hyperparameters(settings: Settings) -> Sequence[Summary]:
    """The messages that give a run its row in TensorBoard's HParams tab."""
    values = {key: v if isinstance(v, int | float) else str(v) for key, v in stored_config.experiment(settings).items()}
    experiment, start, _ = summary.hparams(values, dict.fromkeys(("loss", "held_out/f1")))
    return experiment, start


def check_finite(step: int, loss: float, gradient_norm: float) -> None:
    if not math.isfinite(loss + gradient_norm):
        raise InputError(
            f"Training diverged at step {step}: the loss is {loss} and the gradient's norm {gradient_norm}. "
            "Earlier checkpoints are kept. Try a lower --config.learning_rate, in a new --workdir."
        )


class History:
    """Holds each step's metrics on the device until `flush`, so that no other step waits for a transfer."""

    def __init__(self, folder: StageFolder, label: str, start: int, rates: np.ndarray, settings: Settings) -> None:
        self._folder = folder
        self._metrics = MetricsLog(folder.metrics)
        self._events = None
        self._failing: set[Path] = set()
        if hosts.is_leader():
            # Steps logged after the last checkpoint are about to be run again.
            with self._tolerated(folder.metrics):
                self._metrics.extend(row for row in folder.read_metrics() if row["step"] <= start)
            with self._tolerated(folder.events):
                folder.events.mkdir(parents=True, exist_ok=True)
                # Not SummaryWriter, whose thread dies of a full disk and leaves training waiting on its queue.
                self._events = event_file_writer.EventsWriter(str(folder.events / "events"))
            self._send(step=start + 1, session_log=SessionLog(status=SessionLog.START))  # It drops later steps too.
            for message in _hyperparameters(settings):
                self._send(summary=message)
        self._written_at = -math.inf
        self._rates, self._first_step = rates, start + 1
        self._pending: list[dict[str, Any]] = []
        self._since = self._began = time.monotonic()
        self._bar = progress.bar(label, len(rates), "step", initial=start)

    def add(self, step: int, tokens: int, metrics: dict[str, jax.Array]) -> None:
        # Waiting for the step before keeps the device busy, and the bar no more than one step ahead of it.
        jax.block_until_ready(self._pending[-1:])
        self._pending.append({"step": step, **metrics, "learning_rate": self._rates[step - 1], "tokens": tokens})
        if step == self._first_step:
            progress.advance_untimed(self._bar)
        else:
            self._bar.update()

    def flush(self, wait: bool) -> None:
        """Writes the pending steps. Raises if one diverged, so that its weights are never saved.

        Unless it is to `wait`, the step that is running is left for next time, and keeps the device busy meanwhile.
        """
        ended = self._pending if wait else self._pending[:-1]
        if not ended:
            return
        rows = [{key: np.asarray(value).item() for key, value in row.items()} for row in jax.device_get(ended)]
        for row in rows:
            check_finite(row["step"], row["loss"], row["gradient_norm"])
        now = time.monotonic()
        rate = sum(row["tokens"] for row in rows) / (now - self._since)
        rows = [row | {"tokens_per_second": round(rate, 1)} for row in rows]
        self._pending, self._since = self._pending[len(ended) :], now
        loss = sum(row["loss"] for row in rows) / len(rows)
        # The first step's time is mostly that of compiling.
        speed = "" if rows[0]["step"] == self._first_step else f", {rate:,.0f} tokens/s"
        self._bar.set_postfix_str(f"loss {loss:.3f}{speed}", refresh=False)
        if not hosts.is_leader():
            return
        self._metrics.extend(rows)
        for row in rows:
            self._plot(row["step"], {name: value for name, value in row.items() if name not in ("step", "tokens")})
        is_due = now - self._written_at > max(_BUCKET_SECONDS, _BUCKET_SHARE * (now - self._began))
        if wait or is_due or not locations.is_remote(self._folder.path):
            self._write()

    def lacks_held_out(self, step: int) -> bool:
        """Whether the last line is that of `step`, and has no scores yet."""
        last = self._metrics.last
        return last.get("step") == step and "held_out" not in last

    def add_held_out(self, step: int, watched: str, figures: dict[str, float]) -> None:
        """Adds the scores of the set `watched` to the line of `step`, which must be the last that was flushed."""
        shown = ", ".join(f"{name} {round(value, 1)}" for name, value in figures.items())
        _log.info("Step %d, held out: %s.", step, shown)
        self._since = time.monotonic()  # Scoring is no part of the training's speed.
        if hosts.is_leader():
            self._metrics.add_to_last({"watched": watched, "held_out": figures})
            self._plot(step, {f"held_out/{name}": value for name, value in figures.items()})
            self._write()

    @contextlib.contextmanager
    def _tolerated(self, path: Path) -> Iterator[None]:
        """A log must never cost a run. It is tried again at the next turn."""
        try:
            yield
        except Exception as error:  # TensorBoard's uploads raise whatever the cloud's client does.
            if path not in self._failing:
                _log.warning("Keeping the log %s failed, and training goes on: %.200s", path, error)
            self._failing.add(path)

    def _send(self, **fields: Any) -> None:
        if self._events:
            with self._tolerated(self._folder.events):
                self._events.write_event(Event(wall_time=time.time(), **fields))

    def _plot(self, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            self._send(step=step, summary=summary.scalar(name, value))

    def _write(self) -> None:
        with self._tolerated(self._folder.metrics):
            self._metrics.write()
        if self._events:
            with self._tolerated(self._folder.events):
                self._events.flush()
        self._written_at = time.monotonic()

    def close(self) -> None:
        self._bar.close()
        if self._events:
            with self._tolerated(self._folder.events):
                self._events.close()
