"""Packing windows into rows, and rows into updates, from the lengths and a seed alone."""

import bisect
import collections
import functools
import math
from collections.abc import Sequence

import numpy as np

SLOTS = 16
"""The most windows that a row holds. Per-window arrays have this size."""

WindowNumbers = list[int]
"""A row, as the places of its windows in a list of all."""


def pack(lengths: np.ndarray, row_length: int, order: np.ndarray | None = None) -> list[WindowNumbers]:
    """Best-fit decreasing: rows of indices into `lengths`. `order` breaks ties between equal lengths."""
    order = np.arange(len(lengths)) if order is None else order
    order = order[np.argsort(-lengths[order], kind="stable")]
    rows: list[WindowNumbers] = []
    rows_by_room: dict[int, list[WindowNumbers]] = collections.defaultdict(list)
    rooms: list[int] = []
    for index, length in zip(order.tolist(), lengths[order].tolist(), strict=True):
        at = bisect.bisect_left(rooms, length)
        if at == len(rooms):
            rows.append([])
            room, row = row_length, rows[-1]
        else:
            room = rooms[at]
            row = rows_by_room[room].pop()
            if not rows_by_room[room]:
                del rooms[at]
        row.append(index)
        if len(row) < SLOTS:
            if not rows_by_room[room - length]:
                bisect.insort(rooms, room - length)
            rows_by_room[room - length].append(row)
    return rows


class DataOrder:
    """The rows of every update of a stage. The step number is the whole of the data position.

    An epoch's rows are shared evenly among as many updates as give the batch size on average. Where
    windows are so short that rows are fewer than updates, rows are split until each update has one.
    """

    def __init__(self, lengths: Sequence[int], row_length: int, units: int, batch_size: int, seed: int) -> None:
        """`units` is how many things the batch size counts: questions, or windows."""
        self._lengths = np.asarray(lengths)
        self._row_length = row_length
        self._seed = seed
        self._epoch = functools.lru_cache(maxsize=1)(self._order_epoch)
        self.steps_per_epoch = math.ceil(units / batch_size)
        # Only ties are shuffled before packing, so every epoch has as many rows as the first.
        self.rows_per_epoch = sum(map(len, self._epoch(0)))
        self.max_rows = math.ceil(self.rows_per_epoch / self.steps_per_epoch)

    def _order_epoch(self, epoch: int) -> list[list[WindowNumbers]]:
        random = np.random.default_rng([self._seed, epoch])
        rows = pack(self._lengths, self._row_length, random.permutation(len(self._lengths)))
        while len(rows) < self.steps_per_epoch:
            rows.sort(key=len, reverse=True)
            for row in rows[: self.steps_per_epoch - len(rows)]:
                if len(row) > 1:
                    rows.append(row[1::2])
                    del row[1::2]
        shuffled = [rows[index] for index in random.permutation(len(rows))]
        bounds = [len(rows) * update // self.steps_per_epoch for update in range(self.steps_per_epoch + 1)]
        return [shuffled[bounds[update] : bounds[update + 1]] for update in range(self.steps_per_epoch)]

    def rows(self, step: int) -> list[WindowNumbers]:
        """The rows of the update that follows `step` finished ones."""
        epoch, update = divmod(step, self.steps_per_epoch)
        return self._epoch(epoch)[update]
