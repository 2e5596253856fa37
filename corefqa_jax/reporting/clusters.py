"""A resolver's part of the report: its CoNLL scores, and each document's gold and predicted clusters."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

from corefqa_jax.reporting import tables
from corefqa_jax.reporting.results import Run, Scored
from corefqa_jax.scoring import bootstrap, conll, conll_results
from data_prep.common import pages
from data_prep.coref.annotated import Clusters

_METHOD = (
    "CoNLL F1 is the mean of the F1 of MUC, B-cubed and CEAF-e. Its 95% interval is by a bootstrap over documents. "
    "Each run is a row, so no interval covers the variance between seeds."
)


class Resolved(NamedTuple):
    """One run on one corpus."""

    system: str
    corpus: str
    scored: Scored
    run: Run


class Line(TypedDict):
    """One metric, which is named under `subset`. Only `conll_f1` has an interval."""

    system: str
    set: str
    subset: str
    f1: float
    low: float | None
    high: float | None


def _name(run: Run, runs: Sequence[Run]) -> str:
    """Its folder's, with as much of the path as tells it from any namesake."""
    twins = [other.path for other in runs if other.path.name == run.path.name]
    return os.path.relpath(run.path, os.path.commonpath(twins)) if len(twins) > 1 else run.path.name


def apart(runs: Sequence[Run]) -> tuple[list[Run], list[Resolved]]:
    """The runs without their results on corpora, and those results."""
    others, resolved = [], []
    labels = tables.labels({key for run in runs if not run.unfinished for key in run.sets})
    for run in runs:
        questions = {key: each for key, each in run.sets.items() if not conll_results.is_of_a_corpus(each.summary)}
        if questions or run.unfinished or not run.sets:
            others.append(dataclasses.replace(run, sets=questions))
        if not run.unfinished:
            corpora = (key for key in run.sets if key not in questions)
            resolved += [Resolved(_name(run, runs), labels[key], run.sets[key], run) for key in corpora]
    return others, resolved


def _sides(scored: Scored, number: int) -> tuple[Clusters, Clusters]:
    row, singletons = scored.rows[number], scored.summary["singletons"]
    return conll.as_scored(row["gold"], singletons), conll.as_scored(row["clusters"], singletons)


def difference(a: Resolved, b: Resolved) -> bootstrap.Difference:
    """B's CoNLL F1 minus A's on their one corpus, paired by document."""
    numbers = range(len(a.scored.rows))
    first, second = (conll.shares([conll.counts(*_sides(each.scored, n)) for n in numbers])[None] for each in (a, b))
    return bootstrap.difference(first, second, list(map(str, numbers)))


def _notes(resolved: Resolved) -> list[str]:
    summary, notes = resolved.scored.summary, []
    if not summary["singletons"]:
        notes.append(f"{resolved.corpus} marks no singletons, so they are left out on both sides.")
    if convention := summary.get("mentions"):
        notes.append(
            f"On {resolved.corpus}, {resolved.system} marked mentions in the style of the corpus {convention}."
        )
    if count := summary.get("passages_trained_on"):
        notes.append(f"{resolved.system} was trained on {count:,} of the documents of {resolved.corpus}.")
    if summary.get("chose_the_checkpoint"):
        notes.append(f"{resolved.corpus} chose the checkpoint of {resolved.system}, so that score is optimistic.")
    return notes + [f"{resolved.corpus}: {caveat}" for caveat in bootstrap.caveats(summary["documents"])]


def as_text(found: Sequence[Resolved]) -> tables.TextTable:
    rows = [["resolver", "corpus", "CoNLL F1", *conll.METRICS.values(), "documents"]]
    for each in found:
        own = each.scored.summary
        mean = f"{own['conll_f1']:.2f} {tables.interval(own['low'], own['high'])}".strip()
        parts = (f"{own[metric]['f1']:.2f}" for metric in conll.METRICS)
        rows.append([each.system, each.corpus, mean, *parts, f"{own['documents']:,}"])
    notes = dict.fromkeys(note for each in found for note in _notes(each))
    return tables.TextTable("Clusters", rows, [_METHOD, *notes], name_columns=2)


def lines(found: Sequence[Resolved]) -> list[Line]:
    written: list[Line] = []
    for each in found:
        own = each.scored.summary
        figures = [("conll_f1", own["conll_f1"], own["low"], own["high"])]
        figures += [(metric, own[metric]["f1"], None, None) for metric in conll.METRICS]
        for metric, f1, low, high in figures:
            written.append(Line(system=each.system, set=each.corpus, subset=metric, f1=f1, low=low, high=high))
    return written


def _numbers(gold: Clusters, predicted: Clusters) -> list[int]:
    """A predicted cluster has the number of the gold one that CEAF-e pairs it with, or else a new one."""
    paired = {own: theirs for theirs, own in conll.best_alignment(gold, predicted)}
    unused = iter(range(len(gold), len(gold) + len(predicted)))
    return [paired[own] if own in paired else next(unused) for own in range(len(predicted))]


def documents(resolved: Resolved, most_bytes: int) -> dict[str, Any]:
    """A mention is [start, end, its cluster's number]. A large corpus gives random documents."""
    rows = resolved.scored.rows

    @functools.cache
    def stored(number: int) -> dict[str, Any]:
        gold, predicted = _sides(resolved.scored, number)
        sides = enumerate(gold), zip(_numbers(gold, predicted), predicted, strict=True)
        mentions = [[[*mention, own] for own, cluster in side for mention in cluster] for side in sides]
        return {"id": rows[number]["id"], "sides": mentions}

    shown = pages.questions_that_fit([row["text"] for row in rows], stored, most_bytes)
    name = f"{resolved.system}, {resolved.corpus}"
    name += f" ({len(shown):,} random documents of {len(rows):,})" if len(shown) < len(rows) else ""
    return {"name": name, "documents": [stored(number) | {"text": rows[number]["text"]} for number in shown]}
