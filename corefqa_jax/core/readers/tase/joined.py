"""TASE over a whole passage. The selector's logits are the mean of its windows'."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.readers import joined_span, places
from corefqa_jax.core.readers.decoding import Prediction, Span
from corefqa_jax.core.readers.tase import tagging
from corefqa_jax.core.readers.tase.heads import INSIDE, OUTSIDE, SPAN, TAGS, marginal
from corefqa_jax.core.recipe import Decoding

_TAG_WEIGHT_SEVERAL, _TAG_WEIGHT_ONE = 0.25, 0.1
"""The tags' loss is a sum over the passage. At full weight it would drown the span head's, which most answers need."""
_TAG_MARGIN = 1.0
"""Where the tag head is unsure, the pieces within this of its best logit are tagged, so that there is an answer."""


def targets(windows: Sequence[Window]) -> list[PerToken]:
    several = places.has_several_parts(windows[0].question)
    return [{**each, "several": np.full(len(each["read"]), several)} for each in places.targets(windows)]


def ideal_outputs(windows: Sequence[Window]) -> list[PerToken]:
    def sure(marks: np.ndarray) -> np.ndarray:
        return np.where(np.stack([~marks, marks], -1), 0.0, -30.0)

    marked = targets(windows)
    return [
        {**span, "tags": sure(each["inside"]), "head": sure(each["several"])}
        for span, each in zip(joined_span.ideal_logits(marked), marked, strict=True)
    ]


def losses(head_loss: str, logits: PerToken, targets: PerToken, rows: Rows) -> dict[str, jax.Array]:
    questions, first_tokens = segments.Questions(rows.segments, targets["continues"][:, 0]), rows.positions == 0
    windows = jnp.maximum(questions.total(jnp.ones(first_tokens.shape), first_tokens), 1)
    head = jax.nn.log_softmax(questions.total(logits["head"], first_tokens[..., None]) / windows[..., None])
    several = questions.total(targets["several"], first_tokens) > 0
    span = joined_span.log_likelihood(logits, targets, rows, questions)
    by_piece = jax.nn.log_softmax(logits["tags"])
    right_tag = jnp.where(targets["inside"], by_piece[..., INSIDE], by_piece[..., OUTSIDE])
    tags = questions.total(right_tag, targets["read"] & ~targets["free"])
    if head_loss == "marginal":
        found = marginal(head, jnp.where(several, segments.LOG_ZERO, span), tags)
    else:
        found = {
            "span_loss": -span / 2,
            "tag_loss": -tags * jnp.where(several, _TAG_WEIGHT_SEVERAL, _TAG_WEIGHT_ONE),
            "selector_loss": -jnp.where(several, head[..., TAGS], head[..., SPAN]),
        }
        found["loss"] = found["span_loss"] + found["tag_loss"] + found["selector_loss"]
    return {name: jnp.where(questions.counted, values, 0.0) for name, values in found.items()}


def decode(windows: Sequence[Window], logits: Sequence[PerToken], decoding: Decoding, may_abstain: bool) -> Prediction:
    question = windows[0].question
    head = log_softmax(np.mean([each["head"][0] for each in logits], 0))
    name = "span" if head[SPAN] >= head[TAGS] else "tags"
    visible = question.passage.visible[: windows[-1].end]
    if not visible.any():
        return Prediction((), name)
    spans = joined_span.distribution(windows, logits)
    tags = log_softmax(joined_span.stitched(windows, [each["tags"] for each in logits]), -1)
    log_empty = np.logaddexp(head[SPAN] + spans.no_answer, head[TAGS] + tags[:, OUTSIDE].sum())
    if may_abstain and log_empty > math.log(0.5):
        return Prediction((), name)
    if name == "span" and (found := joined_span.best_answer(windows, spans, decoding.max_answer)):
        return Prediction((Span.of(question.passage, found[1], found[0]),), "span")
    odds = tags[:, INSIDE] - tags[:, OUTSIDE]
    inside = odds > min(0.0, odds[visible].max() - _TAG_MARGIN)
    return Prediction(tagging.spans(question.passage, inside, tags[:, INSIDE], question.has_anaphor), "tags")
