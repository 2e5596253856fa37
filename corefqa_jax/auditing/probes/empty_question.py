"""Trains a reader that never sees a question."""

from corefqa_jax.auditing.probes import trained
from corefqa_jax.auditing.probes.values import Inputs, Outcome
from data_prep.shortcuts import alterations

NAME = "empty-question"
REASON = "a reader trained without questions answers it"
TRAINS = True


def load(inputs: Inputs) -> None:
    """It needs only the encoder, which the audit has checked."""


def run(inputs: Inputs) -> Outcome:
    return trained.run(NAME, inputs, lambda qa_set, _: alterations.empty_question(qa_set))
