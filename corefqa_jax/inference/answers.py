"""A model's answers to one set, and their scores."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import NotRequired, TypedDict, cast

from corefqa_jax.core import readers
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.inference.model import Model
from corefqa_jax.scoring import calibration, pooling, scores
from corefqa_jax.scoring.consistency import Consistency
from data_prep.common.locations import Path
from data_prep.common.tally import Tally
from data_prep.example import QASet

_FIRST_WINDOW = 512
"""What counts as a late answer does not follow a model's own windows, so that all are scored on the same questions."""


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
    """`heads` counts the answers that each gave, and `notes` whatever was cut."""

    questions: int
    heads: dict[str, int]
    may_abstain: bool
    notes: dict[str, int]


class Confidence(calibration.Measured):
    """`calibrated` is whether the model was calibrated for each kind of question in the set."""

    calibrated: bool


class ScoredSummary(scores.Summary):
    heads: dict[str, int]
    may_abstain: bool
    notes: dict[str, int]
    by_window: dict[str, scores.Means]
    ceiling: float
    confidence: Confidence
    chose_the_checkpoint: bool
    passages_trained_on: int
    consistency: NotRequired[Consistency]


@dataclasses.dataclass(frozen=True)
class Answered:
    """A row and the windows of each question of a set."""

    rows: list[AnswerRow]
    windows: list[list[Window]]
    counts: AnswerCounts

    @property
    def texts(self) -> list[list[str]]:
        return [[span["text"] for span in row["answers"]] for row in self.rows]


def _is_late(question: Question) -> bool:
    room = _FIRST_WINDOW - len(question.template) - len(question.ids)
    return any(gold.pieces[1] > room for gold in question.gold)


def answer_set(model: Model, qa_set: QASet) -> Answered:
    tally = Tally()
    cut = model.tokenizer.windows(qa_set, tally)
    tally.warn(qa_set.name)
    # Hidden answers cannot say whether a set has unanswerable questions, so then the training data does.
    may_abstain = qa_set.has_unanswerable if qa_set.labelled else model.origin.abstains
    answers = model.weighed(cut, Path(qa_set.name).name, may_abstain)
    rows: list[AnswerRow] = [
        {
            "id": example.id,
            "question": example.question,
            "answers": [cast(AnswerSpan, dataclasses.asdict(span)) for span in answer.spans],
            "confidence": candidate.score,
            "head": answer.head,
            "windows": len(windows),
            "past_first_window": _is_late(windows[0].question),
        }
        for example, windows, (answer, (candidate,)) in zip(qa_set, cut, answers, strict=True)
    ]
    counted = scores.by_id(rows)
    heads = dict(sorted(collections.Counter(row["head"] for row in counted).items()))
    return Answered(
        rows, cut, {"questions": len(counted), "heads": heads, "may_abstain": may_abstain, "notes": tally.counts}
    )


def _ceiling(model: Model, qa_set: QASet, cut: Sequence[Sequence[Window]], metric: str) -> float:
    """The F1 of a model that had learnt every label: what pieces, windows and the reader's form allow."""
    reader, abstain = readers.get(model.spec.reader), qa_set.has_unanswerable
    ideal = [reader.decode(model.spec, each, reader.ideal_outputs(model.spec, each), abstain) for each in cut]
    rows = scores.by_id(scores.score_rows(qa_set, [answer.texts for answer in ideal], metric))
    return float(pooling.f1_values(rows).mean())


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
        "ceiling": _ceiling(model, qa_set, answered.windows, metric),
        "confidence": {
            **calibration.measure([row["confidence"] for _, row in counted], [row["em"] == 1 for row, _ in counted]),
            "calibrated": set(map(model.kind_of, answered.windows)) <= model.scales.keys(),
        },
        "chose_the_checkpoint": qa_set.checksum == model.origin.dev_checksum,
        "passages_trained_on": len(qa_set.passage_marks() & model.origin.training_passages),
    }


def summary_of(model: Model, qa_set: QASet) -> ScoredSummary:
    return score_set(model, qa_set, answer_set(model, qa_set))[1]
