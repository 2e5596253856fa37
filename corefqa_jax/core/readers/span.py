"""The span reader: one start and one end, as in the Hugging Face SQuAD recipe that the paper uses.

Window by window it is that recipe. With joined windows it learns every part of an answer, and gives the likeliest.
"""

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
from corefqa_jax.core.encoders.layers import ACTIVATIONS, BERT_INIT, Key, layer_norm
from corefqa_jax.core.encoders.stack import Hidden
from corefqa_jax.core.readers import joined_span, places
from corefqa_jax.core.readers.decoding import Prediction, Span, best_span
from corefqa_jax.core.recipe import Architecture, Decoding, ModelSpec

POINTS = False


class SpanHead(nnx.Module):
    """Two separate maps, as in TASE, whose optimiser clips each tensor's gradient by itself."""

    def __init__(self, shape: Architecture, start: nnx.Linear, end: nnx.Linear, rngs: nnx.Rngs) -> None:
        self.start = start
        self.end = end
        self.transforms, self.activation = shape.answer_transform, shape.answer_activation
        if self.transforms:
            self.inner = nnx.Linear(shape.width, shape.width, use_bias=False, kernel_init=BERT_INIT, rngs=rngs)
            self.norm = layer_norm(shape, rngs, bias=False)

    def __call__(self, hidden: jax.Array) -> tuple[jax.Array, jax.Array]:
        if self.transforms:
            hidden = self.norm(ACTIVATIONS[self.activation](self.inner(hidden)))
        return self.start(hidden)[..., 0], self.end(hidden)[..., 0]


class Heads(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        start, end = (nnx.Linear(spec.architecture.width, 1, kernel_init=BERT_INIT, rngs=rngs) for _ in range(2))
        self.span = SpanHead(spec.architecture, start, end, rngs)

    def __call__(self, hidden: Hidden, rows: Rows, key: Key) -> PerToken:
        start, end = self.span(hidden.last)
        return {"start": start, "end": end}


def trained_gold(question: Question) -> tuple[Gold, ...]:
    return question.gold[:1]


def _window_targets(window: Window) -> PerToken:
    """The first gold span if it lies wholly in the window, and otherwise the window's first token."""
    held = [gold.pieces for gold in trained_gold(window.question) if window.holds(gold.pieces)]
    first, after = window.positions_of(held[0]) if held else (0, 1)
    positions = np.arange(len(window))
    return {"start": positions == first, "end": positions == after - 1}


def targets(spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
    return places.targets(windows) if spec.windowing.joined else list(map(_window_targets, windows))


def ideal_outputs(spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
    marked = targets(spec, windows)
    if spec.windowing.joined:
        return joined_span.ideal_logits(marked)
    return [{side: np.where(marks, 0.0, -30.0) for side, marks in each.items()} for each in marked]


def losses(spec: ModelSpec, logits: PerToken, targets: PerToken, rows: Rows) -> dict[str, jax.Array]:
    """The mean of the start's cross-entropy and the end's."""
    if spec.windowing.joined:
        questions = segments.Questions(rows.segments, targets["continues"][:, 0])
        log_probability = joined_span.log_likelihood(logits, targets, rows, questions)
        return {"loss": jnp.where(questions.counted, -log_probability / 2, 0.0)}

    def cross_entropy(side: str) -> jax.Array:
        log_probs = segments.log_softmax(logits[side], rows.segments > 0, rows.segments)
        return -segments.total(jnp.where(targets[side], log_probs, 0.0), rows.segments)

    return {"loss": (cross_entropy("start") + cross_entropy("end")) / 2}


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


def _best_of_windows(
    windows: Sequence[Window], logits: Sequence[PerToken], decoding: Decoding, may_abstain: bool
) -> tuple[float, Range] | None:
    """The highest raw logit sum of any window: a softmax would lift junk in a window with no answer."""
    owners = most_central(windows)
    candidates = []
    for index, (window, own) in enumerate(zip(windows, logits, strict=True)):
        may_start = owners[window.start : window.end] == index if decoding.central_start else True
        if found := best_span(window, own["start"], own["end"], decoding.max_answer, may_start):
            candidates.append((*found, index))
    if not candidates:
        return None
    score, pieces, index = max(candidates, key=lambda candidate: candidate[0])
    if may_abstain and score < min(own["start"][0] + own["end"][0] for own in logits):
        return None
    first, after = windows[index].positions_of(pieces)
    log_probability = log_softmax(logits[index]["start"])[first] + log_softmax(logits[index]["end"])[after - 1]
    return log_probability, windows[index].question.passage.characters_of(pieces)


def _best_of_passage(
    windows: Sequence[Window], logits: Sequence[PerToken], decoding: Decoding, may_abstain: bool
) -> tuple[float, Range] | None:
    distribution = joined_span.distribution(windows, logits)
    found = joined_span.best_answer(windows, distribution, decoding.max_answer)
    return None if found and may_abstain and found[0] < distribution.no_answer else found


def decode(spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken], may_abstain: bool) -> Prediction:
    choose = _best_of_passage if spec.windowing.joined else _best_of_windows
    if not (found := choose(windows, logits, spec.decoding, may_abstain)):
        return Prediction((), "span")
    passage, (log_probability, characters) = windows[0].question.passage, found
    if spec.decoding.whole_words:
        characters = _widened(passage.text, characters)
    return Prediction((Span.of(passage, characters, log_probability),), "span")
