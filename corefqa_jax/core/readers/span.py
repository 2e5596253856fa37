"""The span reader: one start and one end, as in the Hugging Face SQuAD recipe that the paper uses.

Window by window it is that recipe. With joined windows it learns every part of an answer, and gives the likeliest.
"""

import re
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Gold, Question, Window, most_central
from corefqa_jax.core.encoders.layers import ACTIVATIONS, BERT_INIT, Key, LayerNorm
from corefqa_jax.core.encoders.stack import Hidden
from corefqa_jax.core.readers import occurrences, span_softmax
from corefqa_jax.core.readers.decoding import Prediction, Span
from corefqa_jax.core.recipe import ModelSpec


class SpanHead(nnx.Module):
    """Two separate maps, as in TASE, whose optimiser clips each tensor's gradient by itself."""

    def __init__(self, spec: ModelSpec, start: nnx.Linear, end: nnx.Linear, rngs: nnx.Rngs) -> None:
        shape = spec.architecture
        self.start = start
        self.end = end
        self.transforms, self.activation = shape.answer_transform, shape.answer_activation
        if self.transforms:
            self.inner = nnx.Linear(shape.width, shape.width, use_bias=False, kernel_init=BERT_INIT, rngs=rngs)
            self.norm = LayerNorm(spec, rngs, bias=False)

    def __call__(self, hidden: jax.Array) -> tuple[jax.Array, jax.Array]:
        if self.transforms:
            hidden = self.norm(ACTIVATIONS[self.activation](self.inner(hidden)))
        return self.start(hidden)[..., 0], self.end(hidden)[..., 0]


class Heads(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        start, end = (nnx.Linear(spec.architecture.width, 1, kernel_init=BERT_INIT, rngs=rngs) for _ in range(2))
        self.span = SpanHead(spec, start, end, rngs)

    def __call__(self, hidden: Hidden, rows: Rows, key: Key) -> PerToken:
        start, end = self.span(hidden.last)
        return {"start": start, "end": end}


def trained_gold(question: Question) -> tuple[Gold, ...]:
    return question.gold[:1]


def targets(spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
    if spec.windows.joined:
        return occurrences.span_targets(windows, occurrences.parts(windows))
    # The recipe learns the first gold span alone, and its softmax takes in the question too.
    (window,) = windows
    held = [gold.tokens for gold in trained_gold(window.question) if window.holds(gold.tokens)]
    (own,) = occurrences.span_targets(windows, [occurrences.Part(held, [])])
    return [own | {"read": np.arange(len(window)) > 0}]


ideal_outputs = span_softmax.ideal_logits


def losses(spec: ModelSpec, logits: PerToken, targets: PerToken, rows: Rows) -> dict[str, jax.Array]:
    """The mean of the start's cross-entropy and the end's."""
    questions = segments.Questions(rows)
    log_probability = span_softmax.log_likelihood(logits, targets, rows, questions)
    return {"loss": jnp.where(questions.counted, -log_probability / 2, 0.0)}


def _widened(text: str, characters: Range) -> Range:
    """The paper's code's result for an answer with a capital or inner punctuation: whole spaced words."""
    start, end = characters
    answer = text[start:end]
    if answer == answer.lower() and not re.search(r"[^\w\s]\S|\S[^\w\s]", answer):
        return characters
    while start > 0 and not text[start - 1].isspace():
        start -= 1
    while end < len(text) and not text[end].isspace():
        end += 1
    return start, end


def decode(spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken], may_abstain: bool) -> Prediction:
    """Groups of windows are compared by raw logits, since a softmax would lift junk in one that has no answer."""
    question, owners = windows[0].question, most_central(windows)
    answers, no_answer = [], np.inf
    for index, (group, own) in enumerate(span_softmax.grouped(spec, windows, logits)):
        found = span_softmax.distribution(group, own, with_question=not spec.windows.joined)
        if spec.decoding.central_start:
            found.start[owners[group[0].start : group[0].end] != index] = -np.inf
        no_answer = min(no_answer, found.no_answer + found.normaliser)
        if best := span_softmax.best_answer(spec, question, found):
            answers.append((best[0] + found.normaliser, *best))
    if not answers:
        return Prediction(())
    logit, log_probability, characters = max(answers, key=lambda answer: answer[0])
    if may_abstain and logit < no_answer:
        return Prediction(())
    if spec.decoding.whole_words:
        characters = _widened(question.passage.text, characters)
    return Prediction((Span.of(question.passage, characters, log_probability),))
