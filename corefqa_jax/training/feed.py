"""A stage's input: its windows, planned into updates, as arrays of one shape."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Sequence
from typing import TypedDict

import jax
import numpy as np

from corefqa_jax.core import readers
from corefqa_jax.core.batching import packing, rows
from corefqa_jax.core.batching.rows import PerToken, StatesOf, TargetsOf
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.core.step import WEIGHT, Batch, PassShape
from corefqa_jax.runtime.devices import KERNEL_BLOCK
from corefqa_jax.storage.tokens import Tokenizer
from corefqa_jax.training import trimming
from corefqa_jax.training.trimming import Row
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import QASet

_LEAST_FITTED = 512

_log = logging.getLogger(__name__)


def with_rows_of(spec: ModelSpec, length: int) -> ModelSpec:
    """For laying out windows that are all as short as that."""
    if length >= spec.windowing.row_length or spec.shared_layers or not spec.architecture.has_long_windows:
        return spec
    return dataclasses.replace(spec, windowing=dataclasses.replace(spec.windowing, length=length))


def _in_passes(spec: ModelSpec, packed: Sequence[Row], rows_a_pass: int) -> list[Row]:
    """The rows, with empty ones wherever the end of a pass would otherwise part a joined question's windows."""
    if not spec.windowing.joined:
        return list(packed)
    laid: list[Row] = []
    for _, same_question in itertools.groupby(packed, lambda row: row[0].question):
        together, room = list(same_question), -len(laid) % rows_a_pass
        assert len(together) <= rows_a_pass
        if len(together) > room:
            laid += [() for _ in range(room)]
        laid += together
    return laid


def batch_of(
    spec: ModelSpec,
    packed: Sequence[Row],
    shape: tuple[int, int],
    states_of: StatesOf | None = None,
    weighted: bool = False,
    trimmed: bool = False,
    taught: TargetsOf | None = None,
) -> Batch:
    """Rows as arrays of `shape` (microbatches, rows in each), padded with empty rows.

    Microbatches that are to be `trimmed` hold as little as they can. `taught` gives a teacher's targets.
    """
    targets: dict[Window, PerToken] = {}
    for _, each in itertools.groupby(itertools.chain(*packed), lambda w: w.question if spec.windowing.joined else w):
        read_as_one = list(each)
        targets.update(zip(read_as_one, readers.get(spec.reader).targets(spec, read_as_one), strict=True))
    if weighted:
        targets = {w: {**own, WEIGHT: np.full(len(w), w.question.weight, np.float32)} for w, own in targets.items()}
    if taught:
        targets = {window: {**own, **taught(window)} for window, own in targets.items()}
    if trimmed:
        laid = [row for each in trimming.passes(spec, packed) for row in each + [()] * (shape[1] - len(each))]
    else:
        laid = _in_passes(spec, packed, shape[1])
    flat = math.prod(shape), spec.windowing.row_length
    batch = Batch(rows.inputs(laid, flat, states_of), rows.targets(laid, flat, targets.__getitem__))
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), batch)


