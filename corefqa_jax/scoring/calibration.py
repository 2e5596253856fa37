"""Confidence: fitting it to how often answers are right, and measuring how well it fits."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import expit, logit

_BINS = 10
_SMALLEST = 1e-4
"""A probability counts as no nearer to 0 or 1 than this, so that one answer cannot decide a fit."""


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, _SMALLEST, 1 - _SMALLEST))


class Evidence(NamedTuple):
    """What a reader makes of an answer: its `probability`, that under the tag head alone, and its number of parts."""

    probability: float
    of_tags: float = 0.5
    parts: int = 1


def _features(answers: Sequence[Evidence]) -> np.ndarray:
    """In the order of a scale's weights."""
    probabilities, of_tags, parts = np.array(answers, float).T
    return np.stack([_log_odds(probabilities), np.ones(len(parts)), _log_odds(of_tags), parts > 1, parts == 0], -1)


@dataclasses.dataclass(frozen=True)
class Scale:
    """A logistic regression on an answer's log odds (Platt 1999), and the number of answers that it was fitted to.

    It has further weights, since an answer is more often right where the `tags` agree with it, and since `several`
    parts, or `none`, are right at other odds than one is.
    """

    slope: float
    intercept: float
    questions: int
    tags: float = 0.0
    several: float = 0.0
    none: float = 0.0

    @classmethod
    def fit(cls, answers: Sequence[Evidence], right: Sequence[bool]) -> "Scale":
        from scipy.optimize import minimize

        features, hits = _features(answers), sum(right)
        # Platt's targets keep the slope finite where the probabilities part right from wrong perfectly.
        targets = np.where(right, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))

        def loss(weights: np.ndarray) -> float:
            scaled = features @ weights
            # The further weights may rest on few answers, so they have a standard normal prior.
            return float(
                np.mean(np.logaddexp(0, scaled) - targets * scaled) + (weights[2:] ** 2).sum() / 2 / len(right)
            )

        rising, free = (0, None), (None, None)
        slope, intercept, *others = minimize(
            loss, [1, 0, 0, 0, 0], bounds=[rising, free, rising, free, free]
        ).x.tolist()
        return cls(slope, intercept, len(right), *others)

    def __call__(self, answers: Sequence[Evidence]) -> np.ndarray:
        return expit(_features(answers) @ [self.slope, self.intercept, self.tags, self.several, self.none])


def confidences(answers: Sequence[Evidence], scale: Scale | None) -> list[float]:
    """For an n-best list. None gets more than one before it, and together they get no more than 1."""
    found = np.minimum.accumulate(scale(answers) if scale else np.clip([each.probability for each in answers], 0, 1))
    first, rest = float(found[0]), found[1:]
    if rest.sum() > 1 - first:
        rest *= (1 - first) / rest.sum()
    return [first, *rest.tolist()]


class Measured(TypedDict):
    """`auroc` is the chance that a right answer is more confident than a wrong one. It needs one of each."""

    mean: float
    calibration_error: float
    auroc: float | None


def measure(confidence: Sequence[float], right: Sequence[bool]) -> Measured:
    """The calibration error is the gap between confidence and accuracy, averaged over ten bins of equal width."""
    from scipy.stats import mannwhitneyu

    given, hits = np.array(confidence), np.array(right)
    bins = np.minimum(given * _BINS, _BINS - 1).astype(int)
    pairs = hits.sum() * (~hits).sum()
    return {
        "mean": float(given.mean()),
        "calibration_error": float(np.abs(np.bincount(bins, given - hits)).sum() / len(given)),
        "auroc": float(mannwhitneyu(given[hits], given[~hits]).statistic / pairs) if pairs else None,
    }
