"""Scoring a set: a row for each question, and the summary of those rows."""

import logging
from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict, TypeVar

import numpy as np

import data_prep
from corefqa_jax.scoring import bootstrap, breakdown, consistency, metrics, predictions
from data_prep.common.locations import PathLike
from data_prep.errors import InputError
from data_prep.example import AnswerMode, Example, QASet

METRICS = ("quoref", "squad")
_MOST_MISSING = 0.05

_WithId = TypeVar("_WithId", bound=Mapping[str, object])

_log = logging.getLogger(__name__)


class AnswerScore(TypedDict):
    """One answer's scores, from 0 to 1. Those of one `cluster` are resampled together."""

    em: float
    f1: float
    cluster: str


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


class Summary(Means):
    """A whole set's scores."""

    missing: int
    repeated_ids: int
    unextractable: int
    metric: str
    answer_mode: AnswerMode
    by_kind: dict[str, Means]


class ScoreResult(Summary):
    """What `score` returns. `unknown` counts the predictions for ids that the set lacks."""

    unknown: int
    by_probes: NotRequired[list[str]]
    by: NotRequired[dict[str, dict[str, Means]]]
    consistency: NotRequired[consistency.Consistency]


def choose_metric(gold: QASet, metric: str | None = None) -> str:
    if metric not in (None, *METRICS):
        raise InputError(f"There is no metric {metric!r}. The metrics are {', '.join(METRICS)}.")
    if metric == "squad" and gold.answer_mode == "parts" and any(len(e.answer_texts) > 1 for e in gold):
        _log.warning("The SQuAD metric takes each gold span as a whole answer, so giving all the parts scores lower.")
    return metric or ("squad" if gold.answer_mode == "alternatives" else "quoref")


def check_labelled(gold: QASet) -> None:
    hidden = [example.id for example in gold if example.answers is None]
    if hidden:
        raise InputError(
            f"{gold.name} has no answers for {len(hidden):,} of its {len(gold):,} questions (such as {hidden[0]}), "
            'so it cannot be scored or trained on. `predict` works; an unanswerable question needs "answers": [].'
        )


def _kind(example: Example, mode: AnswerMode) -> str:
    if not example.answers:
        return "unanswerable"
    return "multi_span" if mode == "parts" and len(example.answers) > 1 else "single_span"


def score_rows(gold: QASet, answers: Sequence[Sequence[str] | None], metric: str) -> list[ScoredRow]:
    """A row for each example. A missing answer (None) scores 0."""
    alternatives = gold.answer_mode == "alternatives"
    rows: list[ScoredRow] = []
    for example, answer in zip(gold, answers, strict=True):
        texts = example.answer_texts
        em, f1 = (0.0, 0.0) if answer is None else metrics.score_question(answer, texts, metric, alternatives)
        rows.append(
            {
                "id": example.id,
                "em": em,
                "f1": f1,
                "kind": _kind(example, gold.answer_mode),
                "cluster": bootstrap.cluster_of(example),
                "missing": answer is None,
            }
        )
    return rows


def by_id(rows: Sequence[_WithId]) -> list[_WithId]:
    """The rows that the official scorer counts: the last of each id."""
    return list({row["id"]: row for row in rows}.values())


def means(rows: Sequence[AnswerScore]) -> Means:
    if not rows:
        return {"questions": 0, "em": None, "em_low": None, "em_high": None, "f1": None, "low": None, "high": None}
    values = 100 * np.array([[row["em"] for row in rows], [row["f1"] for row in rows]])
    (em_low, em_high), (low, high) = bootstrap.intervals(values, [row["cluster"] for row in rows])
    em, f1 = values.mean(1).tolist()
    return {"questions": len(rows), "em": em, "em_low": em_low, "em_high": em_high, "f1": f1, "low": low, "high": high}


