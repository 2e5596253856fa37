"""Confidence: fitting it to how often answers are right, and measuring how well it fits."""

import dataclasses
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.special import expit, logit

_BINS = 10
_SMALLEST = 1e-4
"""A probability counts as no nearer to 0 or 1 than this, so that one answer cannot decide a fit."""


def _log_odds(probabilities: Sequence[float]) -> np.ndarray:
    return logit(np.clip(probabilities, _SMALLEST, 1 - _SMALLEST))


@dataclasses.dataclass(frozen=True)
class Scale:
    """A straight line in log odds (Platt 1999), and the number of answers that it was fitted to."""

    slope: float
    intercept: float
    questions: int

    @classmethod
    def fit(cls, probabilities: Sequence[float], right: Sequence[bool]) -> "Scale":
        from scipy.optimize import minimize

        odds, hits = _log_odds(probabilities), sum(right)
        # Platt's targets keep the slope finite where the probabilities part right from wrong perfectly.
        targets = np.where(right, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))

        def loss(line: np.ndarray) -> float:
            scaled = line[0] * odds + line[1]
            return float(np.mean(np.logaddexp(0, scaled) - targets * scaled))

        slope, intercept = minimize(loss, [1.0, 0.0], bounds=[(0, None), (None, None)]).x.tolist()
        return cls(slope, intercept, len(right))


def confidences(probabilities: Sequence[float], scale: Scale | None) -> list[float]:
    """For an answer and its rivals. No rival gets more than the answer, and together they get no more than 1."""
    found = expit(scale.slope * _log_odds(probabilities) + scale.intercept) if scale else np.clip(probabilities, 0, 1)
    first, rest = float(found[0]), np.minimum(found[1:], found[0])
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
    given, hits = np.array(confidence), np.array(right)
    bins = np.minimum(given * _BINS, _BINS - 1).astype(int)
    wrong = np.sort(given[~hits])
    beaten = (np.searchsorted(wrong, given[hits], "left") + np.searchsorted(wrong, given[hits], "right")) / 2
    return {
        "mean": float(given.mean()),
        "calibration_error": float(np.abs(np.bincount(bins, given - hits)).sum() / len(given)),
        "auroc": float(beaten.mean() / len(wrong)) if len(beaten) and len(wrong) else None,
    }
