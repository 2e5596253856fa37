"""Packing windows into rows, and rows into updates, from the lengths and a seed alone."""

import bisect
import collections
import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

SLOTS = 16
"""The most windows that a row holds. Per-window arrays have this size."""

WindowNumbers = list[int]
"""A row, as the places of its windows in a list of all."""

Group = list[WindowNumbers]
"""Rows that go through the network in one pass."""


def _best_fit(lengths: np.ndarray, row_length: int, order: np.ndarray) -> list[WindowNumbers]:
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


def pack(lengths: np.ndarray, row_length: int, order: np.ndarray | None = None) -> list[WindowNumbers]:
    """Best-fit decreasing: rows of indices into `lengths`. `order` breaks ties between equal lengths.

    What is longer than a row has one to itself.
    """
    lengths = np.minimum(lengths, row_length)
    order = np.arange(len(lengths)) if order is None else order
    return _best_fit(lengths, row_length, order[np.argsort(-lengths[order], kind="stable")])


def _halve_until(lists: list[list[int]], count: int) -> None:
    """Halves the longest lists until there are `count`, or each has one item."""
    while len(lists) < count and any(len(each) > 1 for each in lists):
        lists.sort(key=len, reverse=True)
        for each in lists[: count - len(lists)]:
            if len(each) > 1:
                lists.append(each[1::2])
                del each[1::2]


class DataOrder:
    """The rows of every update of a stage. The step number is the whole of the data position.

    An epoch's rows are shared evenly among as many updates as give the batch size on average. Where
    windows are so short that rows are fewer than updates, rows are split until each update has one.
    """

    group_size = 1
    """The most rows that must be in one pass together."""

    def __init__(self, lengths: Sequence[int], row_length: int, units: int, batch_size: int, seed: int) -> None:
        """`units` is how many things the batch size counts: questions, or windows."""
        self._lengths = np.asarray(lengths)
        self._row_length = row_length
        self._seed = seed
        self._epoch = functools.lru_cache(maxsize=1)(self._order_epoch)
        self.steps_per_epoch = math.ceil(units / batch_size)
        # Only ties are shuffled before packing, so every epoch has as many rows and groups as the first.
        self.rows_per_epoch = sum(len(group) for update in self._epoch(0) for group in update)
        self.max_rows = self.group_size * max(map(len, self._epoch(0)))

    def _groups(self, random: np.random.Generator) -> list[Group]:
        rows = pack(self._lengths, self._row_length, random.permutation(len(self._lengths)))
        _halve_until(rows, self.steps_per_epoch)
        return [[row] for row in rows]

    def _order_epoch(self, epoch: int) -> list[list[Group]]:
        random = np.random.default_rng([self._seed, epoch])
        groups = self._groups(random)
        shuffled = [groups[index] for index in random.permutation(len(groups))]
        bounds = [len(groups) * update // self.steps_per_epoch for update in range(self.steps_per_epoch + 1)]
        return [shuffled[bounds[update] : bounds[update + 1]] for update in range(self.steps_per_epoch)]

    def rows(self, step: int) -> list[WindowNumbers]:
        """The rows of the update that follows `step` finished ones."""
        epoch, update = divmod(step, self.steps_per_epoch)
        return [row for group in self._epoch(epoch)[update] for row in group]


def group_size(longest: int, most: int) -> int:
    """Room for a question of `longest` windows. A power of two where `most` allows, as numbers of devices are."""
    return min(2 ** math.ceil(math.log2(longest)), most)


class JoinedOrder(DataOrder):
    """An order in which a question's windows travel together, each filling one of consecutive rows of a group."""

    def __init__(
        self, lengths: Sequence[Sequence[int]], row_length: int, batch_size: int, seed: int, most: int
    ) -> None:
        """`lengths` has those of each question's windows, which are numbered through all questions."""
        bounds = itertools.pairwise(itertools.accumulate(map(len, lengths), initial=0))
        questions = [range(*each) for each in bounds]
        self._single = np.array([numbers[0] for numbers in questions if len(numbers) == 1], int)
        self._several = [[[number] for number in numbers] for numbers in questions if len(numbers) > 1]
        self.group_size = group_size(max(map(len, lengths)), most)
        super().__init__(list(itertools.chain(*lengths)), row_length, len(lengths), batch_size, seed)

    def _groups(self, random: np.random.Generator) -> list[Group]:
        rows = pack(self._lengths, self._row_length, random.permutation(self._single))
        _halve_until(rows, self.steps_per_epoch - len(self._several))
        unparted = [[row] for row in rows] + self._several
        sizes = np.array(list(map(len, unparted)))
        # Sorting would put all long passages together. So the sizes come in a mixed order, the same in every epoch,
        # which keeps the number of groups, and only things of equal size change places.
        places = np.random.default_rng(self._seed).permutation(len(sizes))
        shuffled = random.permutation(len(sizes))
        order = shuffled[np.argsort(sizes[shuffled], kind="stable")][places]
        groups = _best_fit(sizes, self.group_size, order)
        _halve_until(groups, self.steps_per_epoch)
        return [[row for index in group for row in unparted[index]] for group in groups]
