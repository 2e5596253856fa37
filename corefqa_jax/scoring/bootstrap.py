"""95% intervals by resampling whole passages, since questions about one passage fail together."""

from collections.abc import Sequence

import numpy as np

from data_prep import files
from data_prep.example import Example

RESAMPLES = 5000
_LEAST_LEFT = 0.05  # Of the passages' variance, however much of it looks like the seeds' luck.
_DRAWS_AT_ONCE = 2_000_000


def cluster_of(example: Example) -> str:
    """Converted questions share overlapping stretches of a document, so there the document is the unit."""
    return files.digest(example.document if example.anaphor and example.document else example.passage)[:16]


def resampled_means(values: np.ndarray, clusters: Sequence[str]) -> np.ndarray | None:
    """[series, questions] -> [RESAMPLES, series], every series under the same draws. None for one cluster."""
    names, index = np.unique(np.asarray(clusters), return_inverse=True)
    if len(names) < 2:
        return None
    sizes = np.bincount(index)
    sums = np.stack([np.bincount(index, series) for series in values])
    random = np.random.default_rng(0)
    at_once = max(_DRAWS_AT_ONCE // len(names), 1)
    means = []
    for done in range(0, RESAMPLES, at_once):
        draws = random.integers(len(names), size=(min(at_once, RESAMPLES - done), len(names)))
        means.append(np.stack([each[draws].sum(1) for each in sums], 1) / sizes[draws].sum(1, keepdims=True))
    return np.concatenate(means)


def intervals(values: np.ndarray, clusters: Sequence[str]) -> list[tuple[float, float] | tuple[None, None]]:
    """The percentile interval of each series' mean."""
    means = resampled_means(values, clusters)
    if means is None:
        return [(None, None)] * len(values)
    return [(float(low), float(high)) for low, high in np.percentile(means, [2.5, 97.5], axis=0).T]


def draws_over_seeds(weighted: Sequence[tuple[float, np.ndarray]], clusters: Sequence[str]) -> np.ndarray | None:
    """Draws of a weighted sum of systems' means, each system [seeds, questions], over passages and seeds together.

    Plain resampling of both is badly calibrated with a few seeds, so there are three corrections, each noted below.
    """
    means = resampled_means(np.concatenate([values for _, values in weighted]), clusters)
    if means is None:
        return None
    random = np.random.default_rng(1)
    passages = len(set(clusters))
    by_passage, by_seed = np.zeros((2, RESAMPLES))
    luck, parts = 0.0, []
    for weight, values in weighted:
        seeds, observed = len(values), values.mean(1)
        shifts, means = means[:, :seeds] - observed, means[:, seeds:]
        # Resampling n things understates their variance by (n - 1) / n.
        by_passage += weight * shifts.mean(1) * np.sqrt(passages / (passages - 1))
        if seeds > 1:
            effects = weight * (observed - observed.mean()) * np.sqrt(seeds / (seeds - 1))
            by_seed += random.choice(effects, (RESAMPLES, seeds)).mean(1)
            parts.append((effects.var() / seeds, seeds - 1))
            luck += weight**2 * shifts.var(1, ddof=1).mean() / seeds
    # A seed's luck on single questions moves both kinds of draw, and must count once.
    if by_passage.var():
        by_passage *= np.sqrt(max(1 - luck / by_passage.var(), _LEAST_LEFT))
    parts.append((by_passage.var(), passages - 1))
    draws, variance = by_passage + by_seed, sum(each for each, _ in parts)
    # A spread measured on few seeds or passages is itself uncertain. This widens the tails as Welch's t does.
    if variance > 1e-18:
        freedom = variance**2 / sum(each**2 / count for each, count in parts)
        draws *= np.sqrt(freedom / random.chisquare(freedom, RESAMPLES))
    return sum(weight * values.mean() for weight, values in weighted) + draws


def seed_average(values: np.ndarray, clusters: Sequence[str]) -> dict[str, float | None]:
    """[seeds, questions] -> the mean `f1`, `low` and `high`. One seed gives the interval that `score` gives."""
    draws = draws_over_seeds([(1.0, values)], clusters) if len(values) > 1 else None
    low, high = (
        intervals(values, clusters)[0] if draws is None else np.percentile(draws, [2.5, 97.5]).clip(0, 100).tolist()
    )
    return {"f1": float(values.mean()), "low": low, "high": high}


def difference(a: np.ndarray, b: np.ndarray, clusters: Sequence[str]) -> dict[str, float | None]:
    """B's mean less A's, paired by question. `detectable` is the least true difference found 4 times in 5."""
    observed = float(b.mean() - a.mean())
    draws = draws_over_seeds([(-1.0, a), (1.0, b)], clusters)
    if draws is None:
        return {"difference": observed, **dict.fromkeys(("low", "high", "p", "detectable"))}
    low, unlucky, high = np.percentile(draws, [2.5, 20, 97.5]).tolist()
    beyond_zero = min((draws < 1e-9).sum(), (draws > -1e-9).sum())
    p = min(2 * float(beyond_zero + 1) / (RESAMPLES + 1), 1.0)
    detectable = (high - low) / 2 + float(np.median(draws)) - unlucky
    return {"difference": observed, "low": low, "high": high, "p": p, "detectable": detectable or None}


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values corrected for being several."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0)[np.argsort(order)].tolist()
