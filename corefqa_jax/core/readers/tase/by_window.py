"""TASE window by window, with the paper's marginal loss.

The original reads the first 512 pieces alone. Here each window learns the gold spans that lie wholly in it,
and one that holds none learns to say so: all O from the tag head, the first token from the span head.
"""

import collections
import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.pieces import Range
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Gold, Window
from corefqa_jax.core.readers import joined_span
from corefqa_jax.core.readers.decoding import Prediction, Span, best_span
from corefqa_jax.core.readers.tase import tagging
from corefqa_jax.core.readers.tase.heads import INSIDE, OUTSIDE, SPAN, TAGS, marginal
from corefqa_jax.core.recipe import Decoding

_CHOICES = 32
"""The most correct taggings, or spans, that a window has. Gold with offsets nearly always gives one."""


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


def losses(outputs: PerToken, targets: PerToken, rows: Rows) -> dict[str, jax.Array]:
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
    tags = jnp.where(targets["tags"], tags[..., INSIDE, None], tags[..., OUTSIDE, None])
    taggings = total(tags, rows.in_passage[..., None])
    head = total(jax.nn.log_softmax(outputs["head"]), (rows.positions == 0)[..., None])
    return marginal(head, log_any(spans, targets["start"]), log_any(taggings, targets["tags"]))


def _log_probabilities(window: Window, logits: PerToken) -> PerToken:
    allowed = np.zeros(len(window), bool)
    allowed[0] = allowed[window.passage_slice] = True
    sides = {side: log_softmax(np.where(allowed, logits[side], -np.inf)) for side in ("start", "end")}
    return sides | {name: log_softmax(logits[name], -1) for name in ("head", "tags")}


def _log_empty(window: Window, output: PerToken) -> float:
    head = output["head"][0]
    all_outside = output["tags"][window.passage_slice, OUTSIDE].sum(dtype=np.float64)
    return np.logaddexp(head[SPAN] + output["start"][0] + output["end"][0], head[TAGS] + all_outside)


def _decode_tags(windows: Sequence[Window], outputs: Sequence[PerToken]) -> tuple[Span, ...]:
    passage = windows[0].question.passage
    log_inside = joined_span.stitched(windows, [output["tags"][:, INSIDE] for output in outputs])
    visible = passage.visible[: len(log_inside)]
    inside = log_inside > math.log(0.5)
    if not (inside & visible).any():
        inside[np.where(visible, log_inside, -np.inf).argmax()] = True
    return tagging.spans(passage, inside, log_inside)


def decode(windows: Sequence[Window], outputs: Sequence[PerToken], decoding: Decoding, may_abstain: bool) -> Prediction:
    """The window least likely to be empty picks the head. Tags then come from the whole passage."""
    passage = windows[0].question.passage
    outputs = list(map(_log_probabilities, windows, outputs))
    log_empty = [_log_empty(window, output) for window, output in zip(windows, outputs, strict=True)]
    chosen = int(np.argmin(log_empty))
    window, output = windows[chosen], outputs[chosen]
    head = "span" if output["head"][0, SPAN] >= output["head"][0, TAGS] else "tags"
    if not passage.visible[: windows[-1].end].any() or (may_abstain and log_empty[chosen] > math.log(0.5)):
        return Prediction((), head)
    if head == "span" and (found := best_span(window, output["start"], output["end"], decoding.max_answer)):
        return Prediction((Span.of(passage, passage.characters_of(found[1]), found[0]),), "span")
    return Prediction(_decode_tags(windows, outputs), "tags")
