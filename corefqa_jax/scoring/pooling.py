"""Micro-averaged F1, which pools counts over all questions, as a mean of one value a question.

Each question's value is the whole set's F1, plus how far its own counts pull that, to first order (the delta method).
Their mean is the micro F1 exactly, and resampling them gives its spread. So such a metric gets its intervals and its
tests from the same code as a plain mean.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Counts(NamedTuple):
    """One question's part in precision, and in recall."""

    right_predicted: float
    predicted: float
    right_gold: float
    gold: float

    @property
    def f1(self) -> float:
        """Its own."""
        return float(shares([self])[0]) if self.predicted or self.gold else 1.0


def shares(counts: Sequence[Sequence[float]]) -> np.ndarray:
    right_predicted, predicted, right_gold, gold = np.array(counts, float).T
    if not right_predicted.any() or not right_gold.any():
        return np.zeros(len(counts))
    precision, recall = right_predicted.sum() / predicted.sum(), right_gold.sum() / gold.sum()
    on_precision = (right_predicted - precision * predicted) / predicted.mean()
    on_recall = (right_gold - recall * gold) / gold.mean()
    total = precision + recall
    return 2 * precision * recall / total + 2 * (recall**2 * on_precision + precision**2 * on_recall) / total**2


def f1_values(rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """A value for each scored row, such that their mean is the F1 of those rows, from 0 to 100."""
    pooled = bool(rows) and "counts" in rows[0]
    return 100 * (shares([row["counts"] for row in rows]) if pooled else np.array([row["f1"] for row in rows]))
