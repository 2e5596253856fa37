"""Trains a reader that sees, of each question, only its question word."""

from corefqa_jax.auditing.probes import trained
from corefqa_jax.auditing.probes.values import Inputs, Outcome
from data_prep.shortcuts import alterations

NAME = "wh-word"
REASON = "a reader trained on question words alone answers it"
TRAINS = True


def load(inputs: Inputs) -> None:
    """It needs only the encoder, which the audit has checked."""


def run(inputs: Inputs) -> Outcome:
    return trained.run(NAME, inputs, lambda qa_set, _: alterations.wh_word(qa_set))
