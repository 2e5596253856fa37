"""A resolver's part of the report: its CoNLL scores, and each document's gold and predicted clusters.

Its results on a corpus are a results folder whose scores.json has the F1 of `muc`, `b_cubed` and `ceaf_e`, and their
mean `conll_f1` between `low` and `high`. A row is a document: its `id`, its text as `passage`, and its `gold` and
predicted `clusters`, which are lists of [start, end) in characters.
"""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

from corefqa_jax.reporting import tables
from corefqa_jax.reporting.results import Run, Scored
from data_prep.common import pages

_METRICS = {"muc": "MUC", "b_cubed": "B-cubed", "ceaf_e": "CEAF-e"}
_METHOD = "CoNLL F1, with its 95% interval, is the mean of the F1 of MUC, B-cubed and CEAF-e."

Cluster = Sequence[Sequence[int]]


class Resolved(NamedTuple):
    """One run on one corpus."""

    system: str
    corpus: str
    scored: Scored


def of_runs(runs: Sequence[Run]) -> list[Resolved]:
    finished = (run for run in runs if not run.unfinished)
    return [Resolved(run.path.name, name, scored) for run in finished for (name, _), scored in run.corpora.items()]


def sentence(resolved: Resolved) -> str:
    summary = resolved.scored.summary
    interval = "" if summary["low"] is None else " (95% interval {low:.1f} to {high:.1f})".format(**summary)
    return f"{resolved.system} scores {summary['conll_f1']:.1f} CoNLL F1 on {resolved.corpus}{interval}."


def as_text(found: Sequence[Resolved]) -> tables.TextTable:
    rows = [["resolver", "corpus", "CoNLL F1", *_METRICS.values(), "documents"]]
    for system, corpus, scored in found:
        own = scored.summary
        mean = f"{own['conll_f1']:.2f} {tables.interval(own['low'], own['high'])}".strip()
        rows.append([system, corpus, mean, *(f"{own[name]:.2f}" for name in _METRICS), f"{len(scored.rows):,}"])
    return tables.TextTable("Clusters", rows, [_METHOD], name_columns=2)


def lines(found: Sequence[Resolved]) -> list[dict[str, Any]]:
    """For the CSV: one for each metric, which is named under `subset`."""
    return [
        {"system": system, "set": corpus, "subset": metric, "f1": scored.summary[metric]}
        | ({end: scored.summary[end] for end in ("low", "high")} if metric == "conll_f1" else {})
        for system, corpus, scored in found
        for metric in ("conll_f1", *_METRICS)
    ]


def _numbers(gold: Sequence[Cluster], predicted: Sequence[Cluster]) -> list[int]:
    """A gold cluster's number goes to the predicted one that shares most mentions with it. The others get new ones."""
    owners = {tuple(mention): number for number, cluster in enumerate(gold) for mention in cluster}
    shared = collections.Counter(
        (own, owners[mention])
        for own, each in enumerate(predicted)
        for mention in map(tuple, each)
        if mention in owners
    )
    numbers: dict[int, int] = {}
    for (own, theirs), _ in shared.most_common():
        if theirs not in numbers.values():
            numbers.setdefault(own, theirs)
    unused = iter(range(len(gold), len(gold) + len(predicted)))
    return [numbers[own] if own in numbers else next(unused) for own in range(len(predicted))]


def documents(resolved: Resolved, most_bytes: int) -> dict[str, Any]:
    """A mention is [start, end, its cluster's number]. A large corpus gives random documents."""
    rows = resolved.scored.rows

    def stored(number: int) -> dict[str, Any]:
        gold, predicted = rows[number]["gold"], rows[number]["clusters"]
        sides = enumerate(gold), zip(_numbers(gold, predicted), predicted, strict=True)
        mentions = [[[*mention, own] for own, cluster in side for mention in cluster] for side in sides]
        return {"id": rows[number]["id"], "sides": mentions}

    shown = pages.questions_that_fit([row["passage"] for row in rows], stored, most_bytes)
    name = f"{resolved.system}, {resolved.corpus}"
    name += f" ({len(shown):,} random documents of {len(rows):,})" if len(shown) < len(rows) else ""
    return {"name": name, "documents": [stored(number) | {"text": rows[number]["passage"]} for number in shown]}
