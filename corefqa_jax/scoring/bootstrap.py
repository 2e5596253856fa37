"""95% intervals by resampling whole passages, since questions about one passage fail together."""

from collections.abc import Sequence

import numpy as np

from data_prep import files
from data_prep.example import Example

RESAMPLES = 5000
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
