"""Answers with one of the passage's PERSON mentions, drawn at random with repeats kept."""

import random

from corefqa_jax.auditing.probes.values import Finding, Inputs, Outcome
from data_prep.common import extras, hashing
from data_prep.shortcuts import language

NAME = "random-entity"
REASON = "a person's name drawn at random is the answer"
TRAINS = False


def load(inputs: Inputs) -> None:
    extras.english_pipeline()


def run(inputs: Inputs) -> Outcome:
    from corefqa_jax.scoring import metrics, scores

    qa_set, seed = inputs.qa_set, inputs.seed
    people = {
        passage: [(entity.start_char, entity.end_char) for entity in document.ents if entity.label_ == "PERSON"]
        for passage, document in inputs.entities.items()
    }
    metric, alternatives = scores.choose_metric(qa_set), qa_set.answer_mode == "alternatives"
    findings = []
    for example in qa_set:
        mentions = people[example.passage]
        names = [example.passage[start:end] for start, end in mentions]
        right = {n: metrics.score_question([n], example.answer_texts, metric, alternatives)[0] for n in set(names)}
        if not mentions:
            findings.append(Finding(False, (), 0.0))
            continue
        # Seeded by the question, so that its flag is the same in any subset and any order.
        drawn = random.Random(hashing.digest([seed, example.question, example.passage])).randrange(len(mentions))
        chance = sum(right[name] for name in names) / len(names)
        findings.append(Finding(bool(right[names[drawn]]), (mentions[drawn],), chance))
    notes = {"passages_with_no_person": sum(not mentions for mentions in people.values())}
    return Outcome(findings, {"entity_model": language.entity_model(), "notes": {k: n for k, n in notes.items() if n}})
