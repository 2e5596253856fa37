"""The linker: TASE, with a head that points from a marked anaphor at a span of its stretch of text."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from scipy.special import logsumexp

from corefqa_jax.core.batching import segments, windows
from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.encoders.layers import linear
from corefqa_jax.core.readers import tase
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.core.recipe import ModelSpec, Windows
from corefqa_jax.core.resolver.heads import LONGEST, following
from data_prep.coref.mentions import Kind, kind_of_text

targets, losses, decode, ideal_outputs = tase.targets, tase.losses, tase.decode, tase.ideal_outputs

_WORTH = {Kind.NAME: 1.0, Kind.DESCRIPTION: 0.4, Kind.PRONOUN: 0.1}
_PAIR_SIZE, _MENTION_SIZE = 128, 32
_CANDIDATES = 50


class Pointed(NamedTuple):
    """The spans that an anaphor may refer to, each scored by its probability, and the probability of none."""

    spans: Sequence[Span]
    none: float


class _Pointer(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        pair = min(_PAIR_SIZE, width)
        self.sizes = (pair, pair, pair, pair, _MENTION_SIZE, _MENTION_SIZE, 6)
        self.inner = linear(width, width, rngs)
        self.out = linear(width, sum(self.sizes), rngs)
        self.likeness = nnx.Param(jnp.zeros(width))

    def __call__(self, hidden: jax.Array, rows: Rows) -> PerToken:
        """`link_start` and `link_end` [R, token, anaphor], and `mention` [R, T, LONGEST]. A row holds one window."""
        counted = rows.in_passage[..., None]
        x = jax.nn.standardize(hidden - segments.mean(hidden, counted, rows.segments))
        parts = jnp.split(self.out(jax.nn.gelu(self.inner(x))), np.cumsum(self.sizes[:-1]), -1)
        seeks_start, as_start, seeks_end, as_end, opens, closes, own = parts
        starts, ends, longer, further_back, further_on, later = jnp.unstack(own, axis=-1)

        ahead = (rows.positions[:, :, None] - rows.positions[:, None, :]).astype(jnp.float32)
        far = jnp.log1p(jnp.abs(ahead))
        by_distance = jnp.where(
            ahead < 0, far * (further_back - 1)[:, None], far * (further_on - 1)[:, None] + (later - 2)[:, None]
        )
        by_distance = jnp.where(ahead == 0, -30.0, by_distance) * counted
        alike = x @ (x * self.likeness[...]).mT / 2
        scale = seeks_start.shape[-1] ** -0.25
        bounds = (opens[:, :, None] * following(closes)).sum(-1) + starts[..., None] + following(ends)
        return {
            "link_start": scale * as_start @ seeks_start.mT + alike + by_distance,
            "link_end": scale * as_end @ seeks_end.mT + alike,
            "mention": bounds + (longer[..., None] - 2) * jnp.log1p(jnp.arange(LONGEST)),
        }


class Heads(tase.Heads):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        super().__init__(spec, rngs)
        self.antecedents = _Pointer(spec.architecture.width, rngs)


def stretch_around(anaphor: int, size: int, windowing: Windows) -> Range:
    """The stretch that has most text before the token, and some after it. Neighbouring anaphors get the same one."""
    room = windowing.length - min(32, windows.question_limit(windowing) + 4)
    steps = max(-(-(size - room) // max(room // 3, 1)), 0)
    wanted = min(anaphor + 1 + room // 8, size) - room
    start = -(-max(wanted, 0) * steps // max(size - room, 1)) * max(size - room, 0) // max(steps, 1)
    return start, min(start + room, size)


def likeliest(window: Window, logits: PerToken, anaphor: int) -> Pointed:
    """`anaphor` is its last token in the stretch. "No antecedent" has the logit of the window's first token."""
    passage, inside = window.question.passage, window.passage_slice
    column = inside.start + anaphor
    start = np.where(passage.visible, logits["link_start"][inside, column], -np.inf)
    end = np.where(passage.visible, logits["link_end"][inside, column], -np.inf)
    end = np.lib.stride_tricks.sliding_window_view(np.append(end, np.full(LONGEST - 1, -np.inf)), LONGEST)
    firsts, lengths = np.arange(len(start))[:, None], np.arange(1, LONGEST + 1)
    holds_anaphor = (firsts <= anaphor) & (anaphor < firsts + lengths)
    scores = np.where(holds_anaphor, -np.inf, start[:, None] + end + logits["mention"][inside]).ravel()
    none = float(logits["link_start"][0, column])
    normaliser = logsumexp(np.append(scores, none))
    best = np.argpartition(-scores, min(_CANDIDATES, len(scores) - 1))[:_CANDIDATES]
    by_words: dict[Range, float] = collections.defaultdict(lambda: -np.inf)
    for index in best[np.isfinite(scores[best])].tolist():
        first, more = divmod(index, LONGEST)
        words = passage.whole_words_of((first, first + more + 1))
        by_words[words] = np.logaddexp(by_words[words], scores[index] - normaliser)
    spans = [Span.of(passage, words, score) for words, score in by_words.items()]
    return Pointed(sorted(spans, key=lambda span: (-span.score, span.start)), float(np.exp(none - normaliser)))


def ranked(spans: Sequence[Span]) -> list[Span]:
    """As answers: a name has the probability of all its occurrences, and goes before a description as likely."""
    by_entity: dict[object, list[Span]] = collections.defaultdict(list)
    for span in spans:
        by_entity[span.text if kind_of_text(span.text) == Kind.NAME else span].append(span)
    summed = [Span(own[0].text, own[0].start, own[0].end, sum(s.score for s in own)) for own in by_entity.values()]
    return sorted(summed, key=lambda span: -span.score * _WORTH[kind_of_text(span.text)])
