"""Answers with the passage's most mentioned person, under any of the names that the passage gives them."""

from corefqa_jax.auditing.probes.values import Finding, Inputs, Outcome
from data_prep.common import extras
from data_prep.shortcuts import language, people

NAME = "frequent-name"
REASON = "the passage's most mentioned person is the answer"
TRAINS = False


def load(inputs: Inputs) -> None:
    extras.english_pipeline()


def run(inputs: Inputs) -> Outcome:
    from corefqa_jax.scoring import metrics, scores

    qa_set = inputs.qa_set
    metric, alternatives = scores.choose_metric(qa_set), qa_set.answer_mode == "alternatives"
    named = {passage: people.of_document(document) for passage, document in inputs.entities.items()}
    findings = []
    for example in qa_set:
        # Of two who are named as often, it is the one who is named first.
        mentions = max((person.mentions for person in named[example.passage]), key=len, default=[])
        right = [
            span
            for span in mentions
            if metrics.score_question([example.passage[slice(*span)]], example.answer_texts, metric, alternatives)[0]
        ]
        findings.append(Finding(bool(right), (right or mentions)[:1], float(bool(right))))
    notes = {"passages_with_no_person": sum(not each for each in named.values())}
    return Outcome(findings, {"entity_model": language.entity_model(), "notes": {k: n for k, n in notes.items() if n}})
