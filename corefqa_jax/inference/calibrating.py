"""Fitting a model's confidence to held-out sets."""

import collections
from collections.abc import Sequence

from corefqa_jax.inference import answers
from corefqa_jax.inference.model import Model
from corefqa_jax.scoring import scores
from corefqa_jax.scoring.calibration import Evidence, Scale
from data_prep.common import passages
from data_prep.common.wording import counted
from data_prep.errors import InputError
from data_prep.example import QASet

FEWEST = 50
"""Answers of one kind. With fewer, the fit would be off by more than it mends."""


def _check_held_out(model: Model, qa_set: QASet) -> None:
    scores.check_scorable(qa_set)
    if seen := len(passages.among(qa_set.passages, model.origin.training_passages)):
        raise InputError(
            f"{counted(seen, 'passage is', 'passages are')} in the training data and in {qa_set.name}, so the model "
            "would seem surer than it is. Calibrate on a set that `corefqa split` held out."
        )


def scales(model: Model, sets: Sequence[QASet]) -> dict[str, Scale]:
    """A scale for each kind of question that the sets hold. An answer is right if its metric gives it full marks."""
    for qa_set in sets:
        _check_held_out(model, qa_set)
    by_kind: dict[str, list[tuple[Evidence, bool]]] = collections.defaultdict(list)
    for qa_set in sets:
        answered = answers.answer_set(model, qa_set)
        scored = scores.score_rows(qa_set, answered.texts, scores.choose_metric(qa_set))
        for example, reading, score in zip(qa_set, answered.readings, scored, strict=True):
            # Where neither of GAP's names is right, nobody has said what is.
            if example.answers or not example.candidates:
                by_kind[reading.kind].append((reading.evidence, score["em"] == 1))
    for kind, found in by_kind.items():
        if len(found) < FEWEST:
            raise InputError(f"Calibration needs {FEWEST} held-out {kind}, and these sets have {len(found)}.")
    return {kind: Scale.fit(*zip(*found, strict=True)) for kind, found in by_kind.items()}
