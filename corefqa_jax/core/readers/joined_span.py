"""The span head over a whole passage: one softmax for all its windows (Clark and Gardner 2018).

"No answer" takes part in it once. Its logit is the least that any window gives its first token, since a question
has no answer only if every window says so.
"""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import logsumexp

from corefqa_jax.core.batching.pieces import Passage, Range
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.segments import LOG_ZERO, Questions
from corefqa_jax.core.batching.windows import Window, most_central

_CANDIDATES = 50
"""So many of the best spans are summed by string."""


def softmax_terms(logits: jax.Array, read: jax.Array, rows: Rows, questions: Questions) -> tuple[jax.Array, jax.Array]:
    """[R, S] each: the logit of "no answer", and the log of the normaliser over it and the pieces that are `read`."""
    none = questions.least(logits, rows.positions == 0)
    return none, jnp.logaddexp(none, questions.logsumexp(logits, read))


def log_likelihood(logits: PerToken, targets: PerToken, rows: Rows, questions: Questions) -> jax.Array:
    """[R, S]: the mean, over an answer's parts, of the log probability of any of a part's places.

    For an answer with no parts, it is that of "no answer".
    """
    of_places, of_none = jnp.zeros(()), jnp.zeros(())
    for side in ("start", "end"):
        none, normaliser = softmax_terms(logits[side], targets["read"], rows, questions)
        of_places += questions.total(logits[side][..., None], targets[side] > 0) - normaliser[..., None]
        of_none += none - normaliser
    part = questions.total(targets["start"], targets["start"] > 0)
    same_part = part[..., :, None] == part[..., None, :]
    of_own_part = jax.nn.logsumexp(jnp.where(same_part, of_places[..., None, :], LOG_ZERO), -1)
    summed, parts = jnp.where(part > 0, of_own_part / same_part.sum(-1), 0.0).sum(-1), part.max(-1)
    return jnp.where(parts > 0, summed / jnp.maximum(parts, 1), of_none)


def ideal_logits(targets: Sequence[PerToken]) -> list[PerToken]:
    """Sure of the first right place, or of "no answer"."""
    unanswerable = not any(each["start"].any() for each in targets)
    sure = [{side: each[side][:, 0] > 0 for side in ("start", "end")} for each in targets]
    for each in sure:
        each["start"][0] = each["end"][0] = unanswerable
    return [{side: np.where(marks, 0.0, -30.0) for side, marks in each.items()} for each in sure]


def stitched(windows: Sequence[Window], by_window: Sequence[np.ndarray]) -> np.ndarray:
    """A value for each piece of the passage, from the window in which it is most central."""
    owners = most_central(windows)
    whole = np.zeros((len(owners), *by_window[0].shape[1:]))
    for index, (window, values) in enumerate(zip(windows, by_window, strict=True)):
        own = owners[window.start : window.end] == index
        whole[window.start : window.end][own] = values[window.passage_slice][own]
    return whole


class Distribution(NamedTuple):
    """Log probabilities: that each piece is the `start`, that it is the `end`, and that there is `no_answer`."""

    start: np.ndarray
    end: np.ndarray
    no_answer: float


def distribution(windows: Sequence[Window], logits: Sequence[PerToken]) -> Distribution:
    sides, no_answer = [], 0.0
    for side in ("start", "end"):
        none = min(float(each[side][0]) for each in logits)
        pieces = stitched(windows, [each[side] for each in logits])
        normaliser = logsumexp(np.append(pieces, none))
        sides.append(pieces - normaliser)
        no_answer += none - normaliser
    return Distribution(sides[0], sides[1], no_answer)


def _best_spans(passage: Passage, found: Distribution, longest: int) -> list[tuple[float, Range]]:
    """The likeliest spans in order, each with its log probability and its characters."""
    visible = passage.visible[: len(found.start)]
    if not visible.any():
        return []
    longest = min(longest or len(visible), len(visible))
    start, end = np.where(visible, found.start, -np.inf), np.where(visible, found.end, -np.inf)
    # The best spans begin at the starts whose own best span is best, so no table of all pairs is needed.
    best_end = maximum_filter1d(end, longest, mode="constant", cval=-np.inf, origin=-(longest // 2))
    spans = []
    for first in np.argsort(-(start + best_end), kind="stable")[:_CANDIDATES].tolist():
        scores = start[first] + end[first : first + longest]
        best = np.argsort(-scores, kind="stable")[:_CANDIDATES]
        spans += [(float(scores[more]), (first, first + int(more) + 1)) for more in best[np.isfinite(scores[best])]]
    spans.sort(key=lambda span: -span[0])
    return [(score, passage.characters_of(pieces)) for score, pieces in spans[:_CANDIDATES]]


def answers(windows: Sequence[Window], found: Distribution, longest: int) -> list[tuple[float, Range]]:
    """The likeliest strings in order, each with its log probability and the characters of its likeliest place."""
    question = windows[0].question
    by_answer: dict[object, list[tuple[float, Range]]] = collections.defaultdict(list)
    for score, (start, end) in _best_spans(question.passage, found, longest):
        by_answer[(start, end) if question.has_anaphor else question.passage.text[start:end]].append(
            (score, (start, end))
        )
    summed = [(float(np.logaddexp.reduce([score for score, _ in spans])), spans[0][1]) for spans in by_answer.values()]
    return sorted(summed, key=lambda answer: -answer[0])


def best_answer(windows: Sequence[Window], found: Distribution, longest: int) -> tuple[float, Range] | None:
    return next(iter(answers(windows, found, longest)), None)
