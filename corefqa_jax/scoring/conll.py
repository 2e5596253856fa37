"""MUC, B-cubed, CEAF-e and their mean, as version 8 of CoNLL-2012's reference scorer has them (Pradhan et al. 2014).

Each metric's numerators and denominators are summed over documents. A mention must match exactly.
"""

import collections
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from corefqa_jax.scoring import bootstrap, pooling
from corefqa_jax.scoring.pooling import Counts
from data_prep.coref.annotated import Clusters, Corpus, Range
from data_prep.errors import InputError

NAME = "conll"
METRICS = {"muc": "MUC", "b_cubed": "B-cubed", "ceaf_e": "CEAF-e"}

_Shared = dict[tuple[int, int], int]
"""How many mentions a gold and a predicted cluster share, by their numbers, for the pairs that share any."""


class Figures(TypedDict):
    precision: float
    recall: float
    f1: float


class Summary(TypedDict):
    """From 0 to 100. `low` and `high` are `conll_f1`'s, and `singletons` is whether those were scored."""

    muc: Figures
    b_cubed: Figures
    ceaf_e: Figures
    conll_f1: float
    low: float | None
    high: float | None
    documents: int
    singletons: bool


def as_scored(clusters: Clusters, singletons: bool) -> list[list[Range]]:
    """The metrics are defined for partitions, so a mention that is repeated counts in its first cluster alone."""
    owners: dict[Range, int] = {}
    for number, cluster in enumerate(clusters):
        for start, end in cluster:
            owners.setdefault((int(start), int(end)), number)
    kept = collections.defaultdict(list)
    for mention, number in owners.items():
        kept[number].append(mention)
    return [cluster for cluster in kept.values() if singletons or len(cluster) > 1]


def _shared_mentions(gold: Clusters, predicted: Clusters) -> _Shared:
    owners = {mention: number for number, cluster in enumerate(gold) for mention in cluster}
    return collections.Counter(
        (owners[mention], number)
        for number, cluster in enumerate(predicted)
        for mention in cluster
        if mention in owners
    )


def best_alignment(gold: Clusters, predicted: Clusters) -> dict[tuple[int, int], float]:
    """CEAF-e's pairs of a gold and a predicted cluster, by their numbers, each with its similarity."""
    from scipy.optimize import linear_sum_assignment
    from scipy.sparse import coo_array, csgraph

    shared = _shared_mentions(gold, predicted)
    if not shared:
        return {}
    similarities = np.array([2 * count / (len(gold[g]) + len(predicted[p])) for (g, p), count in shared.items()])
    pairs = np.array(list(shared))
    # A novel has too many clusters for one matrix, and only those that overlap compete.
    size = len(gold) + len(predicted)
    overlaps = coo_array((similarities, (pairs[:, 0], len(gold) + pairs[:, 1])), shape=(size, size))
    components = csgraph.connected_components(overlaps, directed=False)[1][pairs[:, 0]]
    aligned = {}
    for component in np.unique(components):
        inside = components == component
        (golds, rows), (predictions, columns) = (np.unique(side, return_inverse=True) for side in pairs[inside].T)
        matrix = np.zeros((len(golds), len(predictions)))
        matrix[rows, columns] = similarities[inside]
        for row, column in zip(*linear_sum_assignment(matrix, maximize=True), strict=True):
            if matrix[row, column]:
                aligned[int(golds[row]), int(predictions[column])] = float(matrix[row, column])
    return aligned


def counts(gold: Clusters, predicted: Clusters) -> dict[str, Counts]:
    """One document's part in each metric. Both sides are `as_scored`."""
    shared = _shared_mentions(gold, predicted)
    gold_mentions, predicted_mentions = sum(map(len, gold)), sum(map(len, predicted))
    links = sum(count - 1 for count in shared.values())
    for_precision = sum(count**2 / len(predicted[p]) for (_, p), count in shared.items())
    for_recall = sum(count**2 / len(gold[g]) for (g, _), count in shared.items())
    similarity = sum(best_alignment(gold, predicted).values())
    return {
        "muc": Counts(links, predicted_mentions - len(predicted), links, gold_mentions - len(gold)),
        "b_cubed": Counts(for_precision, predicted_mentions, for_recall, gold_mentions),
        "ceaf_e": Counts(similarity, len(predicted), similarity, len(gold)),
    }


def _figures(by_document: Sequence[Counts]) -> Figures:
    right_predicted, predicted, right_gold, gold = np.sum(by_document, 0).tolist()
    precision = 100 * right_predicted / predicted if predicted else 0.0
    recall = 100 * right_gold / gold if gold else 0.0
    f1 = 2 * precision * recall / (precision + recall) if precision else 0.0
    return {"precision": precision, "recall": recall, "f1": f1}


def shares(by_document: Sequence[dict[str, Counts]]) -> np.ndarray:
    """A figure for each document, whose mean is the CoNLL F1. A bootstrap draws from these."""
    return 100 * np.mean([pooling.shares([document[metric] for document in by_document]) for metric in METRICS], 0)


def check_scorable(corpus: Corpus) -> None:
    if not corpus:
        raise InputError(f"{corpus.name} has no documents to score.")
    if any(document.judged for document in corpus):
        raise InputError(
            f"{corpus.name} judges only a few pairs of mentions, and CoNLL's metrics need whole clusters. "
            "Score GAP as questions, prepared without --as-corpus, with its own metric."
        )


def summarize(corpus: Corpus, predicted: Sequence[Clusters]) -> Summary:
    """`predicted` has each document's clusters, in characters of its text.

    If the corpus does not mark singletons, they are left out on both sides.
    """
    check_scorable(corpus)
    singletons = corpus.has_singletons
    found = [
        counts(as_scored(document.clusters, singletons), as_scored(clusters, singletons))
        for document, clusters in zip(corpus, predicted, strict=True)
    ]
    muc, b_cubed, ceaf_e = (_figures([document[metric] for document in found]) for metric in METRICS)
    ((low, high),) = bootstrap.score_intervals(shares(found)[None], list(map(str, range(len(corpus)))))
    return {
        "muc": muc,
        "b_cubed": b_cubed,
        "ceaf_e": ceaf_e,
        "conll_f1": (muc["f1"] + b_cubed["f1"] + ceaf_e["f1"]) / 3,
        "low": low,
        "high": high,
        "documents": len(corpus),
        "singletons": singletons,
    }
