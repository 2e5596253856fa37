"""Passes of a few compiled shapes, for a CPU, which pays for all padding and gains nothing from many rows."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from corefqa_jax.core import step
from corefqa_jax.core.batching import packing
from corefqa_jax.core.batching.rows import Array, Batch, Row
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.runtime.devices import CPU_PACKED_LENGTH

_LENGTH_UNIT = 32
_MOST_SHAPES = 8
_COMPILING = 7000 * 768**2
"""Compiling a shape takes about as long as training on 7,000 tokens of width 768."""


class PassShape(NamedTuple):
    """How much of a microbatch goes through the network: its first rows, and the first tokens of each."""

    rows: Array
    length: Array

    def holds(self, other: "PassShape") -> Array:
        return (other.rows <= self.rows) & (other.length <= self.length)


@dataclasses.dataclass(frozen=True)
class Trimmed:
    """Accumulates gradients with each microbatch cut to the first of the `shapes` that holds it."""

    shapes: tuple[PassShape, ...]

    def __call__(self, gradient: step.Gradient, batch: Batch) -> Any:
        def added(sums: Any, chosen: jax.Array, shape: PassShape) -> Any:
            indices = jnp.flatnonzero(chosen, size=len(chosen))

            def add(turn: Array, sums: Any) -> Any:
                trimmed = jax.tree.map(lambda x: x[indices[turn], : shape.rows, : shape.length], batch)
                return optax.tree.add(sums, gradient(trimmed, indices[turn]))

            return jax.lax.fori_loop(0, chosen.sum(), add, sums)

        filled = (batch.rows.segments > 0).sum(-1)
        needs = PassShape((filled > 0).sum(-1), filled.max(-1))
        sums, waiting = step.zeros(gradient, batch), needs.rows > 0
        for shape in self.shapes:
            sums, waiting = added(sums, waiting & shape.holds(needs), shape), waiting & ~shape.holds(needs)
        return sums


def passes(spec: ModelSpec, packed: Sequence[Row]) -> list[list[Row]]:
    """An update's windows in passes of one row, or else of the rows of one joined question."""
    together = [list(rows) for _, rows in itertools.groupby(packed, lambda row: row[0].question)]
    several = [rows for rows in together if len(rows) > 1 and spec.windows.joined]
    alone = [window for rows in together if rows not in several for row in rows for window in row]
    room = min(spec.windows.length, CPU_PACKED_LENGTH)
    repacked = packing.pack(np.array(list(map(len, alone)), int), room)
    return several + [[[alone[index] for index in row]] for row in repacked]


def needed(rows: Sequence[Row]) -> PassShape:
    return PassShape(len(rows), max(sum(map(len, row)) for row in rows))


def slots(needs: Iterable[PassShape], shapes: Sequence[PassShape]) -> int:
    """The tokens and padding that are run, if each pass takes the first shape that holds it."""
    return sum(math.prod(next(each for each in shapes if each.holds(need))) for need in needs)


def worth_compiling(
    spec: ModelSpec, needs: Iterable[PassShape], whole: PassShape, whole_passes: int
) -> list[PassShape]:
    """The shapes that each save more than they take to compile, from the cheapest to the `whole` one.

    There are none if they would not together beat the `whole_passes` that the same windows take untrimmed.
    """
    width = spec.architecture.width

    def work(shape: PassShape) -> float:
        # Attention takes as long as the rest of a layer once a row is about twice as long as the layer is wide.
        return math.prod(shape) * width**2 * (1 + shape.length / (2 * width))

    def cost(shapes: Sequence[PassShape]) -> float:
        run = (count * min(work(each) for each in shapes if each.holds(need)) for need, count in rounded.items())
        return _COMPILING * len(shapes) + sum(run)

    rounded = collections.Counter(
        PassShape(rows, min(-(-length // _LENGTH_UNIT) * _LENGTH_UNIT, whole.length)) for rows, length in needs
    )
    chosen = [whole]
    while len(chosen) < _MOST_SHAPES:
        more = min(([*chosen, shape] for shape in sorted(rounded)), key=cost)
        if cost(more) >= cost(chosen):
            break
        chosen = more
    return sorted(chosen, key=work) if len(chosen) > 1 and cost(chosen) < whole_passes * work(whole) else []
