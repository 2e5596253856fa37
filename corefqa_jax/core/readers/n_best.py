"""The probability of a whole answer, and the answers that came next.

A span's score is its probability under one head. Here TASE's heads are mixed by its selector, over the whole passage,
so that answers with one part, with several and with none can be compared.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import log_softmax, softmax

from corefqa_jax.core import readers
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.readers import distinct, span_softmax
from corefqa_jax.core.readers.decoding import Prediction, Span
from corefqa_jax.core.readers.tase import tagging
from corefqa_jax.core.readers.tase.heads import INSIDE, OUTSIDE, SPAN, TAGS
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.scoring.calibration import Evidence

Weighed = tuple[tuple[Span, ...], Evidence]
"""An answer's parts, and what speaks for it."""

_TAG_THRESHOLDS = (0.8, 0.5, 0.2, 0.05)
"""Each gives a candidate: the tokens that are at least so likely to be inside the answer."""


class _Heads:
    """What a question's span head, and any tag head, make of an answer."""

    def __init__(self, spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken]) -> None:
        self._question, self._passage = windows[0].question, windows[0].question.passage
        self._windows, self._longest = windows, spec.decoding.max_answer
        self._spans = span_softmax.distribution(windows, logits)
        self._of_span_head: dict[frozenset[object], float] = {frozenset(): float(np.exp(self._spans.no_answer))}
        for score, characters in span_softmax.n_best(self._question, self._spans, self._longest):
            span = Span.of(self._passage, characters, score)
            self._of_span_head[self._key([span])] = span.score
        self._tags, self._selector = np.zeros((0, 2)), np.eye(2)[SPAN]
        if "tags" in logits[0]:
            self._tags = log_softmax(span_softmax.stitched(windows, [each["tags"] for each in logits]), -1)
            self._selector = softmax(np.mean([each["head"][0] for each in logits], 0))

    def _key(self, answer: Sequence[Span]) -> frozenset[object]:
        return frozenset((span.start, span.end) if self._question.has_anaphor else span.text for span in answer)

    def proposals(self, chosen: Sequence[Span], count: int) -> list[tuple[Span, ...]]:
        """The span head's `count` best that stand apart from the chosen answer, and the tag head's."""
        singles = list(itertools.islice(distinct.other_spans(self._windows, self._spans, self._longest, chosen), count))
        self._of_span_head |= {self._key([span]): span.score for span in singles}
        inside = self._tags[:, INSIDE]
        tagged = (
            tagging.spans(self._passage, inside > np.log(least), inside, self._question.has_anaphor)
            for least in _TAG_THRESHOLDS
        )
        phrases = [answer for answer in tagged if answer and all(distinct.is_phrase(s, self._passage) for s in answer)]
        return [*((span,) for span in singles), *phrases]

    def _of_tag_head(self, answer: Sequence[Span]) -> float:
        """That each part is tagged at one of its occurrences, and that nothing else is."""
        elsewhere, probability = np.ones(len(self._tags), bool), 1.0
        for span in answer:
            found = {self._passage.tokens_of((span.start, span.end)) or (0, 0)}
            if not self._question.has_anaphor:
                found.update(self._passage.occurrences(span.text, (0, len(self._tags))))
            probability *= 1 - np.prod([-np.expm1(self._tags[slice(*tokens), INSIDE].sum()) for tokens in found])
            for tokens in found:
                elsewhere[slice(*tokens)] = False
        return float(probability * np.exp(self._tags[elsewhere, OUTSIDE].sum()))

    def evidence(self, answer: Sequence[Span]) -> Evidence:
        # `decoding.whole_words` may have widened the span beyond any string that the head proposed.
        of_span = self._of_span_head.get(self._key(answer), answer[0].score if self._is_widened(answer) else 0.0)
        if not len(self._tags):
            return Evidence(float(self._selector[SPAN] * of_span), parts=len(answer))
        of_tags = self._of_tag_head(answer)
        return Evidence(float(self._selector[SPAN] * of_span + self._selector[TAGS] * of_tags), of_tags, len(answer))

    def _is_widened(self, answer: Sequence[Span]) -> bool:
        return len(answer) == 1 and not len(self._tags)


def different(best: Weighed, others: Iterable[Weighed], by_position: bool, top: int) -> list[Weighed]:
    kept = [best]
    for answer, evidence in sorted(others, key=lambda other: -other[1].probability):
        if len(kept) < top and not any(distinct.are_same(answer, earlier, by_position) for earlier, _ in kept):
            kept.append((answer, evidence))
    return kept


def weighed(
    spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken], may_abstain: bool, top: int
) -> tuple[Prediction, list[Weighed]]:
    """The reader's answer, and up to `top` different answers with their evidence: that one first."""
    chosen = readers.get(spec.reader).decode(spec, windows, logits, may_abstain)
    if not {"start", "end"} <= logits[0].keys():  # A user's own heads, of which only the decoder knows the meaning.
        probability = math.prod(span.score for span in chosen.spans) if chosen.spans else 0.0
        return chosen, [(chosen.spans, Evidence(probability, parts=len(chosen.spans)))]
    heads = _Heads(spec, windows, logits)
    # Twice as many, since some will be another name for one that is kept.
    proposed = (heads.proposals(chosen.spans, 2 * top) + [()] * may_abstain) if top > 1 else []
    others = [(answer, heads.evidence(answer)) for answer in proposed]
    return chosen, different((chosen.spans, heads.evidence(chosen.spans)), others, windows[0].question.has_anaphor, top)
