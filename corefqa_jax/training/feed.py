"""A stage's input: its windows, planned into updates, as arrays of one shape."""

import math
from collections.abc import Sequence
from typing import TypedDict

import jax

from corefqa_jax.core import readers
from corefqa_jax.core.batching import packing, rows
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.core.step import Batch
from corefqa_jax.storage.tokens import Tokenizer
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import QASet


def batch_of(spec: ModelSpec, packed: Sequence[Sequence[Window]], shape: tuple[int, int]) -> Batch:
    """Rows as arrays of `shape` (microbatches, rows in each), padded with empty rows."""
    flat = math.prod(shape), spec.windowing.length
    batch = Batch(rows.inputs(packed, flat), rows.targets(packed, flat, readers.get(spec.reader).targets))
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), batch)


def batch_shape(max_rows: int, row_shards: int, rows_per_device: int) -> tuple[int, int]:
    """The fewest microbatches that hold an update, and the fewest rows that then suffice in each."""
    microbatches = math.ceil(max_rows / (row_shards * rows_per_device))
    return microbatches, row_shards * math.ceil(max_rows / (row_shards * microbatches))


class Layout(TypedDict):
    """`padding` is the empty share of the packed rows; `spare_rows` that of the rows that devices run."""

    padding: float
    spare_rows: float
    microbatches: int
    rows_per_microbatch: int


class FeedSummary(Layout):
    """`notes` counts, for each set, what was cut or left out."""

    steps: int
    steps_per_epoch: int
    questions: int
    windows: int
    tokens: int
    notes: dict[str, dict[str, int]]


class Feed:
    def __init__(self, spec: ModelSpec, stage: Stage, sets: Sequence[QASet], tokenizer: Tokenizer) -> None:
        self._spec = spec
        self._notes = {}
        questions: list[list[Window]] = []
        for qa_set in sets:
            tally = Tally()
            kept = tokenizer.training_windows(qa_set, tally)
            tally.warn(qa_set.name)
            if not kept:
                raise InputError(f"{qa_set.name} has no question left to train on. Mend the answers named above.")
            questions += kept
            self._notes[qa_set.name] = tally.counts
        self._questions = len(questions)
        self._windows = [window for windows in questions for window in windows]
        self._lengths = list(map(len, self._windows))
        units = len(questions) if stage.batch_unit == "questions" else len(self._windows)
        self.order = packing.DataOrder(self._lengths, spec.windowing.length, units, stage.batch_size, stage.seed)
        self.steps = min(stage.epochs * self.order.steps_per_epoch, stage.max_steps or 2**62)

    def rows(self, step: int) -> list[list[Window]]:
        return [[self._windows[index] for index in row] for row in self.order.rows(step)]

    def summary(self, shape: tuple[int, int]) -> FeedSummary:
        rows_run = sum(
            math.ceil(len(self.order.rows(step)) / shape[1]) * shape[1] for step in range(self.order.steps_per_epoch)
        )
        return {
            "steps": self.steps,
            "steps_per_epoch": self.order.steps_per_epoch,
            "questions": self._questions,
            "windows": len(self._windows),
            "tokens": sum(self._lengths),
            "padding": 1 - sum(self._lengths) / (self.order.rows_per_epoch * self._spec.windowing.length),
            "spare_rows": 1 - self.order.rows_per_epoch / rows_run,
            "microbatches": shape[0],
            "rows_per_microbatch": shape[1],
            "notes": self._notes,
        }
