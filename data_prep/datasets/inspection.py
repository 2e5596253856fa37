"""What a user should know about data files before training on them."""

import itertools
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from data_prep.common.locations import Path, PathLike
from data_prep.coref import corpus
from data_prep.datasets import preparation, records
from data_prep.example import AnswerMode, QASet


def _word_counts(texts: Iterable[str]) -> dict[str, int] | None:
    counts = [len(text.split()) for text in texts]
    return {"median": round(statistics.median(counts)), "longest": max(counts)} if counts else None


def _describe(qa_set: QASet, keys: dict[str, set[Any]]) -> dict[str, Any]:
    layouts = (source.get("layout") for source in qa_set.provenance.get("sources", ()))
    return {
        "file": qa_set.name,
        "layouts": list(dict.fromkeys(filter(None, layouts))),
        **qa_set.summary(),
        "repeated_questions": len(qa_set) - len(keys["questions"]),
        "passage_words": _word_counts({example.passage for example in qa_set}),
        "question_words": _word_counts(example.question for example in qa_set),
        "answer_words": _word_counts(text for example in qa_set for text in example.answer_texts),
    }


def _keys(qa_set: QASet) -> dict[str, set[Any]]:
    """What two sets may have in common. A question is the same only if its passage is too."""
    tidy = {passage: " ".join(passage.split()) for passage in {example.passage for example in qa_set}}
    return {
        "passages": qa_set.passage_marks(),
        "questions": {(tidy[e.passage], " ".join(e.question.split())) for e in qa_set},
        "ids": {example.id for example in qa_set},
    }


def _inspect_one(
    source: PathLike, data_dir: PathLike | None, answers: AnswerMode | None
) -> tuple[dict[str, Any], dict[str, set[Any]]]:
    if not records.exists(str(source), data_dir) and Path(source).exists() and corpus.is_corpus(source):
        read = corpus.read([source])
        texts = {document.bare_text for document in read.documents}
        return {"file": str(source), **read.summary()}, {"documents": texts}
    qa_set = preparation.read(source, data_dir=data_dir, answers=answers)
    keys = _keys(qa_set)
    return _describe(qa_set, keys), keys


def inspect(
    sources: Sequence[PathLike], data_dir: PathLike | None = None, answers: AnswerMode | None = None
) -> dict[str, Any]:
    """Counts for each source, in order, and what each two of a kind share."""
    found = [_inspect_one(source, data_dir, answers) for source in sources]
    return {
        "files": [counts for counts, _ in found],
        "shared": [
            {"files": [first["file"], second["file"]], **{kind: len(a[kind] & b[kind]) for kind in a}}
            for (first, a), (second, b) in itertools.combinations(found, 2)
            if a.keys() == b.keys()
        ],
    }
