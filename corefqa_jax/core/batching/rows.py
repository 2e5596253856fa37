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

TargetsOf = Callable[[Window], PerToken]

StatesOf = Callable[[Window], np.ndarray]
"""What the shared layers made of each token of a window."""


class Rows(NamedTuple):
    """Each array is [R, T]. `segments` numbers a row's windows from 1, and is 0 on padding.

    For a model with shared layers, their `states` [R, T, D] take the place of the embeddings. `anaphors`
    numbers the links of each window from 1, on their last tokens.
    """

    ids: Array
    positions: Array
    types: Array
    segments: Array
    in_question: Array
    in_passage: Array
    states: Array = None
    anaphors: Array = None


def _places(rows: Sequence[Sequence[Window]]) -> Iterator[tuple[Window, int, tuple[int, slice]]]:
    for index, row in enumerate(rows):
        offset = 0
        for slot, window in enumerate(row):
            yield window, slot, (index, slice(offset, offset + len(window)))
            offset += len(window)


def inputs(rows: Sequence[Sequence[Window]], shape: tuple[int, int], states_of: StatesOf | None = None) -> Rows:
    """The encoder's input, padded with empty rows to `shape`."""
    ids, positions, types, segments, anaphors = np.zeros((5, *shape), np.int32)
    in_question, in_passage = np.zeros((2, *shape), bool)
    for window, slot, place in _places(rows):
        ids[place] = window.ids()
        positions[place] = np.arange(len(window))
        segments[place] = slot + 1
        types[place][window.passage_slice.start :] = window.question.template.passage_type
        in_question[place][window.question_slice] = True
        in_passage[place][window.passage_slice] = True
        for number, link in enumerate(window.question.links, 1):
            anaphors[place][window.passage_slice.start + link.anaphor] = number
    states = None if states_of is None else targets(rows, shape, lambda w: {"states": states_of(w)})["states"]
    return Rows(ids, positions, types, segments, in_question, in_passage, states, anaphors)


def targets(rows: Sequence[Sequence[Window]], shape: tuple[int, int], of_window: TargetsOf) -> PerToken:
    """A reader's targets, laid out as `inputs` lays out the windows."""
    packed: dict[str, np.ndarray] = {}
    for window, _, place in _places(rows):
        for name, values in of_window(window).items():
            if name not in packed:
                packed[name] = np.zeros((*shape, *values.shape[1:]), values.dtype)
            packed[name][place] = values
    return packed


def unpack(rows: Sequence[Sequence[Window]], outputs: PerToken) -> Iterator[tuple[Window, PerToken]]:
    for window, _, place in _places(rows):
        yield window, {name: values[place] for name, values in outputs.items()}
