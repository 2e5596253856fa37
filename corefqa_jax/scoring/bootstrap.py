"""95% intervals by resampling whole passages, since questions about one passage fail together."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from data_prep.common import hashing, passages
from data_prep.example import Example

RESAMPLES = 5000
NO_INTERVAL = "One passage gives no interval, nor does one document whose questions mark an anaphor or an original."
ENOUGH_CLUSTERS = 10
"""With fewer, resampling has too little to go on, and a score's interval is much too narrow."""
_LEAST_LEFT = 0.05  # Of the passages' variance, however much of it looks like the seeds' luck.
_NO_VARIANCE = 1e-18  # Anything less is rounding.
_DRAWS_AT_ONCE = 10_000  # So that they stay in the processor's cache.


class SeedAverage(TypedDict):
    f1: float
    low: float | None
    high: float | None


class Difference(TypedDict):
    """`detectable` is the least true difference that is found with 80% power, or None if not even 100 would be.

    One cluster gives `difference` alone.
    """

    difference: float | None
    low: float | None
    high: float | None
    p: float | None
    detectable: float | None


def clusters_of(examples: Sequence[Example]) -> list[str]:
    """What each is resampled with: its passage, with any near copies.

    Converted passages overlap, and contrast passages are edits of one another, so there the document is the unit.
    """
    documents = [example.document if example.anaphor or example.original_id else "" for example in examples]
    original = passages.originals(e.passage for e, document in zip(examples, documents, strict=True) if not document)
    units = (document or original[e.passage] for e, document in zip(examples, documents, strict=True))
    return [hashing.passage_digest(unit)[:16] for unit in units]


def resampled_means(values: np.ndarray, clusters: Sequence[str]) -> np.ndarray | None:
    """[series, questions] -> [RESAMPLES, series], every series under the same draws. None for one cluster."""
    names, index = np.unique(np.asarray(clusters), return_inverse=True)
    if len(names) < 2:
        return None
    count = len(names)
    totals = np.stack([np.bincount(index, series) for series in (*values, None)], 1).astype(float)
    random = np.random.default_rng(0)
    at_once = max(_DRAWS_AT_ONCE // count, 1)
    sums = []
    for done in range(0, RESAMPLES, at_once):
        draws = random.integers(count, size=(min(at_once, RESAMPLES - done), count))
        # Counting how often each cluster was drawn touches far less memory than fetching its values each time.
        times = np.bincount((draws + count * np.arange(len(draws))[:, None]).ravel(), minlength=draws.size)
        sums.append(times.reshape(draws.shape) @ totals)
    drawn = np.concatenate(sums)
    return drawn[:, :-1] / drawn[:, -1:]


def intervals(values: np.ndarray, clusters: Sequence[str]) -> list[tuple[float, float] | tuple[None, None]]:
    """The percentile interval of each series' mean."""
    means = resampled_means(values, clusters)
    if means is None:
        return [(None, None)] * len(values)
    return [(float(low), float(high)) for low, high in np.percentile(means, [2.5, 97.5], axis=0).T]


def score_intervals(values: np.ndarray, clusters: Sequence[str]) -> list[tuple[float, float] | tuple[None, None]]:
    """As `intervals`, within 0 and 100, which those of a micro average can overstep."""
    found = intervals(values, clusters)
    return [(None, None) if low is None or high is None else (max(low, 0.0), min(high, 100.0)) for low, high in found]


def _errors(
    weighted: Sequence[tuple[float, np.ndarray]], clusters: Sequence[str]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Standard errors of a weighted sum of systems' means, each [seeds, questions], and their degrees of freedom.

    Passages are resampled once for all systems, and each system's seeds by themselves. The draws give an error for
    Welch's t, and not percentiles: with few seeds those are too narrow, and no p could fall below 2 / RESAMPLES.

    The first error covers seeds and passages, and the second passages alone. Callers take whichever is less sure,
    because a few seeds can agree by chance, and the first then comes out far too small.
    """
    means = resampled_means(np.concatenate([values for _, values in weighted]), clusters)
    if means is None:
        return None
    random = np.random.default_rng(1)
    passages = len(set(clusters))
    by_passage, luck, parts = np.zeros(RESAMPLES), 0.0, []
    for weight, values in weighted:
        seeds, observed = len(values), values.mean(1)
        shifts, means = weight * (means[:, :seeds] - observed), means[:, seeds:]
        by_passage += shifts.mean(1)
        if seeds > 1:
            parts.append((random.choice(weight * observed, (RESAMPLES, seeds)).mean(1).var(), seeds))
            luck += shifts.var(1, ddof=1).mean() / seeds
    # A seed's luck on single questions moves both kinds of draw, and must count once.
    parts.append((max(by_passage.var() - luck, _LEAST_LEFT * by_passage.var()), passages))
    # Resampling n things understates their variance by (n - 1) / n.
    variances, freedoms = np.array([(variance * n / (n - 1), n - 1) for variance, n in parts]).T
    if variances.sum() < _NO_VARIANCE:
        return np.zeros(1), np.array([passages - 1])
    both = (variances.sum(), variances.sum() ** 2 / (variances**2 / freedoms).sum())
    alone = (by_passage.var() * passages / (passages - 1), passages - 1)
    variances, freedoms = np.array([both, alone] if alone[0] >= _NO_VARIANCE else [both]).T
    return variances**0.5, freedoms


def seed_average(values: np.ndarray, clusters: Sequence[str]) -> SeedAverage:
    """[seeds, questions] -> the mean `f1`, `low` and `high`. One seed gives the interval that `score` gives."""
    from scipy.special import stdtrit

    mean = float(values.mean())
    if len(values) == 1 or not (found := _errors([(1.0, values)], clusters)):
        low, high = score_intervals(values, clusters)[0]
        return {"f1": mean, "low": low, "high": high}
    errors, freedoms = found
    margin = float(max(errors * stdtrit(freedoms, 0.975)))
    return {"f1": mean, "low": max(mean - margin, 0.0), "high": min(mean + margin, 100.0)}


def difference(a: np.ndarray, b: np.ndarray, clusters: Sequence[str]) -> Difference:
    """B's mean minus A's, paired by question. Scores lie between 0 and 100, so the interval ends at ±100."""
    from scipy.special import stdtr, stdtrit

    observed = float(b.mean() - a.mean())
    if not (found := _errors([(-1.0, a), (1.0, b)], clusters)):
        return {"difference": observed, "low": None, "high": None, "p": None, "detectable": None}
    errors, freedoms = found
    margins = errors * stdtrit(freedoms, 0.975)
    margin, detectable = float(max(margins)), float(max(margins + errors * stdtrit(freedoms, 0.8)))
    if margin:
        p = 2 * float(max(stdtr(freedoms, -abs(observed) / errors)))
    else:
        # With no spread at all, every passage differs alike, and this is the sign test's p.
        p = 0.5 ** int(freedoms[0]) if abs(observed) > 1e-9 else 1.0
    return {
        "difference": observed,
        "low": max(observed - margin, -100.0),
        "high": min(observed + margin, 100.0),
        "p": p,
        "detectable": detectable if 0 < detectable <= 100 else None,
    }


def caveats(clusters: int) -> list[str]:
    """What a reader must know of intervals that rest on this many passages, or documents."""
    few = f"The intervals are not to be trusted, since they rest on only {clusters} passages or documents."
    return [few] if 1 < clusters < ENOUGH_CLUSTERS else []


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"= {p:.3f}"


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values corrected for being several."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0)[np.argsort(order)].tolist()
