"""A stage's input: its windows, planned into updates, as arrays of one shape."""

import dataclasses
import itertools
import logging
from collections.abc import Container, Mapping, Sequence
from typing import TypedDict

import jax
import numpy as np
from jax.sharding import Mesh

from corefqa_jax.core import tasks
from corefqa_jax.core.batching import packing, rows
from corefqa_jax.core.batching.rows import Batch, PerToken, Row
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.runtime import layout as layouts
from corefqa_jax.runtime.devices import KERNEL_BLOCK
from corefqa_jax.runtime.layout import Layout
from corefqa_jax.storage.tokens import Tokenizer
from data_prep.common.tally import Tally
from data_prep.coref.annotated import Corpus
from data_prep.errors import InputError
from data_prep.example import QASet

_LEAST_FITTED = 512

_log = logging.getLogger(__name__)


def fitted_length(longest: int) -> int:
    """That of a row which holds a window of so many tokens."""
    return max(_LEAST_FITTED, -(-longest // KERNEL_BLOCK) * KERNEL_BLOCK)


def with_rows_of(spec: ModelSpec, length: int) -> ModelSpec:
    """For laying out windows that are all as short as that."""
    if length >= spec.windows.length or not spec.architecture.has_long_windows:
        return spec
    return dataclasses.replace(spec, windows=dataclasses.replace(spec.windows, length=length))


def batch_of(spec: ModelSpec, packed: Sequence[Row], layout: Layout) -> Batch:
    """Rows as arrays with a first axis of microbatches, padded with empty rows."""
    targets: dict[Window, PerToken] = {}
    for group in tasks.groups(spec, itertools.chain(*packed)):
        targets.update(zip(group, tasks.get(spec.reader).targets(spec, group), strict=True))
    shape = layout.microbatches * layout.rows, spec.windows.length
    batch = rows.batch(layout.laid(spec, packed), shape, targets, bool(spec.windows.joined))
    return jax.tree.map(lambda x: x.reshape(layout.microbatches, layout.rows, *x.shape[1:]), batch)


def data_order(spec: ModelSpec, stage: Stage, questions: Sequence[Sequence[Window]]) -> packing.DataOrder:
    lengths, windowing = [list(map(len, windows)) for windows in questions], spec.windows
    if windowing.joined:
        return packing.JoinedOrder(lengths, windowing.length, stage.batch_size, stage.seed, windowing.most)
    flat = list(itertools.chain(*lengths))
    units = len(questions) if stage.batch_unit == "questions" else len(flat)
    return packing.DataOrder(flat, windowing.length, units, stage.batch_size, stage.seed)


class LayoutSummary(TypedDict):
    """`padding` is the empty share of the packed rows; `spare_rows` that of the rows that devices run."""

    padding: float
    spare_rows: float
    microbatches: int
    rows_per_microbatch: int
    row_length: int


class FeedSummary(LayoutSummary):
    """`notes` counts, for each set, what was cut or left out."""

    steps: int
    steps_per_epoch: int
    questions: int
    windows: int
    tokens: int
    notes: dict[str, dict[str, int]]


class Feed:
    def __init__(
        self,
        spec: ModelSpec,
        stage: Stage,
        sets: Mapping[str, QASet | Corpus],
        tokenizer: Tokenizer,
        weights: Mapping[str, Sequence[float]],
        warned_of: Container[str] = (),
    ) -> None:
        """`weights` has those of each set's examples, unless all are 1. The sets in `warned_of` get no warning."""
        # It loads the data and config libraries, which the GPU checks do without.
        from corefqa_jax.training import material

        self._notes = {}
        questions: list[list[Window]] = []
        for name in stage.datasets:
            dataset, tally = sets[name], Tally()
            kept = material.of(spec.reader).windows(spec, tokenizer, dataset, name, weights.get(name, ()), tally)
            if name not in warned_of:
                tally.warn(dataset.name)
            if not kept:
                raise InputError(f"{dataset.name} has no question left to train on. Mend the answers named above.")
            questions += kept
            self._notes[dataset.name] = tally.counts
        self._questions = len(questions)
        self.all_windows = [window for windows in questions for window in windows]
        self._lengths = list(map(len, self.all_windows))
        longest = fitted_length(max(self._lengths))
        self.spec = with_rows_of(spec, longest)
        usual = int(np.percentile(self._lengths, 95))
        if self.spec.architecture.has_long_windows and longest > max(4 * usual, 2 * _LEAST_FITTED):
            _log.warning(
                "Every row is as long as the longest window, %d tokens, though 95%% of them have at most %d. "
                "A lower windows.length would train far faster.",
                longest,
                usual,
            )
        self.order = data_order(self.spec, stage, questions)
        self.steps = min(stage.epochs * self.order.steps_per_epoch, stage.max_steps or 2**62)

    def rows(self, step: int) -> list[Row]:
        return [[self.all_windows[index] for index in row] for row in self.order.rows(step)]

    def layout(self, mesh: Mesh, rows_per_device: int) -> Layout:
        return layouts.suited(self.spec, mesh, rows_per_device, self.order, map(self.rows, range(self.steps)))

    def batch(self, step: int, layout: Layout) -> Batch:
        return batch_of(self.spec, self.rows(step), layout)

    def summary(self, layout: Layout) -> FeedSummary:
        epoch = self.order.steps_per_epoch
        run = sum(layout.slots(self.spec, self.rows(step)) for step in range(epoch))
        packed = run if layout.trims else self.order.rows_per_epoch * self.spec.windows.length
        return {
            "steps": self.steps,
            "steps_per_epoch": epoch,
            "questions": self._questions,
            "windows": len(self.all_windows),
            "tokens": sum(self._lengths),
            "padding": 1 - sum(self._lengths) / packed,
            "spare_rows": 1 - packed / run,
            "microbatches": layout.microbatches,
            "rows_per_microbatch": layout.rows,
            "row_length": self.spec.windows.length,
            "notes": self._notes,
        }
