"""A head that points from each marked anaphor at a span of its window, as start-to-end coreference models do.

A span's logit is how well its start suits the anaphor, plus how well its end does, plus how much it looks like a
mention (Kirstain et al. 2021). One softmax covers all spans and "no antecedent", whose place is the first token.
"""

import collections
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from scipy.special import logsumexp

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.pieces import Range
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.segments import LOG_ZERO
from corefqa_jax.core.batching.stretches import LONGEST, MOST_LINKS
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.core.readers.tase.heads import linear
from corefqa_jax.core.recipe import ModelSpec
from data_prep.coref.mentions import Kind, kind_of_text

WORTH = {Kind.NAME: 1.0, Kind.DESCRIPTION: 0.4, Kind.PRONOUN: 0.1}
"""Any mention of the entity is right, but the likelihood counts a name most, so that the head learns to prefer it."""
_WORTH_IF_LATER = 0.5

_PAIR_SIZE, _MENTION_SIZE = 128, 32
_CANDIDATES = 50


def _following(x: jax.Array) -> jax.Array:
    """[R, T, ...] -> [R, T, LONGEST, ...]: each token's own value, and those of the tokens after it."""
    padded = jnp.concatenate([x, jnp.zeros((len(x), LONGEST, *x.shape[2:]), x.dtype)], 1)
    return jnp.stack([padded[:, more : more + x.shape[1]] for more in range(LONGEST)], 2)


