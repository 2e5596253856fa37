"""What a user should know about data files before training on them."""

import itertools
import statistics
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from typing import TypedDict

from data_prep.common.locations import Path, PathLike
from data_prep.coref import corpus
from data_prep.datasets import preparation, records
from data_prep.example import AnswerMode, QASet, SetSummary
from data_prep.qa import near_misses

_Contents = dict[str, Set[Hashable]]
"""What a source may share with another, by kind: its passages, questions and ids, or its documents."""


class WordCounts(TypedDict):
    median: int
    longest: int


class AbsentAnswer(TypedDict):
    """A gold answer that is not in its passage. `cause` is empty where none can be told."""

    id: str
    question: str
    answer: str
    cause: str


class InspectedSet(SetSummary):
    file: str
    layouts: list[str]
    metric: str | None
    repeated_questions: int
    passage_words: WordCounts | None
    question_words: WordCounts | None
    answer_words: WordCounts | None
    absent_answers: list[AbsentAnswer]


class InspectedCorpus(corpus.CorpusSummary):
    file: str


class Inspection(TypedDict):
    """Each of `shared` names two `files`, and counts by kind what both hold."""

    files: list[InspectedSet | InspectedCorpus]
    shared: list[dict[str, list[str] | int]]


def _word_counts(texts: Iterable[str]) -> WordCounts | None:
    counts = [len(text.split()) for text in texts]
    return {"median": round(statistics.median(counts)), "longest": max(counts)} if counts else None


def _absent_answers(qa_set: QASet) -> Iterator[AbsentAnswer]:
    for example in qa_set:
        for answer in example.answers or ():
            if answer.start is None:
                cause = near_misses.cause(answer.text, example.passage)
                yield {"id": example.id, "question": example.question, "answer": answer.text, "cause": cause}


def _describe(qa_set: QASet, contents: _Contents) -> InspectedSet:
    layouts = (source.get("layout") for source in qa_set.provenance.get("sources", ()))
    return {
        "file": qa_set.name,
        "layouts": list(dict.fromkeys(filter(None, layouts))),
        "metric": qa_set.metric,
        **qa_set.summary(),
        "repeated_questions": len(qa_set) - len(contents["questions"]),
        "passage_words": _word_counts({example.passage for example in qa_set}),
        "question_words": _word_counts(example.question for example in qa_set),
        "answer_words": _word_counts(text for example in qa_set for text in example.answer_texts),
        "absent_answers": list(_absent_answers(qa_set)),
    }


def _contents(qa_set: QASet) -> _Contents:
    """A question is the same only if its passage is too."""
    tidy = {passage: " ".join(passage.split()) for passage in {example.passage for example in qa_set}}
    return {
        "passages": qa_set.passage_marks(),
        "questions": {(tidy[e.passage], " ".join(e.question.split())) for e in qa_set},
        "ids": {example.id for example in qa_set},
    }


def _inspect_one(
    source: PathLike, data_dir: PathLike | None, answers: AnswerMode | None, columns: str | None, ends: str | None
) -> tuple[InspectedSet | InspectedCorpus, _Contents]:
    if not records.exists(str(source), data_dir) and Path(source).exists() and corpus.is_corpus(source):
        read = corpus.read([source], ends=ends)
        texts = {document.bare_text for document in read.documents}
        described: InspectedCorpus = {"file": str(source), **read.summary()}
        return described, {"documents": texts}
    qa_set = preparation.read(source, data_dir=data_dir, answers=answers, columns=columns)
    contents = _contents(qa_set)
    return _describe(qa_set, contents), contents


def inspect(
    sources: Sequence[PathLike],
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    columns: str | None = None,
    ends: str | None = None,
) -> Inspection:
    """Counts for each source, in order, and what each two of a kind share."""
    found = [_inspect_one(source, data_dir, answers, columns, ends) for source in sources]
    return {
        "files": [counts for counts, _ in found],
        "shared": [
            {"files": [first["file"], second["file"]], **{kind: len(a[kind] & b[kind]) for kind in a}}
            for (first, a), (second, b) in itertools.combinations(found, 2)
            if a.keys() == b.keys()
        ],
    }