def batch_shape(max_rows: int, row_shards: int, rows_per_device: int, group_size: int = 1) -> tuple[int, int]:
    """The fewest microbatches that hold an update, and the fewest rows that then suffice in each.

    A microbatch holds whole groups, so `rows_per_device` rounds up to hold one.
    """
    groups, groups_a_pass = math.ceil(max_rows / group_size), max(row_shards * rows_per_device // group_size, 1)
    microbatches = math.ceil(groups / groups_a_pass)
    return microbatches, row_shards * math.ceil(group_size * math.ceil(groups / microbatches) / row_shards)


def data_order(spec: ModelSpec, stage: Stage, questions: Sequence[Sequence[Window]]) -> packing.DataOrder:
    lengths, windowing = [list(map(len, windows)) for windows in questions], spec.windowing
    if windowing.joined:
        return packing.JoinedOrder(lengths, windowing.row_length, stage.batch_size, stage.seed, windowing.most)
    flat = list(itertools.chain(*lengths))
    units = len(questions) if stage.batch_unit == "questions" else len(flat)
    return packing.DataOrder(flat, windowing.row_length, units, stage.batch_size, stage.seed)


class Layout(TypedDict):
    """`padding` is the empty share of the packed rows; `spare_rows` that of the rows that devices run."""

    padding: float
    spare_rows: float
    microbatches: int
    rows_per_microbatch: int
    row_length: int


class FeedSummary(Layout):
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
        sets: Sequence[QASet],
        tokenizer: Tokenizer,
        weights: Sequence[Sequence[float]] = (),
    ) -> None:
        """`weights` has those of each set's questions, or none for a set whose are all 1."""
        self._is_weighted = any(weights)
        self._notes = {}
        questions: list[list[Window]] = []
        for qa_set, own in itertools.zip_longest(sets, weights):
            tally = Tally()
            kept = tokenizer.training_windows(qa_set, tally, own or ())
            tally.warn(qa_set.name)
            if not kept:
                raise InputError(f"{qa_set.name} has no question left to train on. Mend the answers named above.")
            questions += kept
            self._notes[qa_set.name] = tally.counts
        self._questions = len(questions)
        self.all_windows = [window for windows in questions for window in windows]
        self._lengths = list(map(len, self.all_windows))
        longest = max(_LEAST_FITTED, -(-max(self._lengths) // KERNEL_BLOCK) * KERNEL_BLOCK)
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

    def rows(self, step: int) -> list[list[Window]]:
        return [[self.all_windows[index] for index in row] for row in self.order.rows(step)]

    def batch(
        self,
        step: int,
        shape: tuple[int, int],
        states_of: StatesOf | None = None,
        trimmed: bool = False,
        taught: TargetsOf | None = None,
    ) -> Batch:
        return batch_of(self.spec, self.rows(step), shape, states_of, self._is_weighted, trimmed, taught)

    def windows(self, steps: range) -> list[Window]:
        return [window for step in steps for row in self.rows(step) for window in row]

    def shape(self, row_shards: int, rows_per_device: int) -> tuple[int, int]:
        return batch_shape(self.order.max_rows, row_shards, rows_per_device, self.order.group_size)

    def _rows_run(self, rows_a_pass: int, steps: int) -> int:
        laid = (_in_passes(self.spec, self.rows(step), rows_a_pass) for step in range(steps))
        return sum(math.ceil(len(each) / rows_a_pass) * rows_a_pass for each in laid)

    def _needs(self, steps: int) -> list[list[PassShape]]:
        """What each trimmed pass of each update fills."""
        return [list(map(trimming.needed, trimming.passes(self.spec, self.rows(step)))) for step in range(steps)]

    def trimmed(self) -> tuple[tuple[int, int], list[PassShape]]:
        """For one CPU: the batch's shape, and any that its microbatches are cut to."""
        (microbatches, size), needs = self.shape(1, 1), self._needs(self.steps)
        whole, whole_passes = PassShape(size, self.spec.windowing.row_length), self._rows_run(size, self.steps) // size
        trims = trimming.worth_compiling(self.spec, itertools.chain(*needs), whole, whole_passes)
        return (max(map(len, needs)) if trims else microbatches, size), trims

    def summary(self, shape: tuple[int, int], trims: Sequence[PassShape] = ()) -> FeedSummary:
        """With `trims`, all that is run in vain counts as padding."""
        epoch = self.order.steps_per_epoch
        slots = self.order.rows_per_epoch * self.spec.windowing.row_length
        if trims:
            slots = trimming.slots(itertools.chain(*self._needs(epoch)), trims)
        return {
            "steps": self.steps,
            "steps_per_epoch": epoch,
            "questions": self._questions,
            "windows": len(self.all_windows),
            "tokens": sum(self._lengths),
            "padding": 1 - sum(self._lengths) / slots,
            "spare_rows": 0.0 if trims else 1 - self.order.rows_per_epoch / self._rows_run(shape[1], epoch),
            "microbatches": shape[0],
            "rows_per_microbatch": shape[1],
            "row_length": self.spec.windowing.row_length,
            "notes": self._notes,
        }
