"""What a user should know about data files before training on them."""

import itertools
import os
import statistics
from collections.abc import Sequence
from typing import Any

from data_prep import files, preparation
from data_prep.example import AnswerMode, QASet


def _word_counts(texts: Sequence[str]) -> dict[str, int]:
    counts = [len(text.split()) for text in texts]
    return {"median": round(statistics.median(counts)), "longest": max(counts)}


def _describe(qa_set: QASet) -> dict[str, Any]:
    return {
        "file": qa_set.name,
        **qa_set.summary(),
        "passage_words": _word_counts(list({example.passage for example in qa_set})),
        "question_words": _word_counts([example.question for example in qa_set]),
    }


def _keys(qa_set: QASet) -> dict[str, set[Any]]:
    """What two sets may have in common. A question is the same only if its passage is too."""
    tidy = {passage: " ".join(passage.split()) for passage in {example.passage for example in qa_set}}
    return {
        "passages": set(tidy.values()),
        "questions": {(tidy[e.passage], " ".join(e.question.split())) for e in qa_set},
        "ids": {example.id for example in qa_set},
    }


def inspect(
    sources: Sequence[files.PathLike], data_dir: files.PathLike | None = None, answers: AnswerMode | None = None
) -> dict[str, Any]:
    """Counts for each source, in order, and what each pair of them shares."""
    sets = [preparation.read(source, data_dir=data_dir, answers=answers) for source in sources]
    keyed = [(os.fspath(source), _keys(qa_set)) for source, qa_set in zip(sources, sets, strict=True)]
    return {
        "files": [_describe(qa_set) for qa_set in sets],
        "shared": [
            {"files": [name_a, name_b], **{kind: len(a[kind] & b[kind]) for kind in a}}
            for (name_a, a), (name_b, b) in itertools.combinations(keyed, 2)
        ],
    }
