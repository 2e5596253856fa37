"""TASE IO+SSE (Segal et al. 2020): a tag head and a span head, mixed by a selector.

Over joined windows, the selector's logits are the mean of theirs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax

from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.segments import LOG_ZERO, Questions
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.readers import span_softmax
from corefqa_jax.core.readers.decoding import Prediction, Span
from corefqa_jax.core.readers.tase import tagging
from corefqa_jax.core.readers.tase.heads import INSIDE, OUTSIDE, SPAN, TAGS
from corefqa_jax.core.readers.tase.heads import Heads as Heads
from corefqa_jax.core.readers.tase.targeting import ideal_outputs as ideal_outputs
from corefqa_jax.core.readers.tase.targeting import targets as targets
from corefqa_jax.core.recipe import ModelSpec

_TAG_WEIGHT_SEVERAL, _TAG_WEIGHT_ONE = 0.25, 0.1
"""The tags' loss is a sum over the passage. At full weight it would drown the span head's, which most answers need."""
_TAG_MARGIN = 1.0
"""Where the tag head is unsure over joined windows, the tokens within this of its best logit are tagged."""


def losses(spec: ModelSpec, logits: PerToken, targets: PerToken, rows: Rows) -> dict[str, jax.Array]:
    """The paper's marginal loss is -log(p(span head) P(a right span) + p(tag head) P(a right tagging))."""
    questions, first_tokens = Questions(rows), rows.positions == 0
    windows = jnp.maximum(questions.total(jnp.ones(first_tokens.shape), first_tokens), 1)
    head = jax.nn.log_softmax(questions.total(logits["head"], first_tokens[..., None]) / windows[..., None])
    several = questions.total(targets["several"], first_tokens) > 0
    span = span_softmax.log_likelihood(logits, targets, rows, questions)

    by_token = jax.nn.log_softmax(logits["tags"])
    right_tags = jnp.where(targets["inside"], by_token[..., INSIDE, None], by_token[..., OUTSIDE, None])
    taggings = questions.total(right_tags, targets["tagged"][..., None])
    in_use = questions.total(targets["inside"], first_tokens[..., None]) > 0
    tags = jax.nn.logsumexp(jnp.where(in_use, taggings, LOG_ZERO), -1)

    if spec.head_loss == "marginal":
        loss = -jnp.logaddexp(head[..., SPAN] + jnp.where(several, LOG_ZERO, span), head[..., TAGS] + tags)
        found = {"loss": loss, "span_loss": jnp.where(several, 0.0, -span), "tag_loss": -tags}
    else:
        found = {
            "span_loss": -span / 2,
            "tag_loss": -tags * jnp.where(several, _TAG_WEIGHT_SEVERAL, _TAG_WEIGHT_ONE),
            "selector_loss": -jnp.where(several, head[..., TAGS], head[..., SPAN]),
        }
        found["loss"] = found["span_loss"] + found["tag_loss"] + found["selector_loss"]
    return {name: jnp.where(questions.counted, values, 0.0) for name, values in found.items()}


class _Group(NamedTuple):
    """What the heads make of a group of windows. `log_empty` is that it holds no answer."""

    log_empty: float
    head: str
    spans: span_softmax.Distribution


def _log_tags(windows: Sequence[Window], logits: Sequence[PerToken]) -> np.ndarray:
    return log_softmax(span_softmax.stitched(windows, [each["tags"] for each in logits]), -1)


def _group(windows: Sequence[Window], logits: Sequence[PerToken]) -> _Group:
    head = log_softmax(np.mean([each["head"][0] for each in logits], 0))
    spans, all_outside = span_softmax.distribution(windows, logits), _log_tags(windows, logits)[:, OUTSIDE].sum()
    log_empty = np.logaddexp(head[SPAN] + spans.no_answer, head[TAGS] + all_outside)
    return _Group(log_empty, "span" if head[SPAN] >= head[TAGS] else "tags", spans)


def decode(spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken], may_abstain: bool) -> Prediction:
    """The group least likely to be empty picks the head. Tags then come from the whole passage."""
    question, joined = windows[0].question, bool(spec.windows.joined)
    groups = (_group(*each) for each in span_softmax.grouped(spec, windows, logits))
    chosen = min(groups, key=lambda group: group.log_empty)
    visible = question.passage.visible[: windows[-1].end]
    if not visible.any() or (may_abstain and chosen.log_empty > math.log(0.5)):
        return Prediction((), chosen.head)
    if chosen.head == "span" and (found := span_softmax.best_answer(spec, question, chosen.spans)):
        return Prediction((Span.of(question.passage, found[1], found[0]),), "span")

    tags = _log_tags(windows, logits)
    odds = tags[:, INSIDE] - tags[:, OUTSIDE]
    best = np.where(visible, odds, -np.inf).argmax()
    inside = odds > (min(0.0, odds[best] - _TAG_MARGIN) if joined else 0.0)
    inside[best] = True  # So that there is an answer.
    return Prediction(tagging.spans(question.passage, inside, tags[:, INSIDE], joined and question.has_anaphor), "tags")
