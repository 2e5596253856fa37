"""What a user should know about data files before training on them."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypedDict

from data_prep.common import passages
from data_prep.common.locations import PathLike
from data_prep.coref.annotated import Corpus, CorpusSummary
from data_prep.datasets import corpora, preparation, records
from data_prep.example import AnswerMode, Example, QASet, SetSummary
from data_prep.qa import near_misses

_Read = QASet | Corpus


class WordCounts(TypedDict):
    median: int
    longest: int


class AbsentAnswer(TypedDict):
    """A gold answer that is not in its passage. `cause` is empty where none can be told. `line` is a table's."""

    id: str
    line: int | None
    question: str
    answer: str
    cause: str


class InspectedSet(SetSummary):
    file: str
    prepared: bool
    layouts: list[str]
    metric: str | None
    repeated_questions: int
    near_copies: int
    passage_words: WordCounts | None
    question_words: WordCounts | None
    answer_words: WordCounts | None
    absent_answers: list[AbsentAnswer]


class InspectedCorpus(CorpusSummary):
    file: str


class Inspection(TypedDict):
    """Each of `shared` names two `files`, and counts by kind what both hold."""

    files: list[InspectedSet | InspectedCorpus]
    shared: list[dict[str, list[str] | int]]


@functools.lru_cache(maxsize=16)
def _tidy(text: str) -> str:
    return " ".join(text.split())


def _word_counts(texts: Iterable[str]) -> WordCounts | None:
    counts = [len(text.split()) for text in texts]
    return {"median": round(statistics.median(counts)), "longest": max(counts)} if counts else None


def _absent_answers(qa_set: QASet) -> Iterator[AbsentAnswer]:
    for example, line in itertools.zip_longest(qa_set, qa_set.lines):
        for answer in example.answers or ():
            if answer.start is None:
                cause = near_misses.cause(answer.text, example.passage)
                yield {
                    "id": example.id,
                    "line": line,
                    "question": example.question,
                    "answer": answer.text,
                    "cause": cause,
                }


def _describe(qa_set: QASet, prepared: bool) -> InspectedSet:
    layouts = (source.get("layout") for source in qa_set.provenance.get("sources", ()))
    return {
        "file": qa_set.name,
        "prepared": prepared,
        "layouts": list(dict.fromkeys(filter(None, layouts))),
        "metric": qa_set.metric,
        **qa_set.summary(),
        "repeated_questions": len(qa_set) - len({(_tidy(e.passage), _tidy(e.question)) for e in qa_set}),
        "near_copies": sum(copy != original for copy, original in passages.originals(qa_set.passages).items()),
        "passage_words": _word_counts(qa_set.passages),
        "question_words": _word_counts(example.question for example in qa_set),
        "answer_words": _word_counts(text for example in qa_set for text in example.answer_texts),
        "absent_answers": list(_absent_answers(qa_set)),
    }


def _shared(first: _Read, second: _Read) -> dict[str, int]:
    """Near copies count as one passage. A question is the same only if its passage is too."""
    if isinstance(first, QASet) and isinstance(second, QASet):
        original = passages.originals(first.passages | second.passages)
        keys: dict[str, Callable[[Example], object]] = {
            "passages": lambda example: original[example.passage],
            "questions": lambda example: (original[example.passage], _tidy(example.question)),
            "ids": lambda example: example.id,
        }
        return {kind: len(set(map(key, first)) & set(map(key, second))) for kind, key in keys.items()}
    if isinstance(first, QASet) or isinstance(second, QASet):
        return {}
    known = passages.fingerprints(first.passages)
    return {"documents": len(passages.among(second.passages, known))}


def _inspect_one(
    source: PathLike, data_dir: PathLike | None, answers: AnswerMode | None, columns: str | None, ends: str | None
) -> tuple[InspectedSet | InspectedCorpus, _Read]:
    if corpora.is_corpus(source, data_dir):
        read = corpora.read(source, data_dir, ends=ends)
        described: InspectedCorpus = {"file": str(source), **read.summary()}
        return described, read
    qa_set = preparation.read(source, data_dir=data_dir, answers=answers, columns=columns)
    return _describe(qa_set, records.exists(str(source), data_dir)), qa_set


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
            {"files": [first["file"], second["file"]], **shared}
            for (first, a), (second, b) in itertools.combinations(found, 2)
            if (shared := _shared(a, b))
        ],
    }
