"""Is one system better than another on a set?"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import data_prep
from corefqa_jax.scoring import bootstrap, breakdown, scores
from corefqa_jax.scoring.predictions import Source
from data_prep.common import locations
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError
from data_prep.example import AnswerMode, QASet


def _seeds(system: Source | Sequence[Source]) -> Sequence[Source]:
    if isinstance(system, str):
        seeds: Sequence[Source] = [system] if Path(system).exists() else [p for p in system.split(",") if p]
    else:
        seeds = [system] if isinstance(system, Mapping | os.PathLike) else system
    paths = [locations.absolute(each) for each in seeds if not isinstance(each, Mapping)]
    if not seeds or len(set(paths)) < len(paths):
        raise InputError(f"{system!r}: name each seed's predictions once.")
    return seeds


def _system(
    gold: QASet, system: Source | Sequence[Source], metric: str, allow_missing: bool
) -> tuple[np.ndarray, list[str], dict[str, Any]]:
    """F1 as [seeds, questions]; each question's cluster; and the system's own figures."""
    seeds = []
    for source in _seeds(system):
        answers, _ = scores.align(gold, source, allow_missing)
        rows = scores.score_rows(gold, answers, metric)
        for row, answer, example in zip(rows, answers, gold, strict=True):
            row["outside"] = any(span not in example.passage for span in answer or ())
        seeds.append(scores.by_id(rows))
    f1, em, missing, outside = (
        np.array([[row[key] for row in rows] for rows in seeds]) for key in ("f1", "em", "missing", "outside")
    )
    clusters = [row["cluster"] for row in seeds[0]]
    counts = {"seeds": len(seeds), "missing": int(missing.sum()), "not_in_passage": int(outside.sum())}
    return 100 * f1, clusters, {**bootstrap.seed_average(100 * f1, clusters), "em": 100 * float(em.mean()), **counts}


def _within(a: np.ndarray, b: np.ndarray, clusters: Sequence[str], places: Sequence[int]) -> dict[str, Any]:
    if not places:
        return {"questions": 0, **dict.fromkeys(("a", "b", "difference", "low", "high", "p", "detectable"))}
    a, b = a[:, places], b[:, places]
    sides = {"questions": len(places), "a": float(a.mean()), "b": float(b.mean())}
    return sides | bootstrap.difference(a, b, [clusters[place] for place in places])


def compare(
    gold: PathLike,
    a: Source | Sequence[Source],
    b: Source | Sequence[Source],
    *,
    metric: str | None = None,
    allow_missing: bool = False,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    by: PathLike | None = None,
) -> dict[str, Any]:
    """B's F1 less A's, by a paired bootstrap over passages and seeds. Returns what `corefqa compare --json` prints.

    `a` and `b` are each predictions as `score` takes them, or a list of those with one for each seed. The other
    arguments are `score`'s.
    """
    qa_set = data_prep.read(gold, data_dir=data_dir, answers=answers)
    scores.check_labelled(qa_set)
    metric = scores.choose_metric(qa_set, metric)
    (f1_a, clusters, about_a), (f1_b, _, about_b) = (_system(qa_set, each, metric, allow_missing) for each in (a, b))
    about = {"questions": len(clusters), "metric": metric, "a": about_a, "b": about_b}
    if by:
        audit = breakdown.read(by)
        about["by_probes"] = breakdown.models(audit.summary)
        about["by"] = {
            probe: {side: _within(f1_a, f1_b, clusters, places) for side, places in sides.items()}
            for probe, sides in audit.groups_of(qa_set).items()
        }
    return bootstrap.difference(f1_a, f1_b, clusters) | about
