"""Is one system better than another on a set?"""

import os
from collections.abc import Mapping, Sequence
from typing import NotRequired

import numpy as np

import data_prep
from corefqa_jax.scoring import bootstrap, breakdown, scores
from corefqa_jax.scoring.predictions import Source
from data_prep.common import locations
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError
from data_prep.example import AnswerMode, QASet


class SystemScores(bootstrap.SeedAverage):
    """One system's own figures. `missing` and `not_in_passage` count answers, over all its seeds."""

    em: float
    seeds: int
    missing: int
    not_in_passage: int


class SliceComparison(bootstrap.Difference):
    """Both systems' F1 on a part of the set. A part with no questions has no figures."""

    questions: int
    a: float | None
    b: float | None


class Comparison(bootstrap.Difference):
    """What `compare` returns."""

    questions: int
    metric: str
    a: SystemScores
    b: SystemScores
    by_probes: NotRequired[list[str]]
    by: NotRequired[dict[str, dict[str, SliceComparison]]]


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
) -> tuple[np.ndarray, list[str], SystemScores]:
    """F1 as [seeds, questions]; each question's cluster; and the system's own figures."""
    seeds, not_in_passage = [], 0
    for source in _seeds(system):
        answers, _ = scores.align(gold, source, allow_missing)
        seeds.append(scores.by_id(scores.score_rows(gold, answers, metric)))
        outside = {
            example.id: any(span not in example.passage for span in answer or ())
            for example, answer in zip(gold, answers, strict=True)
        }
        not_in_passage += sum(outside.values())
    f1 = 100 * np.array([[row["f1"] for row in rows] for rows in seeds])
    clusters = [row["cluster"] for row in seeds[0]]
    own: SystemScores = {
        **bootstrap.seed_average(f1, clusters),
        "em": 100 * float(np.mean([[row["em"] for row in rows] for rows in seeds])),
        "seeds": len(seeds),
        "missing": sum(row["missing"] for rows in seeds for row in rows),
        "not_in_passage": not_in_passage,
    }
    return f1, clusters, own


def _within(a: np.ndarray, b: np.ndarray, clusters: Sequence[str], places: Sequence[int]) -> SliceComparison:
    if not places:
        nothing = bootstrap.Difference(difference=None, low=None, high=None, p=None, detectable=None)
        return {"questions": 0, "a": None, "b": None, **nothing}
    a, b = a[:, places], b[:, places]
    difference = bootstrap.difference(a, b, [clusters[place] for place in places])
    return {"questions": len(places), "a": float(a.mean()), "b": float(b.mean()), **difference}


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
) -> Comparison:
    """B's F1 less A's, by a paired bootstrap over passages and seeds. Returns what `corefqa compare --json` prints.

    `a` and `b` are each predictions as `score` takes them, or a list of those with one for each seed. The other
    arguments are `score`'s.
    """
    qa_set = data_prep.read(gold, data_dir=data_dir, answers=answers)
    scores.check_labelled(qa_set)
    metric = scores.choose_metric(qa_set, metric)
    (f1_a, clusters, about_a), (f1_b, _, about_b) = (_system(qa_set, each, metric, allow_missing) for each in (a, b))
    difference = bootstrap.difference(f1_a, f1_b, clusters)
    result: Comparison = {**difference, "questions": len(clusters), "metric": metric, "a": about_a, "b": about_b}
    if by:
        audit = breakdown.read(by)
        result["by_probes"] = breakdown.models(audit.summary)
        result["by"] = {
            probe: {side: _within(f1_a, f1_b, clusters, places) for side, places in sides.items()}
            for probe, sides in audit.groups_of(qa_set).items()
        }
    return result
