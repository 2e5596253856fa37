"""The span reader: one start and one end, as in the Hugging Face SQuAD recipe that the paper uses."""

import re
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from scipy.special import log_softmax

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.pieces import Range
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Gold, Question, Window, most_central
from corefqa_jax.core.encoders.layers import BERT_INIT, Key
from corefqa_jax.core.readers.decoding import Prediction, Span, best_span
from corefqa_jax.core.recipe import Decoding, ModelSpec


class SpanHead(nnx.Module):
    """Two separate maps, as in TASE, whose optimiser clips each tensor's gradient by itself."""

    def __init__(self, start: nnx.Linear, end: nnx.Linear) -> None:
        self.start = start
        self.end = end

    def __call__(self, hidden: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.start(hidden)[..., 0], self.end(hidden)[..., 0]


class Heads(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        width = spec.architecture.width
        self.span = SpanHead(*(nnx.Linear(width, 1, kernel_init=BERT_INIT, rngs=rngs) for _ in range(2)))

    def __call__(self, hidden: jax.Array, rows: Rows, key: Key) -> PerToken:
        start, end = self.span(hidden)
        return {"start": start, "end": end}


def trained_gold(question: Question) -> tuple[Gold, ...]:
    return question.gold[:1]


def targets(window: Window) -> PerToken:
    """The first gold span if it lies wholly in the window, and otherwise the window's first token."""
    held = [gold.pieces for gold in trained_gold(window.question) if window.holds(gold.pieces)]
    first, after = window.positions_of(held[0]) if held else (0, 1)
    positions = np.arange(len(window))
    return {"start": positions == first, "end": positions == after - 1}


def ideal_outputs(window: Window) -> PerToken:
    return {name: np.where(marks, 0.0, -30.0) for name, marks in targets(window).items()}


def loss(outputs: PerToken, targets: PerToken, rows: Rows) -> jax.Array:
    def cross_entropy(side: str) -> jax.Array:
        log_probs = segments.log_softmax(outputs[side], rows.segments > 0, rows.segments)
        return -segments.total(jnp.where(targets[side], log_probs, 0.0), rows.segments)

    return (cross_entropy("start") + cross_entropy("end")) / 2


def _widened(text: str, characters: Range) -> Range:
    """The released code's result for an answer with a capital or inner punctuation: whole spaced words."""
    start, end = characters
    answer = text[start:end]
    if answer == answer.lower() and not re.search(r"[^\w\s]\S|\S[^\w\s]", answer):
        return characters
    while start > 0 and not text[start - 1].isspace():
        start -= 1
    while end < len(text) and not text[end].isspace():
        end += 1
    return start, end


def decode(windows: Sequence[Window], outputs: Sequence[PerToken], decoding: Decoding, may_abstain: bool) -> Prediction:
    """The highest raw logit sum of any window: a softmax would lift junk in a window with no answer."""
    owners = most_central(windows)
    candidates = []
    for index, (window, output) in enumerate(zip(windows, outputs, strict=True)):
        may_start = owners[window.start : window.end] == index if decoding.central_start else True
        if found := best_span(window, output["start"], output["end"], decoding.max_answer, may_start):
            candidates.append((*found, index))
    if not candidates:
        return Prediction((), "span")
    score, pieces, index = max(candidates, key=lambda candidate: candidate[0])
    if may_abstain and score < min(output["start"][0] + output["end"][0] for output in outputs):
        return Prediction((), "span")

    passage = windows[index].question.passage
    characters = passage.characters_of(pieces)
    if decoding.whole_words:
        characters = _widened(passage.text, characters)
    first, after = windows[index].positions_of(pieces)
    log_probability = log_softmax(outputs[index]["start"])[first] + log_softmax(outputs[index]["end"])[after - 1]
    return Prediction((Span.of(passage, characters, log_probability),), "span")
