"""A model's answers to one set, and their scores."""

import collections
import dataclasses
from typing import NotRequired, TypedDict, cast

from corefqa_jax.inference.model import Model, Reading
from corefqa_jax.scoring import calibration, pooling, scores
from corefqa_jax.scoring.consistency import Consistency
from corefqa_jax.scoring.predictions import Leaks
from data_prep.common import passages
from data_prep.common.tally import Tally
from data_prep.datasets import abstention
from data_prep.datasets.abstention import Abstention
from data_prep.example import Example, QASet


class AnswerSpan(TypedDict):
    text: str
    start: int
    end: int
    score: float


class AnswerRow(TypedDict):
    """One question's answer. `past_first_window` is whether any gold span ends beyond a first window of 512."""

    id: str
    question: str
    answers: list[AnswerSpan]
    confidence: float
    head: str
    windows: int
    past_first_window: bool


class AnswerCounts(TypedDict):
    """`heads` counts the answers that each gave, and `notes` whatever was cut. `declined` questions got no answer."""

    questions: int
    heads: dict[str, int]
    may_abstain: bool
    abstention_decided_by: str
    declined: int
    notes: dict[str, int]


class Confidence(calibration.Measured):
    """`calibrated` is whether the model was calibrated for each kind of question in the set."""

    calibrated: bool


class ScoredSummary(scores.Summary, AnswerCounts, Leaks):
    by_window: dict[str, scores.Means]
    ceiling: float
    confidence: Confidence
    consistency: NotRequired[Consistency]


@dataclasses.dataclass(frozen=True)
class Answered:
    """A row and a reading for each question of a set."""

    rows: list[AnswerRow]
    readings: list[Reading]
    counts: AnswerCounts

    @property
    def texts(self) -> list[list[str]]:
        return [[span["text"] for span in row["answers"]] for row in self.rows]


def _row(example: Example, reading: Reading) -> AnswerRow:
    return {
        "id": example.id,
        "question": example.question,
        "answers": [cast(AnswerSpan, dataclasses.asdict(span)) for span in reading.prediction.spans],
        "confidence": reading.candidates[0].score,
        "head": reading.prediction.head,
        "windows": reading.windows,
        "past_first_window": reading.is_late,
    }


def answer_set(model: Model, qa_set: QASet, asked_for: Abstention | None = None) -> Answered:
    """`asked_for` overrides what the set says of abstaining."""
    tally, rule = Tally(), asked_for or abstention.of_set(qa_set)
    readings = model.read(qa_set, tally, rule.allowed)
    tally.warn(qa_set.name)
    rows = list(map(_row, qa_set, readings))
    counted = scores.by_id(rows)
    counts: AnswerCounts = {
        "questions": len(counted),
        "heads": dict(sorted(collections.Counter(row["head"] for row in counted).items())),
        "may_abstain": any(reading.may_abstain for reading in readings),
        "abstention_decided_by": rule.decided_by,
        "declined": sum(not row["answers"] for row in counted),
        "notes": tally.counts,
    }
    return Answered(rows, readings, counts)


def _ceiling(qa_set: QASet, answered: Answered, metric: str) -> float:
    """The F1 of a model that had learnt every label: what tokens, windows and the reader's form allow."""
    rows = scores.by_id(scores.score_rows(qa_set, [each.ideal() for each in answered.readings], metric))
    return float(pooling.f1_values(rows).mean())


def leaks(model: Model, qa_set: QASet, answered: Answered) -> Leaks:
    """What the model has seen of the set, in whichever of its parts answered."""
    trained_on = set().union(*{reading.origin.training_passages for reading in answered.readings})
    return {
        "chose_the_checkpoint": qa_set.checksum == model.origin.dev_checksum,
        "passages_trained_on": len(passages.among(qa_set.passages, trained_on)),
    }


def score_set(model: Model, qa_set: QASet, answered: Answered) -> tuple[list[scores.ScoredRow], ScoredSummary]:
    metric = scores.choose_metric(qa_set)
    scored = scores.score_rows(qa_set, answered.texts, metric)
    counted = list(zip(scores.by_id(scored), scores.by_id(answered.rows), strict=True))
    return scored, {
        **scores.summarize(scored, qa_set, metric),
        **answered.counts,
        "by_window": {
            name: scores.means([score for score, row in counted if row["past_first_window"] == past])
            for name, past in (("first", False), ("later", True))
        },
        "ceiling": _ceiling(qa_set, answered, metric),
        "confidence": {
            **calibration.measure([row["confidence"] for _, row in counted], [row["em"] == 1 for row, _ in counted]),
            "calibrated": all(reading.candidates[0].answers.calibrated for reading in answered.readings),
        },
        **leaks(model, qa_set, answered),
    }


def summary_of(model: Model, qa_set: QASet) -> ScoredSummary:
    return score_set(model, qa_set, answer_set(model, qa_set))[1]
