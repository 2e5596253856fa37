"""TASE's targets: the span head's, the right taggings, and whether the answer has several parts."""

import collections
import itertools
import math
from collections.abc import Sequence

import numpy as np

from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Gold, Window
from corefqa_jax.core.readers import occurrences, span_softmax
from corefqa_jax.core.recipe import ModelSpec

_MOST_TAGGINGS = 32
"""Of one window. Gold with offsets nearly always gives one."""


def _taggings(held: Sequence[Gold]) -> list[Sequence[Range]]:
    """Each way to pick at least one occurrence of every distinct string. Past the limit, only "all of them"."""
    by_string: dict[str, dict[Range, None]] = collections.defaultdict(dict)
    for gold in held:
        by_string[gold.text.casefold()][gold.tokens] = None
    if math.prod(2 ** len(each) - 1 for each in by_string.values()) > _MOST_TAGGINGS:
        return [[gold.tokens for gold in held]]
    subsets = [
        [subset for size in range(len(each)) for subset in itertools.combinations(each, size + 1)]
        for each in by_string.values()
    ]
    return [sum(choice, ()) for choice in itertools.product(*subsets)]


def _as_published(window: Window) -> PerToken:
    """The paper's, of the gold spans that lie wholly in the window. One that holds none learns to say so."""
    question = window.question
    held = [gold for gold in question.gold if window.holds(gold.tokens)]
    spans = list(dict.fromkeys(gold.tokens for gold in held))[:_MOST_TAGGINGS]
    several = bool(held) and not question.alternatives and len(question.gold) > 1
    taggings = [[span] for span in spans] if held and question.alternatives else _taggings(held)
    # Nested spans can give one tagging twice, which would count its probability twice.
    distinct = np.unique([occurrences.covered_by(window, each) for each in taggings], axis=0)
    inside = np.zeros((len(window), _MOST_TAGGINGS), bool)
    inside[:, : len(distinct)] = distinct.T
    inside[0, : len(distinct)] = True
    (own,) = occurrences.span_targets([window], [occurrences.Part(spans, [])])
    return own | {"inside": inside, "tagged": own["read"], "several": np.full(len(window), several)}


def targets(spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
    """Each column of `inside` is a right tagging of the tokens that are `tagged`, if its first entry is true."""
    if not spec.windows.joined and spec.head_loss == "marginal":
        return list(map(_as_published, windows))
    parts, several = occurrences.parts(windows), occurrences.has_several_parts(windows[0].question)
    made = occurrences.span_targets(windows, parts)
    for window, own in zip(windows, made, strict=True):
        inside = own["read"] & occurrences.covered_by(window, (span for part in parts for span in part.marked))
        # An occurrence that the data did not mark may be tagged or not.
        unmarked = occurrences.covered_by(window, (span for part in parts for span in part.other))
        own["tagged"] = own["read"] & (inside | ~unmarked)
        inside[0] = True
        own |= {"inside": inside[:, None], "several": np.full(len(window), several)}
    return made


def ideal_outputs(targets: Sequence[PerToken]) -> list[PerToken]:
    def sure(marks: np.ndarray) -> np.ndarray:
        return np.where(np.stack([~marks, marks], -1), 0.0, -30.0)

    return [
        {**span, "tags": sure(each["inside"].any(-1)), "head": sure(each["several"])}
        for span, each in zip(span_softmax.ideal_logits(targets), targets, strict=True)
    ]
