"""Trains a reader that sees, of each passage, only the sentence that is most like the question."""

from corefqa_jax.auditing.probes import trained
from corefqa_jax.auditing.probes.values import Inputs, Outcome
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import QASet
from data_prep.shortcuts import alterations

NAME = "short-distance"
REASON = "a reader trained on single sentences answers it"
TRAINS = True


def load(inputs: Inputs) -> None:
    inputs.sentence_model()


def run(inputs: Inputs) -> Outcome:
    def alter(qa_set: QASet, tally: Tally) -> QASet:
        altered = alterations.short_distance(qa_set, inputs.sentence_model().closest(qa_set, tally), tally)
        if not altered:
            tally.warn(qa_set.name)
            raise InputError(f"{NAME} has nothing to train on: no answer in {qa_set.name} is in its closest sentence.")
        return altered

    outcome = trained.run(NAME, inputs, alter)
    return Outcome(outcome.findings, {**outcome.details, "sentence_model": inputs.sentence_model_name})
