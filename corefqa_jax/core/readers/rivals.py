"""The probability of a whole answer, and the answers that came next.

A span's score is its probability under one head. Here TASE's heads are mixed by its selector, over the whole passage,
so that answers with one part, with several and with none can be compared.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax, softmax

from corefqa_jax.core import readers
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.readers import antecedents, joined_span
from corefqa_jax.core.readers.decoding import Prediction, Span
from corefqa_jax.core.readers.tase import tagging
from corefqa_jax.core.readers.tase.heads import INSIDE, OUTSIDE, SPAN, TAGS
from corefqa_jax.core.recipe import ModelSpec

Weighed = tuple[tuple[Span, ...], float]
"""An answer's parts, and its probability."""

_TAG_THRESHOLDS = (0.8, 0.5, 0.2, 0.05)
"""Each gives a rival: the pieces that are at least so likely to be inside the answer."""


class _Heads:
    """What a question's span head, and any tag head, make of an answer."""

    def __init__(self, spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken]) -> None:
        self._question, self._passage = windows[0].question, windows[0].question.passage
        spans = joined_span.distribution(windows, logits)
        likeliest = joined_span.answers(windows, spans, spec.decoding.max_answer)
        self._singles = [(Span.of(self._passage, place, score),) for score, place in likeliest]
        self._of_span_head: dict[frozenset[object], float] = {self.key(one): one[0].score for one in self._singles}
        self._of_span_head[frozenset()] = float(np.exp(spans.no_answer))
        self._tags, self._selector = np.zeros((0, 2)), np.eye(2)[SPAN]
        if "tags" in logits[0]:
            self._tags = log_softmax(joined_span.stitched(windows, [each["tags"] for each in logits]), -1)
            self._selector = softmax(np.mean([each["head"][0] for each in logits], 0))

    def key(self, answer: Sequence[Span]) -> frozenset[object]:
        return frozenset((span.start, span.end) if self._question.has_anaphor else span.text for span in answer)

    def proposals(self) -> list[tuple[Span, ...]]:
        inside = self._tags[:, INSIDE]
        tagged = (
            tagging.spans(self._passage, inside > np.log(least), inside, self._question.has_anaphor)
            for least in _TAG_THRESHOLDS
        )
        return [*self._singles, *filter(None, tagged)]

    def _of_tag_head(self, answer: Sequence[Span]) -> float:
        """That each part is tagged at one of its places, and that nothing else is."""
        elsewhere, probability = np.ones(len(self._tags), bool), 1.0
        for span in answer:
            places = {self._passage.pieces_of((span.start, span.end)) or (0, 0)}
            if not self._question.has_anaphor:
                places.update(self._passage.occurrences(span.text, (0, len(self._tags))))
            probability *= 1 - np.prod([-np.expm1(self._tags[slice(*place), INSIDE].sum()) for place in places])
            for place in places:
                elsewhere[slice(*place)] = False
        return float(probability * np.exp(self._tags[elsewhere, OUTSIDE].sum()))

    def probability(self, answer: Sequence[Span]) -> float:
        # `decoding.whole_words` may have widened the span beyond any string that the head proposed.
        of_span = self._of_span_head.get(self.key(answer), answer[0].score if self._is_widened(answer) else 0.0)
        of_tags = self._of_tag_head(answer) if len(self._tags) else 0.0
        return float(self._selector[SPAN] * of_span + self._selector[TAGS] * of_tags)

    def _is_widened(self, answer: Sequence[Span]) -> bool:
        return len(answer) == 1 and not len(self._tags)


def _of_anaphor(window: Window, logits: PerToken, chosen: tuple[Span, ...], may_abstain: bool) -> list[Weighed]:
    spans, none = antecedents.likeliest(window, logits)
    found: dict[tuple[Span, ...], float] = {(span,): span.score for span in antecedents.ranked(spans)}
    if may_abstain:
        found[()] = none
    return [(chosen, found.pop(chosen, 0.0)), *found.items()]


def weighed(
    spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken], may_abstain: bool, top: int
) -> tuple[Prediction, list[Weighed]]:
    """The reader's answer, and up to `top` answers with their probabilities: that one, and then its rivals."""
    chosen = readers.get(spec.reader).decode(spec, windows, logits, may_abstain)
    if windows[0].question.links:
        found = _of_anaphor(windows[0], logits[0], chosen.spans, may_abstain)
    else:
        heads = _Heads(spec, windows, logits)
        by_key = {heads.key(chosen.spans): chosen.spans}
        for answer in (heads.proposals() + [()] * may_abstain) if top > 1 else ():
            by_key.setdefault(heads.key(answer), answer)
        found = [(answer, heads.probability(answer)) for answer in by_key.values()]
    return chosen, [found[0], *sorted(found[1:], key=lambda rival: -rival[1])][:top]
