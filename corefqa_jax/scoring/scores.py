"""Scoring a set: a row for each question, and the summary of those rows."""

import logging
from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict, TypeVar, cast

import numpy as np

from corefqa_jax.scoring import bootstrap, gap, metrics, pooling
from corefqa_jax.scoring.pooling import Counts
from data_prep.coref import spacing
from data_prep.datasets import ids
from data_prep.errors import InputError
from data_prep.example import METRICS, AnswerMode, Example, QASet

_WithId = TypeVar("_WithId", bound=Mapping[str, object])

_log = logging.getLogger(__name__)


class AnswerScore(TypedDict):
    """One answer's scores, from 0 to 1. Those of one `cluster` are resampled together.

    A micro average pools `counts`, and the `f1` is then only for showing.
    """

    em: float
    f1: float
    cluster: str
    counts: NotRequired[Counts]
    partial_counts: NotRequired[Counts]
    gender: NotRequired[str]


class ScoredRow(AnswerScore):
    """One question of a set. A `missing` one had no prediction."""

    id: str
    kind: str
    missing: bool


class Means(TypedDict):
    """Mean scores from 0 to 100, with intervals. `low` and `high` are F1's. No questions give no figures."""

    questions: int
    em: float | None
    em_low: float | None
    em_high: float | None
    f1: float | None
    low: float | None
    high: float | None


class OwnFigures(gap.ByGender, total=False):
    """Those that one metric alone has: GAP's by gender, and MultiSpanQA's for partial matches."""

    partial_f1: float
    partial_low: float | None
    partial_high: float | None


class Summary(Means, OwnFigures):
    """A whole set's scores. Its intervals resample `clusters` passages, or documents."""

    clusters: int
    missing: int
    repeated_ids: int
    unextractable: int
    metric: str
    answer_mode: AnswerMode
    by_kind: dict[str, Means]


def _is_mostly_unspaced(gold: QASet) -> bool:
    return spacing.is_unspaced([text for example in gold[:1000] for text in example.answer_texts])


def choose_metric(gold: QASet, metric: str | None = None) -> str:
    """The one that is asked for, else that of the set's layout, else the one that suits its script and answer mode."""
    if metric not in (None, *METRICS):
        raise InputError(f"There is no metric {metric!r}. The metrics are {', '.join(METRICS)}.")
    has_several = any(len(example.answer_texts) > 1 for example in gold)
    if metric == "squad" and gold.answer_mode == "parts" and has_several:
        _log.warning("The SQuAD metric takes each gold span as a whole answer, so giving all the parts scores lower.")
    # Where words have no spaces between them, a metric over words would give a near miss no credit.
    of_words = "squad" if gold.answer_mode == "alternatives" else "quoref"
    metric = metric or gold.metric or ("characters" if _is_mostly_unspaced(gold) else of_words)
    if metric == "gap" and not all(example.candidates for example in gold):
        raise InputError(f"The metric gap judges each question's candidate names, and {gold.name} has none.")
    if metric == "multispanqa" and gold.answer_mode == "alternatives" and has_several:
        raise InputError(f"The metric multispanqa is for parts of one answer, and {gold.name} has alternatives.")
    return metric


def check_labelled(gold: QASet) -> None:
    hidden = [example.id for example in gold if example.answers is None]
    if hidden:
        raise InputError(
            f"{gold.name} has no answers for {len(hidden):,} of its {len(gold):,} questions (such as {hidden[0]}), "
            "so it cannot be scored or trained on, though `predict` works. If a table has them under another heading, "
            'prepare it with --columns answers=HEADING. In JSON, an unanswerable question needs "answers": [].'
        )


def check_scorable(gold: QASet) -> None:
    check_labelled(gold)
    ids.check_distinct(gold)


def _kind(example: Example, mode: AnswerMode) -> str:
    if not example.answers:
        return "unanswerable"
    return "multi_span" if mode == "parts" and len(example.answers) > 1 else "single_span"


def _score(
    example: Example, answer: Sequence[str] | None, metric: str, alternatives: bool, cluster: str
) -> AnswerScore:
    if metric not in ("multispanqa", "gap"):
        golds = [] if answer is None else [example.answer_texts, *example.other_answers]
        found = [(0.0, 0.0), *(metrics.score_question(answer or (), gold, metric, alternatives) for gold in golds)]
        return {"em": max(em for em, _ in found), "f1": max(f1 for _, f1 in found), "cluster": cluster}
    exact, partial = metrics.multispanqa(answer or (), example.answer_texts)
    if answer is None:
        exact = partial = exact._replace(right_predicted=0, right_gold=0)
    if metric == "multispanqa":
        return {
            "em": float(exact.f1 == 1),
            "f1": exact.f1,
            "cluster": cluster,
            "counts": exact,
            "partial_counts": partial,
        }
    counts = gap.MISSING if answer is None else gap.counts(answer, example)
    f1 = counts.f1
    return {"em": float(f1 == 1), "f1": f1, "cluster": cluster, "counts": counts, "gender": gap.gender(example)}


def score_rows(gold: QASet, answers: Sequence[Sequence[str] | None], metric: str) -> list[ScoredRow]:
    """A row for each example. A missing answer (None) scores 0."""
    return [
        {
            "id": example.id,
            **_score(example, answer, metric, gold.answer_mode == "alternatives", cluster),
            "kind": _kind(example, gold.answer_mode),
            "missing": answer is None,
        }
        for example, answer, cluster in zip(gold, answers, bootstrap.clusters_of(gold), strict=True)
    ]


def by_id(rows: Sequence[_WithId]) -> list[_WithId]:
    """The rows that the official scorer counts: the last of each id."""
    return list({row["id"]: row for row in rows}.values())


def means(rows: Sequence[AnswerScore]) -> Means:
    if not rows:
        return {"questions": 0, "em": None, "em_low": None, "em_high": None, "f1": None, "low": None, "high": None}
    values = np.array([[100 * row["em"] for row in rows], pooling.f1_values(rows)])
    (em_low, em_high), (low, high) = bootstrap.score_intervals(values, [row["cluster"] for row in rows])
    em, f1 = values.mean(1).tolist()
    if all("counts" in row and not row["counts"][-1] for row in rows):  # With no gold span there is no recall.
        f1 = low = high = None
    return {"questions": len(rows), "em": em, "em_low": em_low, "em_high": em_high, "f1": f1, "low": low, "high": high}


def own_figures(rows: Sequence[AnswerScore], metric: str) -> OwnFigures:
    if metric != "multispanqa":
        return cast(OwnFigures, gap.by_gender(rows) if metric == "gap" else {})
    values = 100 * pooling.shares([row["partial_counts"] for row in rows])
    ((low, high),) = bootstrap.score_intervals(values[None], [row["cluster"] for row in rows])
    return {"partial_f1": float(values.mean()), "partial_low": low, "partial_high": high}


def summarize(rows: Sequence[ScoredRow], gold: QASet, metric: str) -> Summary:
    counted = by_id(rows)
    kinds = ("single_span", "multi_span", "unanswerable")
    return {
        **means(counted),
        **own_figures(counted, metric),
        "clusters": len({row["cluster"] for row in counted}),
        "missing": sum(row["missing"] for row in counted),
        "repeated_ids": len(rows) - len(counted),
        "unextractable": sum(not gold.is_extractable(example) for example in gold.counted),
        "metric": metric,
        "answer_mode": gold.answer_mode,
        "by_kind": {kind: means([row for row in counted if row["kind"] == kind]) for kind in kinds},
    }
