"""The two probes that need no training. A probe gives a finding for each question."""

import dataclasses
import random
from collections.abc import Sequence
from typing import Any

from corefqa_jax.scoring import metrics, scores
from data_prep.common import hashing
from data_prep.common.tally import Tally
from data_prep.example import QASet
from data_prep.shortcuts import alterations, language
from data_prep.shortcuts.language import Range


@dataclasses.dataclass(frozen=True)
class Finding:
    """`spans` are what the probe chose in the passage. `chance` is what its percentage counts."""

    solved: bool
    spans: Sequence[Range]
    chance: float


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`about` names what the probe used, since the choice moves its figure."""

    findings: list[Finding]
    about: dict[str, Any]


def random_entity(qa_set: QASet, seed: int) -> Outcome:
    """Answers with one of the passage's PERSON mentions, repeats kept."""
    people = {
        passage: [(entity.start_char, entity.end_char) for entity in document.ents if entity.label_ == "PERSON"]
        for passage, document in language.analysed(example.passage for example in qa_set)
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


def semantic_overlap(qa_set: QASet, closest: Sequence[Range | None], model: str, tally: Tally) -> Outcome:
    """Solved if the sentence that is most like the question holds any gold span."""
    findings = []
    for example, sentence in zip(qa_set, closest, strict=True):
        solved = bool(alterations.answers_within(example, sentence))
        findings.append(Finding(solved, (sentence,) if sentence else (), float(solved)))
    return Outcome(findings, {"sentence_model": model, "notes": tally.counts})
