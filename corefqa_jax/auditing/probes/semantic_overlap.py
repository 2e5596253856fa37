"""Solves a question if the sentence that is most like it holds any gold span."""

from corefqa_jax.auditing.probes.values import Finding, Inputs, Outcome
from data_prep.common.tally import Tally
from data_prep.shortcuts import alterations

NAME = "semantic-overlap"
REASON = "the sentence that is most like the question holds the answer"
TRAINS = False


def load(inputs: Inputs) -> None:
    inputs.sentence_model()


def run(inputs: Inputs) -> Outcome:
    tally, findings = Tally(), []
    closest = inputs.sentence_model().closest(inputs.qa_set, tally)
    tally.warn(inputs.qa_set.name)
    for example, sentence in zip(inputs.qa_set, closest, strict=True):
        solved = bool(alterations.answers_within(example, sentence))
        findings.append(Finding(solved, (sentence,) if sentence else (), float(solved)))
    return Outcome(findings, {"sentence_model": inputs.sentence_model_name, "notes": tally.counts})
