"""A stage's record of its steps: metrics.jsonl, TensorBoard's events, and the progress bar."""

import math
import time
from typing import Any

import jax
import numpy as np
import optax
import tensorboardX

from corefqa_jax.runtime.run_folder import StageFolder
from data_prep import files, progress
from data_prep.errors import InputError


class History:
    """Holds each step's metrics on the device until `flush`, so that no other step waits for a transfer."""

    def __init__(self, folder: StageFolder, label: str, start: int, steps: int, schedule: optax.Schedule) -> None:
        self._path = path = folder.metrics
        # Steps logged after the last checkpoint are about to be run again.
        self._rows = [row for row in files.read_json_lines(path) if row["step"] <= start] if path.exists() else []
        self._events = tensorboardX.SummaryWriter(str(folder.events), purge_step=start + 1)
        self._rates = np.asarray(schedule(np.arange(steps)))
        self._pending: list[dict[str, Any]] = []
        self._since = time.monotonic()
        self._bar = progress.bar(label, steps, "step", initial=start)

    def add(self, step: int, tokens: int, metrics: dict[str, jax.Array]) -> None:
        # Waiting for the step before keeps the device busy, and the bar no more than one step ahead of it.
        jax.block_until_ready(self._pending[-1:])
        self._pending.append({"step": step, **metrics, "learning_rate": self._rates[step - 1], "tokens": tokens})
        self._bar.update()

    def flush(self) -> None:
        """Writes the pending steps. Raises if one diverged, so that its weights are never saved."""
        if not self._pending:
            return
        rows = [{key: np.asarray(value).item() for key, value in row.items()} for row in jax.device_get(self._pending)]
        for row in rows:
            if not math.isfinite(row["loss"] + row["gradient_norm"]):
                raise InputError(
                    f"Training diverged at step {row['step']}: the loss is {row['loss']} and the gradient's norm "
                    f"{row['gradient_norm']}. Earlier checkpoints are kept. "
                    "Try a lower --config.learning_rate, in a new --workdir."
                )
        now = time.monotonic()
        rate = sum(row["tokens"] for row in rows) / (now - self._since)
        rows = [row | {"tokens_per_second": round(rate)} for row in rows]
        self._rows += rows
        self._pending, self._since = [], now
        files.write_json_lines(self._path, self._rows)
        for row in rows:
            for name in ("loss", "gradient_norm", "learning_rate", "tokens_per_second"):
                self._events.add_scalar(name, row[name], row["step"])
        self._events.flush()
        loss = sum(row["loss"] for row in rows) / len(rows)
        self._bar.set_postfix_str(f"loss {loss:.3f}, {rate:,.0f} tokens/s", refresh=False)

    def close(self) -> None:
        self._events.close()
        self._bar.close()