class Head(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        width = spec.architecture.width
        pair = min(_PAIR_SIZE, width)
        self.sizes = (pair, pair, pair, pair, _MENTION_SIZE, _MENTION_SIZE, 6)
        self.inner = linear(width, width, rngs)
        self.out = linear(width, sum(self.sizes), rngs)
        self.likeness = nnx.Param(jnp.zeros(width))

    def __call__(self, hidden: jax.Array, rows: Rows) -> PerToken:
        """`link_start` and `link_end` [R, T, MOST_LINKS], and `mention` [R, T, LONGEST], by start and length."""
        # Most of a pretrained state is the same for all tokens, and would drown what tells them apart.
        counted = rows.in_passage[..., None]
        mean = segments.total(hidden * counted, rows.segments) / jnp.maximum(segments.total(counted, rows.segments), 1)
        x = jax.nn.standardize(hidden - segments.spread(mean, rows.segments))
        parts = jnp.split(self.out(jax.nn.gelu(self.inner(x))), np.cumsum(self.sizes[:-1]), -1)
        seeks_start, as_start, seeks_end, as_end, opens, closes, own = parts
        starts, ends, longer, further_back, further_on, later = jnp.unstack(own, axis=-1)

        # [R, token, anaphor] from here on. Distance counts against a span from the first update.
        ahead = (rows.positions[:, :, None] - rows.positions[:, None, :]).astype(jnp.float32)
        far = jnp.log1p(jnp.abs(ahead))
        by_distance = jnp.where(
            ahead < 0, far * (further_back - 1)[:, None], far * (further_on - 1)[:, None] + (later - 2)[:, None]
        )
        by_distance = jnp.where(ahead == 0, -30.0, by_distance) * counted
        alike = x @ (x * self.likeness[...]).mT / 2
        scale = seeks_start.shape[-1] ** -0.25
        same_window = rows.segments[:, :, None] == rows.segments[:, None, :]
        columns = jax.nn.one_hot(rows.anaphors - 1, MOST_LINKS)

        def by_column(pairs: jax.Array) -> jax.Array:
            return jnp.matmul(jnp.where(same_window, pairs, 0.0), columns, precision="highest")

        bounds = (opens[:, :, None] * _following(closes)).sum(-1) + starts[..., None] + _following(ends)
        return {
            "link_start": by_column(scale * as_start @ seeks_start.mT + alike + by_distance),
            "link_end": by_column(scale * as_end @ seeks_end.mT + alike),
            "mention": bounds + (longer[..., None] - 2) * jnp.log1p(jnp.arange(LONGEST)),
        }


def targets(window: Window) -> PerToken:
    """In an anaphor's column, each antecedent's first token has its `link_length` and its `link_worth`."""
    length, worth = np.zeros((len(window), MOST_LINKS), np.int8), np.zeros((len(window), MOST_LINKS), np.float32)
    for column, link in enumerate(window.question.links):
        for gold in link.antecedents:
            first, after = window.positions_of(gold.pieces)
            own = WORTH[kind_of_text(gold.text)] * (_WORTH_IF_LATER if gold.pieces[0] > link.anaphor else 1)
            if after - first <= LONGEST and own > worth[first, column]:
                length[first, column], worth[first, column] = after - first, own
        worth[0, column] = not worth[:, column].any()
        worth[:, column] /= worth[:, column].max()
    return {"link_length": length, "link_worth": worth}


def loss(logits: PerToken, targets: PerToken, rows: Rows) -> jax.Array:
    """[R, S]: summed over a window's anaphors, and divided by the root of their number.

    So a window's gradient is about as noisy as one question's, however many it has.
    """
    whole = rows.in_passage[..., None] & _following(rows.in_passage)
    whole &= _following(rows.segments) == rows.segments[..., None]
    spans = logits["link_start"][:, :, None] + _following(logits["link_end"]) + logits["mention"][..., None]
    is_right = jnp.arange(1, LONGEST + 1)[:, None] == targets["link_length"][:, :, None]
    first_tokens, worth = (rows.positions == 0)[..., None], targets["link_worth"]
    of_any = jax.nn.logsumexp(jnp.where(whole[..., None], spans, LOG_ZERO), 2)
    of_right = jnp.where(is_right, spans, 0.0).sum(2)

    def by_window(by_start: jax.Array, log_worth: jax.Array | float) -> jax.Array:
        values = jnp.where(first_tokens, logits["link_start"], by_start) + log_worth
        return jax.nn.logsumexp(jnp.where(segments.membership(rows.segments)[..., None], values[:, None], LOG_ZERO), 2)

    asked = segments.total(worth, rows.segments) > 0
    each = by_window(of_any, 0.0) - by_window(of_right, jnp.where(worth > 0, jnp.log(worth), LOG_ZERO))
    return jnp.where(asked, each, 0.0).sum(-1) / jnp.sqrt(jnp.maximum(asked.sum(-1), 1))


def own_column(logits: PerToken, column: int) -> PerToken:
    """What a window that held only that anaphor would have given."""
    sides = {side: logits[side][:, column : column + 1] for side in ("link_start", "link_end")}
    return sides | {"mention": logits["mention"]}


def ideal_outputs(window: Window) -> PerToken:
    marks = targets(window)
    first = int(marks["link_worth"][:, 0].argmax())
    start, mention = np.full((len(window), 1), -30.0), np.full((len(window), LONGEST), -30.0)
    start[first] = mention[first, marks["link_length"][first, 0] - 1] = 0.0
    return {"link_start": start, "link_end": np.zeros_like(start), "mention": mention}


def likeliest(window: Window, logits: PerToken) -> tuple[list[Span], float]:
    """The likeliest antecedents of the window's one anaphor, in order, and the probability that it has none."""
    passage, anaphor, inside = window.question.passage, window.question.links[0].anaphor, window.passage_slice
    start = np.where(passage.visible, logits["link_start"][inside, 0], -np.inf)
    end = np.where(passage.visible, logits["link_end"][inside, 0], -np.inf)
    end = np.lib.stride_tricks.sliding_window_view(np.append(end, np.full(LONGEST - 1, -np.inf)), LONGEST)
    firsts, lengths = np.arange(len(start))[:, None], np.arange(1, LONGEST + 1)
    holds_anaphor = (firsts <= anaphor) & (anaphor < firsts + lengths)
    scores = np.where(holds_anaphor, -np.inf, start[:, None] + end + logits["mention"][inside]).ravel()
    none = float(logits["link_start"][0, 0])
    normaliser = logsumexp(np.append(scores, none))
    best = np.argpartition(-scores, min(_CANDIDATES, len(scores) - 1))[:_CANDIDATES]
    by_place: dict[Range, float] = collections.defaultdict(lambda: -np.inf)
    for index in best[np.isfinite(scores[best])].tolist():
        first, more = divmod(index, LONGEST)
        place = passage.whole_words_of((first, first + more + 1))
        by_place[place] = np.logaddexp(by_place[place], scores[index] - normaliser)
    spans = [Span.of(passage, place, score) for place, score in by_place.items()]
    return sorted(spans, key=lambda span: (-span.score, span.start)), float(np.exp(none - normaliser))


def ranked(spans: Sequence[Span]) -> list[Span]:
    """As answers: a name has the probability of all its places, and goes before a description that is as likely."""
    by_entity: dict[object, list[Span]] = collections.defaultdict(list)
    for span in spans:
        by_entity[span.text if kind_of_text(span.text) == Kind.NAME else span].append(span)
    summed = [Span(own[0].text, own[0].start, own[0].end, sum(s.score for s in own)) for own in by_entity.values()]
    return sorted(summed, key=lambda span: -span.score * WORTH[kind_of_text(span.text)])
