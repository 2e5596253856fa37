"""Lower layers that read a question and its passage apart (DeFormer: Cao et al. 2020), and the layers above them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from corefqa_jax.core import network
from corefqa_jax.core.batching import windows
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.core.encoders.stack import Hidden
from corefqa_jax.core.network import FROZEN_LAYERS, LAYERS, STACKED, Params
from corefqa_jax.core.recipe import ModelSpec, Windows
from corefqa_jax.older import bridge

_SHARED_LAYERS = "encoder.shared."
_PASSAGE_POSITION = 24
"""Where a passage's positions start: about where the encoder is used to finding it, behind a question."""


class Text(NamedTuple):
    """What the embeddings take, with one entry a token."""

    ids: np.ndarray
    positions: np.ndarray
    types: np.ndarray


Encode = Callable[[Text], np.ndarray]


def as_stored(frozen: Params, count: int) -> Params:
    """The shapes of a run's frozen weights, of which the `count` shared layers were a stack apart."""
    shapes: Params = {}
    for name, weight in frozen.items():
        parts = {name: weight.shape}
        if name.startswith(FROZEN_LAYERS):
            sizes = {name.replace(FROZEN_LAYERS, _SHARED_LAYERS): count, name: len(weight) - count}
            parts = {part: (size, *weight.shape[1:]) for part, size in sizes.items() if size}
        shapes |= {part: jax.ShapeDtypeStruct(shape, weight.dtype) for part, shape in parts.items()}
    return shapes


def restacked(params: Params) -> Params:
    """With any stack of shared layers put under the frozen ones, as today's models have them."""
    found = dict(params)
    for shared in [name for name in params if name.startswith(_SHARED_LAYERS)]:
        frozen = shared.replace(_SHARED_LAYERS, FROZEN_LAYERS)
        found[frozen] = jnp.concatenate([found.pop(name) for name in (shared, frozen) if name in found])
    return found


def _with_layers(spec: ModelSpec, layers: int, frozen: int) -> ModelSpec:
    shape = dataclasses.replace(spec.architecture, layers=layers)
    return dataclasses.replace(spec, architecture=shape, frozen_layers=frozen)


def _encoded(spec: ModelSpec, params: Params, rows: Rows, states: jax.Array | None) -> Hidden:
    encoder = network.module(spec, {name: params[name] for name in network.shapes(spec)}).encoder
    return encoder(encoder.embed(rows) if states is None else states, rows, None, False)


def lower(spec: ModelSpec, count: int, params: Params, rows: Rows) -> jax.Array:
    spec = dataclasses.replace(_with_layers(spec, count, 0), adapter_rank=0)
    own = {name: weight for name, weight in params.items() if not name.startswith(STACKED)}
    own |= {name.replace(FROZEN_LAYERS, LAYERS): w[:count] for name, w in params.items() if FROZEN_LAYERS in name}
    with network.precision(spec):
        return _encoded(spec, own, rows, None).last.astype(spec.dtype)


def upper(spec: ModelSpec, count: int, params: Params, rows: Rows, states: jax.Array) -> Hidden:
    spec = _with_layers(spec, spec.architecture.layers - count, spec.frozen_layers - count)
    own = params | {name: weight[count:] for name, weight in params.items() if name.startswith(FROZEN_LAYERS)}
    states = states.astype(jnp.float32)
    if bridge.MARKS in params:
        states += bridge.change(params, rows, states)
    return _encoded(spec, own, rows, states)


def as_rows(text: Text, shape: tuple[int, int]) -> Rows:
    ids, positions, types, segments, styles = np.zeros((5, *shape), np.int32)
    at = 0, slice(len(text.ids))
    ids[at], positions[at], types[at], segments[at] = *text, 1
    in_question, in_passage, continues = np.zeros((3, *shape), bool)
    return Rows(ids, positions, types, segments, in_question, in_passage, continues, styles)


def question_states(encode: Encode, question: Question) -> np.ndarray:
    """Those of all of a window that comes before the passage."""
    ids = np.concatenate([question.template.before, question.ids, question.template.between])
    return encode(Text(ids, np.arange(len(ids)), np.zeros(len(ids), int)))


def passage_states(encode: Encode, question: Question, windowing: Windows) -> np.ndarray:
    """Each token's state from the window where it is most central, and then those of the closing special tokens."""
    template = question.template
    before = len(template.before) + len(template.between)
    skipped = min(_PASSAGE_POSITION - before, windows.question_limit(windowing))
    even = dataclasses.replace(windowing, length=windowing.length - skipped, joined=True)
    cut: Sequence[Window] = windows.cut(Question(np.zeros(0, np.int32), question.passage, template), even)
    owners, parts = windows.most_central(cut), []
    for index, window in enumerate(cut):
        order = np.arange(len(window))
        # The opening token stays at position 0, where the encoder rests its attention.
        positions = np.where(order < len(template.before), order, order + skipped)
        states = encode(Text(window.ids(), positions, np.where(order < before, 0, template.passage_type)))
        parts.append(states[window.passage_slice][owners[window.start : window.end] == index])
    return np.concatenate([*parts, states[cut[-1].passage_slice.stop :]])


def window_states(window: Window, question: np.ndarray, passage: np.ndarray) -> PerToken:
    parts = question, passage[window.start : window.end], passage[len(window.question.passage) :]
    return {"states": np.concatenate(parts)}
