"""The span head over a group of windows: one softmax for all of them (Clark and Gardner 2018).

"No answer" takes part in it once. Its logit is the least that any window gives its first token, since a question
has no answer only if every window says so.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import logsumexp

from corefqa_jax.core import tasks
from corefqa_jax.core.batching.passage import Passage, Range
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.segments import LOG_ZERO, Questions
from corefqa_jax.core.batching.windows import Question, Window, most_central
from corefqa_jax.core.recipe import ModelSpec

_SUMMED_SPANS = 50
"""So many of the best spans are summed by string."""


def log_likelihood(logits: PerToken, targets: PerToken, rows: Rows, questions: Questions) -> jax.Array:
    """[R, S]: the mean, over an answer's parts, of the log probability of any of a part's occurrences.

    For an answer with no parts, it is that of "no answer".
    """
    of_occurrences, of_none = jnp.zeros(()), jnp.zeros(())
    for side in ("start", "end"):
        none = questions.least(logits[side], rows.positions == 0)
        normaliser = jnp.logaddexp(none, questions.logsumexp(logits[side], targets["read"]))
        of_occurrences += questions.total(logits[side][..., None], targets[side] > 0) - normaliser[..., None]
        of_none += none - normaliser
    part = questions.total(targets["start"], targets["start"] > 0)
    same_part = part[..., :, None] == part[..., None, :]
    of_own_part = jax.nn.logsumexp(jnp.where(same_part, of_occurrences[..., None, :], LOG_ZERO), -1)
    summed, parts = jnp.where(part > 0, of_own_part / same_part.sum(-1), 0.0).sum(-1), part.max(-1)
    return jnp.where(parts > 0, summed / jnp.maximum(parts, 1), of_none)


def ideal_logits(targets: Sequence[PerToken]) -> list[PerToken]:
    """Sure of the first right occurrence, or of "no answer"."""
    unanswerable = not any(each["start"].any() for each in targets)
    sure = [{side: each[side][:, 0] > 0 for side in ("start", "end")} for each in targets]
    for each in sure:
        each["start"][0] = each["end"][0] = unanswerable
    return [{side: np.where(marks, 0.0, -30.0) for side, marks in each.items()} for each in sure]


def grouped(
    spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken]
) -> Iterator[tuple[list[Window], list[PerToken]]]:
    of_window = dict(zip(windows, logits, strict=True))
    return ((group, [of_window[window] for window in group]) for group in tasks.groups(spec, windows))


def stitched(windows: Sequence[Window], by_window: Sequence[np.ndarray]) -> np.ndarray:
    """A value for each token from the first window's start on, from the window in which it is most central."""
    owners, first = most_central(windows), windows[0].start
    whole = np.zeros((len(owners) - first, *by_window[0].shape[1:]))
    for index, (window, values) in enumerate(zip(windows, by_window, strict=True)):
        own = owners[window.start : window.end] == index
        whole[window.start - first : window.end - first][own] = values[window.passage_slice][own]
    return whole


class Distribution(NamedTuple):
    """Log probabilities: that each token from the `first` on is the `start`, or the `end`, and of `no_answer`.

    With the `normaliser` added, a span's is again the sum of its logits.
    """

    first: int
    start: np.ndarray
    end: np.ndarray
    no_answer: float
    normaliser: float


def distribution(windows: Sequence[Window], logits: Sequence[PerToken], with_question: bool = False) -> Distribution:
    """`with_question`, the softmax is over every token of the one window, as in Hugging Face's recipe."""
    sides, no_answer, total = [], 0.0, 0.0
    for side in ("start", "end"):
        none = min(float(each[side][0]) for each in logits)
        tokens = stitched(windows, [each[side] for each in logits])
        normaliser = logsumexp(logits[0][side].astype(float) if with_question else np.append(tokens, none))
        sides.append(tokens - normaliser)
        no_answer += none - normaliser
        total += normaliser
    return Distribution(windows[0].start, sides[0], sides[1], no_answer, total)


def _best_spans(passage: Passage, found: Distribution, longest: int, count: int) -> list[tuple[float, Range]]:
    """The likeliest spans in order, each with its log probability and its characters."""
    visible = passage.visible[found.first : found.first + len(found.start)]
    if not visible.any():
        return []
    longest = min(longest or len(visible), len(visible))
    start, end = np.where(visible, found.start, -np.inf), np.where(visible, found.end, -np.inf)
    # The best spans begin at the starts whose own best span is best, so no table of all pairs is needed.
    best_end = maximum_filter1d(end, longest, mode="constant", cval=-np.inf, origin=-(longest // 2))
    spans = []
    for index in np.argsort(-(start + best_end), kind="stable")[:count].tolist():
        first, scores = found.first + index, start[index] + end[index : index + longest]
        best = np.argsort(-scores, kind="stable")[:count]
        spans += [(float(scores[more]), (first, first + int(more) + 1)) for more in best[np.isfinite(scores[best])]]
    spans.sort(key=lambda span: -span[0])
    return [(score, passage.characters_of(tokens)) for score, tokens in spans[:count]]


def n_best(
    question: Question, found: Distribution, longest: int, summed: int = _SUMMED_SPANS
) -> list[tuple[float, Range]]:
    """The likeliest strings in order, each with its log probability and the characters of its likeliest occurrence."""
    by_answer: dict[object, list[tuple[float, Range]]] = collections.defaultdict(list)
    for score, characters in _best_spans(question.passage, found, longest, summed):
        key = characters if question.has_anaphor else question.passage.text[slice(*characters)]
        by_answer[key].append((score, characters))
    totals = [(float(np.logaddexp.reduce([score for score, _ in spans])), spans[0][1]) for spans in by_answer.values()]
    return sorted(totals, key=lambda answer: -answer[0])


def best_answer(spec: ModelSpec, question: Question, found: Distribution) -> tuple[float, Range] | None:
    """Window by window, as in the paper's code and in transformers, a string's occurrences are not summed."""
    summed = _SUMMED_SPANS if spec.windows.joined else 1
    return next(iter(n_best(question, found, spec.decoding.max_answer, summed)), None)
