"""TASE IO+SSE (Segal et al. 2020): a tag head and a span head, mixed by a selector that has no labels.

The original reads the first 512 pieces alone. Here each window learns the gold spans that lie wholly in it,
and one that holds none learns to say so: all O from the tag head, the first token from the span head.
"""

import collections
import itertools
import math
import re
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from scipy.special import log_softmax

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.pieces import Passage, Range
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Gold, Question, Window, most_central
from corefqa_jax.core.encoders.layers import Key, dropout, split_key
from corefqa_jax.core.readers.decoding import Prediction, Span, best_span
from corefqa_jax.core.readers.span import SpanHead
from corefqa_jax.core.recipe import Decoding, ModelSpec

_SPAN, _TAGS = 0, 1
_OUTSIDE, _INSIDE = 0, 1
_CHOICES = 32
"""The most correct taggings, or spans, that a window has. Gold with offsets nearly always gives one."""


def _linear(fan_in: int, fan_out: int, rngs: nnx.Rngs) -> nnx.Linear:
    """A layer that starts as PyTorch's does."""

    def uniform(key: jax.Array, shape: Sequence[int], dtype: jnp.dtype = jnp.float32) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)

    return nnx.Linear(fan_in, fan_out, kernel_init=uniform, bias_init=uniform, rngs=rngs)


class _Classifier(nnx.Module):
    """The logits of two classes."""

    def __init__(self, fan_in: int, width: int, rate: float, rngs: nnx.Rngs) -> None:
        self.inner = _linear(fan_in, width, rngs)
        self.out = _linear(width, 2, rngs)
        self.rate = rate

    def __call__(self, x: jax.Array, key: Key) -> jax.Array:
        return self.out(dropout(jax.nn.relu(self.inner(x)), self.rate, key))


