"""How much a reader loses when the answer comes late in a long passage.

    python -m benchmarks.answer_position RUN SET [--questions 200]

Each question keeps the sentence with its answer and the one on either side. They stand once before, and once behind,
the same passages from other articles, which fill more than a window. They are also read alone, since three sentences
may not be enough to answer from. Use a set that the reader was not trained on.
"""

import argparse
import dataclasses
import json
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

import corefqa_jax
import data_prep
from corefqa_jax.inference import answers
from corefqa_jax.inference.model import Model
from corefqa_jax.scoring import bootstrap
from data_prep import Answer, Example
from data_prep.example import QASet
from data_prep.shortcuts import language

_OTHER_CHARACTERS = 2800
"""Some 600 tokens."""


def _around_the_answer(example: Example) -> tuple[str, Answer]:
    (answer,) = example.answers or ()
    assert answer.start is not None
    sentences, end = language.sentences(example.passage), answer.start + len(answer.text)
    holding = [index for index, (first, after) in enumerate(sentences) if first < end and after > answer.start]
    first, after = sentences[max(holding[0] - 1, 0)][0], sentences[min(holding[-1] + 1, len(sentences) - 1)][1]
    return example.passage[first:after], Answer(answer.text, answer.start - first)


def placements(qa_set: QASet, questions: int) -> tuple[QASet, QASet, QASet]:
    chance = random.Random(0)
    one_span = [e for e in qa_set.counted if len(e.answer_texts) == 1 and qa_set.is_extractable(e)]
    alone, early, late = [], [], []
    for example in chance.sample(one_span, min(questions, len(one_span))):
        text, answer = _around_the_answer(example)
        unrelated = [
            each.passage
            for each in qa_set
            if answer.text not in each.passage and not (each.document and each.document == example.document)
        ]
        other = ""
        while len(other) < _OTHER_CHARACTERS:
            other += chance.choice(unrelated) + "\n"
        other = other[: other.rfind(" ", 0, _OTHER_CHARACTERS)] + "."
        moved = Answer(answer.text, (answer.start or 0) + len(other) + 1)
        alone.append(dataclasses.replace(example, passage=text, answers=(answer,)))
        early.append(dataclasses.replace(example, passage=f"{text}\n{other}", answers=(answer,)))
        late.append(dataclasses.replace(example, passage=f"{other}\n{text}", answers=(moved,)))
    return QASet("alone", tuple(alone)), QASet("early", tuple(early)), QASet("late", tuple(late))


def measure(model: Model, qa_set: QASet, questions: int) -> Iterator[dict[str, Any]]:
    alone, early, late = placements(qa_set, questions)
    f1s = {}
    for each in (alone, early, late):
        answered = answers.answer_set(model, each)
        rows, found = answers.score_set(model, each, answered)
        f1s[each.name] = np.array([[100 * row["f1"] for row in rows]])
        yield {
            "answer": each.name,
            "questions": found["questions"],
            "f1": found["f1"],
            "low": found["low"],
            "high": found["high"],
            "past_first_window": found["by_window"]["later"]["questions"],
            "answers_from_other_text": sum(
                any(part not in own.passage for part in parts) for own, parts in zip(alone, answered.texts, strict=True)
            ),
        }
    clusters = bootstrap.clusters_of(alone)
    yield {"answer": "late minus early", **bootstrap.difference(f1s["early"], f1s["late"], clusters)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("set")
    parser.add_argument("--questions", type=int, default=200)
    args = parser.parse_args()
    for figures in measure(corefqa_jax.load(args.model), data_prep.read(args.set), args.questions):
        print(json.dumps(figures))
