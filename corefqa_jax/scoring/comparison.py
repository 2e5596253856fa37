"""Is one system better than another on a set?"""

import os
from collections.abc import Mapping, Sequence
from typing import NotRequired

import numpy as np

import data_prep
from corefqa_jax.scoring import bootstrap, breakdown, pooling, scores, systems
from corefqa_jax.scoring import slices as slicing
from corefqa_jax.scoring.predictions import Leaks, Source
from data_prep.common import locations
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError
from data_prep.example import AnswerMode, QASet
from data_prep.parsing import by_id
from data_prep.qa import in_memory


class SystemScores(bootstrap.SeedAverage, Leaks):
    """One system's own figures. `missing` and `not_in_passage` count answers, over all its seeds.

    Its leaks are those of its worst seed.
    """

    em: float
    seeds: int
    missing: int
    not_in_passage: int


class SliceComparison(bootstrap.Difference):
    """Both systems' F1 on a part of the set. A part with no questions has no figures."""

    questions: int
    a: float | None
    b: float | None


class NamedSlice(SliceComparison):
    """`f1` is B's. The interval is the difference's, and `p_holm` is corrected for the number of slices."""

    f1: float | None
    p_holm: float | None


class Comparison(bootstrap.Difference):
    """What `compare` returns. `also` has the other figures of a metric that has several."""

    questions: int
    clusters: int
    metric: str
    a: SystemScores
    b: SystemScores
    also: NotRequired[dict[str, SliceComparison]]
    slices: NotRequired[dict[str, NamedSlice]]
    by_probes: NotRequired[list[str]]
    by: NotRequired[dict[str, dict[str, SliceComparison]]]


def _seeds(system: Source | Sequence[Source]) -> Sequence[Source]:
    if isinstance(system, str):
        seeds: Sequence[Source] = [system] if Path(system).exists() else [p for p in system.split(",") if p]
    else:
        seeds = [system] if isinstance(system, Mapping | os.PathLike) else system
    paths = [locations.real(each) for each in seeds if isinstance(each, str | os.PathLike)]
    if not seeds or len(set(paths)) < len(paths):
        raise InputError(f"{system!r}: name each seed's predictions once.")
    return seeds


_Seeds = list[list[scores.ScoredRow]]


def _f1(seeds: _Seeds, indices: Sequence[int] | None = None) -> np.ndarray:
    """[seeds, questions]."""
    return np.array(
        [pooling.f1_values(rows if indices is None else [rows[index] for index in indices]) for rows in seeds]
    )


def _system(
    gold: QASet, system: Source | Sequence[Source], metric: str, allow_missing: bool, extract: bool
) -> tuple[_Seeds, SystemScores]:
    seeds, leaks, not_in_passage = [], [], 0
    for source in _seeds(system):
        found = systems.read(gold, source, metric, allow_missing, extract)
        seeds.append(scores.by_id(found.rows))
        leaks.append(found.leaks)
        outside = {
            example.id: any(span not in example.passage for span in answer or ())
            for example, answer in zip(gold, found.texts, strict=True)
        }
        not_in_passage += sum(outside.values())
    own: SystemScores = {
        **bootstrap.seed_average(_f1(seeds), [row["cluster"] for row in seeds[0]]),
        "em": 100 * float(np.mean([[row["em"] for row in rows] for rows in seeds])),
        "seeds": len(seeds),
        "missing": sum(row["missing"] for rows in seeds for row in rows),
        "not_in_passage": not_in_passage,
        "chose_the_checkpoint": any(each["chose_the_checkpoint"] for each in leaks),
        "passages_trained_on": max(each["passages_trained_on"] for each in leaks),
    }
    return seeds, own


def _within(a: _Seeds, b: _Seeds, indices: Sequence[int]) -> SliceComparison:
    if not indices:
        nothing = bootstrap.Difference(difference=None, low=None, high=None, p=None, detectable=None)
        return {"questions": 0, "a": None, "b": None, **nothing}
    f1_a, f1_b = _f1(a, indices), _f1(b, indices)
    difference = bootstrap.difference(f1_a, f1_b, [a[0][index]["cluster"] for index in indices])
    return {"questions": len(indices), "a": float(f1_a.mean()), "b": float(f1_b.mean()), **difference}


def _own_comparisons(a: _Seeds, b: _Seeds, metric: str) -> dict[str, SliceComparison]:
    if metric == "gap":
        return {
            gender: _within(a, b, [index for index, row in enumerate(a[0]) if row["gender"] == gender])
            for gender in ("masculine", "feminine")
        }

    def partial(seeds: _Seeds) -> _Seeds:
        return [[{**row, "counts": row["partial_counts"]} for row in rows] for rows in seeds]

    return {"partial_f1": _within(partial(a), partial(b), range(len(a[0])))} if metric == "multispanqa" else {}


def compare(
    gold: in_memory.Source,
    a: Source | Sequence[Source],
    b: Source | Sequence[Source],
    *,
    metric: str | None = None,
    allow_missing: bool = False,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    by: PathLike | None = None,
    extract: bool = False,
    slices: bool = False,
    slices_from: by_id.Source | None = None,
) -> Comparison:
    """B's F1 minus A's, by a paired bootstrap over passages and seeds. Returns what `corefqa compare --json` prints.

    `a` and `b` are each predictions as `score` takes them, or a list of those with one for each seed. The other
    arguments are `score`'s.
    """
    qa_set = data_prep.read(gold, data_dir=data_dir, answers=answers)
    scores.check_scorable(qa_set)
    metric = scores.choose_metric(qa_set, metric)
    (rows_a, about_a), (rows_b, about_b) = (_system(qa_set, each, metric, allow_missing, extract) for each in (a, b))
    clusters = [row["cluster"] for row in rows_a[0]]
    difference = bootstrap.difference(_f1(rows_a), _f1(rows_b), clusters)
    result: Comparison = {
        **difference,
        "questions": len(clusters),
        "clusters": len(set(clusters)),
        "metric": metric,
        "a": about_a,
        "b": about_b,
    }
    if own := _own_comparisons(rows_a, rows_b, metric):
        result["also"] = own
    if sliced := slicing.of_set(qa_set, slices, slices_from):
        parts = {name: _within(rows_a, rows_b, indices) for name, indices in sliced.items()}
        tested = {name: part["p"] for name, part in parts.items() if part["p"] is not None}
        corrected = dict(zip(tested, bootstrap.holm(list(tested.values())), strict=True))
        result["slices"] = {
            name: {**part, "f1": part["b"], "p_holm": corrected.get(name)} for name, part in parts.items()
        }
    if by:
        audit = breakdown.read(by)
        result["by_probes"] = breakdown.models(audit.summary)
        result["by"] = {
            probe: {side: _within(rows_a, rows_b, indices) for side, indices in sides.items()}
            for probe, sides in audit.groups_of(qa_set).items()
        }
    return result