def summarize(rows: Sequence[ScoredRow], gold: QASet, metric: str) -> Summary:
    counted = by_id(rows)
    kinds = ("single_span", "multi_span", "unanswerable")
    return {
        **means(counted),
        "missing": sum(row["missing"] for row in counted),
        "repeated_ids": len(rows) - len(counted),
        "unextractable": sum(not gold.is_extractable(example) for example in gold.counted),
        "metric": metric,
        "answer_mode": gold.answer_mode,
        "by_kind": {kind: means([row for row in counted if row["kind"] == kind]) for kind in kinds},
    }


def align(gold: QASet, source: predictions.Source, allow_missing: bool) -> tuple[list[list[str] | None], int]:
    """A system's answer to each example, and how many of its ids the set lacks."""
    given = predictions.read(source, gold)
    name = "The predictions" if isinstance(source, dict) else str(source)
    ids = dict.fromkeys(example.id for example in gold)
    missing = [key for key in ids if key not in given]
    unknown = [key for key in given if key not in ids]
    if missing:
        lack = f"{name}: no answer for {len(missing):,} of the {len(ids):,} ids of {gold.name} (such as {missing[0]})"
        if len(missing) > _MOST_MISSING * len(ids) and not allow_missing:
            raise InputError(f"{lack}. Check that they are for this set, or pass --allow-missing to score those as 0.")
        _log.warning("%s. They score 0.", lack)
    if unknown:
        _log.warning("%s: %d ids (such as %a) are not in %s.", name, len(unknown), unknown[0], gold.name)
    if not any(map(any, given.values())):
        _log.warning("%s: every prediction is empty.", name)
    if gold.answer_mode == "alternatives" and (several := sum(len(spans) > 1 for spans in given.values())):
        _log.warning(
            "%s: %d predictions have several spans. Each is scored as one answer, not as n-best.", name, several
        )
    return [given.get(example.id) for example in gold], len(unknown)


def score(
    gold: PathLike,
    predictions: predictions.Source,
    *,
    metric: str | None = None,
    allow_missing: bool = False,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    originals: tuple[PathLike, predictions.Source] | None = None,
    by: PathLike | None = None,
) -> ScoreResult:
    """Scores any system's predictions, and returns what `corefqa score --json` prints.

    Args:
        gold: A QA file, or a prepared set's name.
        predictions: A predictions file, or a mapping from id to a string or a list of strings.
        metric: "quoref" or "squad"; by default, the one that suits the set's answer mode.
        allow_missing: Score even if over 5% of the questions have no prediction.
        data_dir: Where prepared sets are.
        answers: Whether several gold answers are "parts" or "alternatives".
        originals: For a contrast set's consistency, the gold and the predictions of the questions that it perturbs.
        by: An audit of the set. `by` in the result then holds, for each probe and for "any", the scores on the
            questions that are "solved" and "unsolved"; `by_probes` says what each probe used.
    """
    qa_set = data_prep.read(gold, data_dir=data_dir, answers=answers)
    check_labelled(qa_set)
    metric = choose_metric(qa_set, metric)
    aligned, unknown = align(qa_set, predictions, allow_missing)
    rows = score_rows(qa_set, aligned, metric)
    summary: ScoreResult = {**summarize(rows, qa_set, metric), "unknown": unknown}
    if by:
        counted, audit = by_id(rows), breakdown.read(by)
        summary["by_probes"] = breakdown.models(audit.summary)
        summary["by"] = {
            probe: {side: means([counted[place] for place in places]) for side, places in sides.items()}
            for probe, sides in audit.groups_of(qa_set).items()
        }
    if originals:
        first = data_prep.read(originals[0], data_dir=data_dir, answers=answers)
        check_labelled(first)
        if not (wanted := consistency.original_ids(qa_set)) or not wanted <= {example.id for example in first}:
            raise InputError(f"{first.name} does not hold the questions that {qa_set.name} names under original_id.")
        first_rows = score_rows(first, align(first, originals[1], allow_missing)[0], metric)
        summary["consistency"] = consistency.measure(qa_set, rows, first_rows)
    return summary
