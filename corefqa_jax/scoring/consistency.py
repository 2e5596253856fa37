"""Contrast consistency (Gardner et al. 2020): is an original question answered along with all its perturbations?"""

import collections
from collections.abc import Sequence
from typing import NotRequired

import numpy as np

from corefqa_jax.scoring import bootstrap
from corefqa_jax.scoring.audit_format import Share
from corefqa_jax.scoring.scores import ScoredRow
from data_prep.example import QASet

_GOOD_ENOUGH = 0.8


class Consistency(Share):
    """The percentage of the contrast `sets` that are answered throughout, with its interval."""

    sets: int
    f1_change: NotRequired[bootstrap.Difference]
    """Each perturbed question's F1 minus its original's. Stored results may lack it."""


def original_ids(contrast: QASet) -> set[str]:
    return {example.original_id for example in contrast} - {""}


def measure(contrast: QASet, rows: Sequence[ScoredRow], original_rows: Sequence[ScoredRow]) -> Consistency:
    """The percentage of contrast sets in which every F1 is above 0.8, and what perturbing does to F1."""
    originals = {row["id"]: row for row in original_rows}
    members = collections.defaultdict(list)
    for example, row in zip(contrast, rows, strict=True):
        if example.original_id:
            members[example.original_id].append(row["f1"])
    consistent = 100.0 * np.array([min(originals[key]["f1"], *f1s) > _GOOD_ENOUGH for key, f1s in members.items()])
    [(low, high)] = bootstrap.intervals(consistent[None], [originals[key]["cluster"] for key in members])
    paired = [(originals[key], f1) for key, f1s in members.items() for f1 in f1s]
    before, after = 100 * np.array([(original["f1"], f1) for original, f1 in paired]).T
    change = bootstrap.difference(before[None], after[None], [original["cluster"] for original, _ in paired])
    return {"percent": float(consistent.mean()), "low": low, "high": high, "sets": len(members), "f1_change": change}
