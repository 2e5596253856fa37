"""Solves a question if the sentence that is most like it holds any gold span."""

from corefqa_jax.auditing.probes.values import Finding, Inputs, Outcome
from data_prep.common.tally import Tally
from data_prep.shortcuts import alterations

NAME = "semantic-overlap"
REASON = "the sentence that is most like the question holds an answer"
TRAINS = False


def load(inputs: Inputs) -> None:
    inputs.sentence_model()


def run(inputs: Inputs) -> Outcome:
    tally, findings = Tally(), []
    closest = inputs.sentence_model().closest(inputs.qa_set, tally)
    tally.warn(inputs.qa_set.name)
    for example, sentence in zip(inputs.qa_set, closest, strict=True):
        held = [((sentence or (0,))[0] + (a.start or 0), a.text) for a in alterations.answers_within(example, sentence)]
        matched = [(start, start + len(text)) for start, text in held]
        findings.append(Finding(bool(held), (sentence,) if sentence else (), float(bool(held)), matched))
    return Outcome(findings, {"sentence_model": inputs.sentence_model_name, "notes": tally.counts})