class Heads(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        width = spec.architecture.width
        self.passage_summary = _linear(width, 1, rngs)
        self.question_summary = _linear(width, 1, rngs)
        self.selector = _Classifier(2 * width, width, spec.dropout.head, rngs)
        self.span = SpanHead(_linear(width, 1, rngs), _linear(width, 1, rngs))
        self.tagger = _Classifier(width, min(width, 1024), spec.dropout.head, rngs)
        if spec.tag_prior:
            self.tagger.out.bias = nnx.Param(jnp.log(jnp.array([1 - spec.tag_prior, spec.tag_prior])))

    def __call__(self, hidden: jax.Array, rows: Rows, key: Key) -> PerToken:
        """Logits: `start` and `end` [R, T]; `tags` and the window's `head` [R, T, 2]."""
        selector_key, tagger_key = split_key(key, 2)

        def summary(scorer: nnx.Linear, tokens: jax.Array) -> jax.Array:
            weights = jnp.exp(segments.log_softmax(scorer(hidden)[..., 0], tokens, rows.segments))
            return segments.total(weights[..., None] * hidden, rows.segments)

        summaries = (summary(self.passage_summary, rows.in_passage), summary(self.question_summary, rows.in_question))
        head = self.selector(jnp.concatenate(summaries, -1), selector_key)
        start, end = self.span(hidden)
        tags = self.tagger(hidden, tagger_key)
        return {"head": segments.spread(head, rows.segments), "start": start, "end": end, "tags": tags}


def trained_gold(question: Question) -> tuple[Gold, ...]:
    return question.gold


def _taggings(held: Sequence[Gold]) -> list[Sequence[Range]]:
    """Each way to pick at least one place for every distinct string. Past the limit, only "all of them"."""
    places: dict[str, dict[Range, None]] = collections.defaultdict(dict)
    for gold in held:
        places[gold.text.casefold()][gold.pieces] = None
    if math.prod(2 ** len(each) - 1 for each in places.values()) > _CHOICES:
        return [[gold.pieces for gold in held]]
    subsets = [
        [subset for size in range(len(each)) for subset in itertools.combinations(each, size + 1)]
        for each in places.values()
    ]
    return [sum(choice, ()) for choice in itertools.product(*subsets)]


def targets(window: Window) -> PerToken:
    """Column k of `tags` is the k-th correct tagging, and of `start` and `end` the k-th correct span.

    The first token is never tagged, so its entry in `tags` says whether the column is in use.
    """
    question = window.question
    held = [gold for gold in question.gold if window.holds(gold.pieces)]
    places = list(dict.fromkeys(gold.pieces for gold in held))[:_CHOICES]
    if not held:
        spans = [(0, 1)]
    elif question.alternatives or len(question.gold) == 1:
        spans = [window.positions_of(pieces) for pieces in places]
    else:
        spans = []
    taggings = [[pieces] for pieces in places] if held and question.alternatives else _taggings(held)

    start, end, tags = np.zeros((3, len(window), _CHOICES), bool)
    for column, (first, after) in enumerate(spans):
        start[first, column] = end[after - 1, column] = True
    # Nested spans can give one tagging twice, which would count its probability twice.
    distinct = {frozenset(at for pieces in each for at in range(*window.positions_of(pieces))) for each in taggings}
    for column, inside in enumerate(sorted(map(sorted, distinct))):
        tags[[0, *inside], column] = True
    return {"start": start, "end": end, "tags": tags}


def ideal_outputs(window: Window) -> PerToken:
    marks = targets(window)
    inside = marks["tags"].any(-1)
    one_span = window.question.alternatives or len(window.question.gold) == 1
    sure = {
        "start": marks["start"][:, 0],
        "end": marks["end"][:, 0],
        "tags": np.stack([~inside, inside], -1),
        "head": np.tile([one_span, not one_span], (len(window), 1)),
    }
    return {name: np.where(values, 0.0, -30.0) for name, values in sure.items()}


def loss(outputs: PerToken, targets: PerToken, rows: Rows) -> jax.Array:
    """-log(p(span head) P(any correct span) + p(tag head) P(any correct tagging))."""

    def total(values: jax.Array, where: jax.Array) -> jax.Array:
        return segments.total(jnp.where(where, values, 0.0), rows.segments)

    def log_any(log_probs: jax.Array, marks: jax.Array) -> jax.Array:
        in_use = segments.total(marks, rows.segments) > 0
        return jax.nn.logsumexp(jnp.where(in_use, log_probs, segments.LOG_ZERO), -1)

    allowed = rows.in_passage | (rows.positions == 0)
    start, end = (segments.log_softmax(outputs[side], allowed, rows.segments) for side in ("start", "end"))
    spans = total(start[..., None], targets["start"]) + total(end[..., None], targets["end"])
    tags = jax.nn.log_softmax(outputs["tags"])
    tags = jnp.where(targets["tags"], tags[..., _INSIDE, None], tags[..., _OUTSIDE, None])
    taggings = total(tags, rows.in_passage[..., None])
    head = total(jax.nn.log_softmax(outputs["head"]), (rows.positions == 0)[..., None])
    return -jnp.logaddexp(
        head[..., _SPAN] + log_any(spans, targets["start"]), head[..., _TAGS] + log_any(taggings, targets["tags"])
    )


def _log_probabilities(window: Window, logits: PerToken) -> PerToken:
    allowed = np.zeros(len(window), bool)
    allowed[0] = allowed[window.passage_slice] = True
    sides = {side: log_softmax(np.where(allowed, logits[side], -np.inf)) for side in ("start", "end")}
    return sides | {name: log_softmax(logits[name], -1) for name in ("head", "tags")}


def _log_empty(window: Window, output: PerToken) -> float:
    head = output["head"][0]
    all_outside = output["tags"][window.passage_slice, _OUTSIDE].sum(dtype=np.float64)
    return np.logaddexp(head[_SPAN] + output["start"][0] + output["end"][0], head[_TAGS] + all_outside)


def _runs(passage: Passage, inside: np.ndarray) -> Iterator[Range]:
    """An I piece adds its whole word to the open span, and an O piece closes the span."""
    run: Range | None = None
    for piece in np.flatnonzero(inside).tolist():
        if run and piece < run[1]:
            continue
        first, after = np.searchsorted(passage.words, [passage.words[piece], passage.words[piece] + 1]).tolist()
        if run and piece > run[1]:
            yield run
            run = None
        run = (run[0] if run else first, after)
    if run:
        yield run


def _pruned(spans: Sequence[Span]) -> tuple[Span, ...]:
    """Less repeats, and less spans that are whole words of another."""
    distinct: dict[str, Span] = {}
    for span in spans:
        distinct.setdefault(span.text.casefold(), span)
    # A novel may have thousands, so each is compared only with those that hold its rarest word.
    holding = collections.defaultdict(list)
    for text in distinct:
        for word in set(re.findall(r"\w+", text)):
            holding[word].append(text)

    def is_inside_another(text: str) -> bool:
        others = min((holding[word] for word in re.findall(r"\w+", text)), key=len, default=distinct)
        whole = rf"(?<!\w){re.escape(text)}(?!\w)"
        return any(text in other and text != other and re.search(whole, other) for other in others)

    return tuple(span for text, span in distinct.items() if not is_inside_another(text))


def _decode_tags(windows: Sequence[Window], outputs: Sequence[PerToken]) -> tuple[Span, ...]:
    passage = windows[0].question.passage
    owners = most_central(windows)
    log_inside = np.zeros(len(owners), np.float32)
    for index, (window, output) in enumerate(zip(windows, outputs, strict=True)):
        own = owners[window.start : window.end] == index
        log_inside[window.start : window.end][own] = output["tags"][window.passage_slice, _INSIDE][own]
    visible = passage.visible[: len(owners)]
    inside = log_inside > math.log(0.5)
    if not (inside & visible).any():
        inside[np.where(visible, log_inside, -np.inf).argmax()] = True
    spans = []
    for first, after in _runs(passage, inside):
        kept = first + np.flatnonzero(passage.visible[first:after])
        if len(kept):
            characters = passage.characters_of((kept[0], kept[-1] + 1))
            spans.append(Span.of(passage, characters, log_inside[first:after][inside[first:after]].mean()))
    return _pruned(spans)


def decode(windows: Sequence[Window], outputs: Sequence[PerToken], decoding: Decoding, may_abstain: bool) -> Prediction:
    """The window least likely to be empty picks the head. Tags then come from the whole passage."""
    passage = windows[0].question.passage
    outputs = list(map(_log_probabilities, windows, outputs))
    log_empty = [_log_empty(window, output) for window, output in zip(windows, outputs, strict=True)]
    chosen = int(np.argmin(log_empty))
    window, output = windows[chosen], outputs[chosen]
    head = "span" if output["head"][0, _SPAN] >= output["head"][0, _TAGS] else "tags"
    if not passage.visible[: windows[-1].end].any() or (may_abstain and log_empty[chosen] > math.log(0.5)):
        return Prediction((), head)
    if head == "span" and (found := best_span(window, output["start"], output["end"], decoding.max_answer)):
        return Prediction((Span.of(passage, passage.characters_of(found[1]), found[0]),), "span")
    return Prediction(_decode_tags(windows, outputs), "tags")
