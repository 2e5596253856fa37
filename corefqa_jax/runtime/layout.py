"""How an update's rows are laid out as passes through the network, to suit the devices."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence

from jax.sharding import Mesh

from corefqa_jax.core import step
from corefqa_jax.core.batching.packing import DataOrder
from corefqa_jax.core.batching.rows import Row
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.runtime import devices, sharding, trimming
from corefqa_jax.runtime.trimming import PassShape


@dataclasses.dataclass(frozen=True)
class Layout:
    """A batch has `microbatches` of so many `rows`. If there are `trims`, each is cut to one of those shapes."""

    microbatches: int
    rows: int
    trims: tuple[PassShape, ...] = ()

    @property
    def accumulate(self) -> step.Accumulate:
        return trimming.Trimmed(self.trims) if self.trims else step.in_turn

    def laid(self, spec: ModelSpec, packed: Sequence[Row]) -> list[Row]:
        """The rows, with empty ones wherever the end of a pass would otherwise part a joined question's windows."""
        if self.trims:
            return [row for each in trimming.passes(spec, packed) for row in each + [()] * (self.rows - len(each))]
        if not spec.windows.joined:
            return list(packed)
        laid: list[Row] = []
        for _, same_question in itertools.groupby(packed, lambda row: row[0].question):
            together, room = list(same_question), -len(laid) % self.rows
            assert len(together) <= self.rows
            if len(together) > room:
                laid += [() for _ in range(room)]
            laid += together
        return laid

    def slots(self, spec: ModelSpec, packed: Sequence[Row]) -> int:
        """The tokens and the padding that the devices run for an update."""
        if self.trims:
            return trimming.slots(map(trimming.needed, trimming.passes(spec, packed)), self.trims)
        return math.ceil(len(self.laid(spec, packed)) / self.rows) * self.rows * spec.windows.length


def fewest(max_rows: int, row_shards: int, rows_per_device: int, group_size: int = 1) -> Layout:
    """The fewest microbatches that hold an update, and the fewest rows that then suffice in each.

    A microbatch holds whole groups, so `rows_per_device` rounds up to hold one.
    """
    groups, groups_a_pass = math.ceil(max_rows / group_size), max(row_shards * rows_per_device // group_size, 1)
    microbatches = math.ceil(groups / groups_a_pass)
    return Layout(microbatches, row_shards * math.ceil(group_size * math.ceil(groups / microbatches) / row_shards))


def suited(
    spec: ModelSpec, mesh: Mesh, rows_per_device: int, order: DataOrder, updates: Iterable[Sequence[Row]]
) -> Layout:
    """For a stage's `updates`. With 0 for `rows_per_device`, one CPU gets trimmed passes if those are quicker."""
    per_device = rows_per_device or devices.rows_per_device(spec, mesh)
    whole = fewest(order.max_rows, sharding.row_shards(mesh), per_device, order.group_size)
    if rows_per_device or mesh.size > 1 or not devices.is_cpu(mesh):
        return whole
    shape, all_updates = PassShape(whole.rows, spec.windows.length), list(updates)
    needs = [list(map(trimming.needed, trimming.passes(spec, packed))) for packed in all_updates]
    whole_passes = sum(whole.slots(spec, packed) for packed in all_updates) // math.prod(shape)
    trims = trimming.worth_compiling(spec, itertools.chain(*needs), shape, whole_passes)
    return Layout(max(map(len, needs)), whole.rows, tuple(trims)) if trims else whole
