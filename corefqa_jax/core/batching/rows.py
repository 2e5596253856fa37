"""Packed rows as arrays, and the way back from arrays to windows.

Shapes here and in the rest of the core: R rows, T tokens a row, S slots a row, D the encoder's width.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from corefqa_jax.core.batching.windows import Window

Array = Any
"""A NumPy array on the host or a JAX array on a device: these structures travel between the two."""

PerToken = Mapping[str, Array]
"""Named arrays with one entry a token: a reader's targets, or its outputs."""

Row = Sequence[Window]


class Rows(NamedTuple):
    """The network's input. Each array is [R, T].

    Attributes:
        segments: Numbers a row's windows from 1, and is 0 on padding.
        continues: True throughout a row whose window is joined to that of the row before.
        styles: The `style` of each token's question.
    """

    ids: Array
    positions: Array
    types: Array
    segments: Array
    in_question: Array
    in_passage: Array
    continues: Array
    styles: Array


class Batch(NamedTuple):
    """`weights` [R, T] has what each token's question counts for in the loss."""

    rows: Rows
    targets: PerToken
    weights: Array


def _slices(rows: Sequence[Row]) -> Iterator[tuple[Window, int, tuple[int, slice]]]:
    for index, row in enumerate(rows):
        offset = 0
        for slot, window in enumerate(row):
            yield window, slot, (index, slice(offset, offset + len(window)))
            offset += len(window)


def inputs(rows: Sequence[Row], shape: tuple[int, int], joined: bool = False) -> Rows:
    """Padded with empty rows to `shape`."""
    ids, positions, types, segments, styles = np.zeros((5, *shape), np.int32)
    in_question, in_passage, continues = np.zeros((3, *shape), bool)
    previous = None
    for window, slot, at in _slices(rows):
        ids[at] = window.ids()
        positions[at] = np.arange(len(window))
        segments[at] = slot + 1
        styles[at] = window.question.style
        types[at][window.passage_slice.start :] = window.question.template.passage_type
        in_question[at][window.question_slice] = True
        in_passage[at][window.passage_slice] = True
        continues[at] = joined and window.question is previous
        previous = window.question
    return Rows(ids, positions, types, segments, in_question, in_passage, continues, styles)


def laid_out(rows: Sequence[Row], shape: tuple[int, int], of_window: Callable[[Window], PerToken]) -> PerToken:
    """Each window's arrays, where `inputs` has its tokens."""
    packed: dict[str, np.ndarray] = {}
    for window, _, at in _slices(rows):
        for name, values in of_window(window).items():
            if name not in packed:
                packed[name] = np.zeros((*shape, *values.shape[1:]), values.dtype)
            packed[name][at] = values
    return packed


def batch(rows: Sequence[Row], shape: tuple[int, int], targets: Mapping[Window, PerToken], joined: bool) -> Batch:
    weights = np.zeros(shape, np.float32)
    for window, _, at in _slices(rows):
        weights[at] = window.question.weight
    return Batch(inputs(rows, shape, joined), laid_out(rows, shape, targets.__getitem__), weights)


def unpack(rows: Sequence[Row], outputs: PerToken) -> Iterator[tuple[Window, PerToken]]:
    for window, _, at in _slices(rows):
        yield window, {name: values[at] for name, values in outputs.items()}
