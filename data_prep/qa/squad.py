"""The layout of SQuAD and Quoref: articles that hold paragraphs that hold questions."""

import itertools
from collections.abc import Iterator
from typing import Any

from data_prep import files
from data_prep.errors import InputError
from data_prep.example import ANSWER_MODES, Answer, AnswerMode, Example, QASet
from data_prep.fields import Fields
from data_prep.tally import Tally


def _answers(qa: Fields, tally: Tally) -> tuple[Answer, ...] | None:
    if qa.get("is_impossible") is True:
        tally.add("answers_of_impossible_questions_ignored", qa.place, count=bool(qa.get("answers")))
        return ()
    if "answers" not in qa:
        return None
    return tuple(Answer(each.text("text"), each.integer("answer_start")) for each in qa.objects("answers"))


def _anaphor(qa: Fields, passage: str) -> tuple[int, int] | None:
    if "anaphor" not in qa:
        return None
    mention = Fields(qa.get("anaphor"), f"{qa.place}, anaphor")
    text, start = mention.text("text"), mention.integer("start")
    if start is None or start < 0 or not passage.startswith(text, start):
        raise InputError(f"{mention.place}: {text!r} is not at {start}. Correct the offset, or remove the anaphor.")
    return start, start + len(text)


def _paragraph(paragraph: Fields, document: str, tally: Tally) -> Iterator[Example]:
    passage = paragraph.text("context")
    for qa in paragraph.objects("qas"):
        question_id = qa.text("id", "")
        if question_id:
            qa.place += f" (id {question_id})"
        yield Example(
            id=question_id,
            question=qa.text("question"),
            passage=passage,
            answers=_answers(qa, tally),
            document=document,
            anaphor=_anaphor(qa, passage),
            original_id=qa.text("original_id", ""),
        )


def parse(value: Any, path: str, tally: Tally) -> tuple[list[Example], AnswerMode | None]:
    """The examples as written, offsets unchecked, and the answer mode if the file states one."""
    if not isinstance(value, dict) or "data" not in value:
        raise InputError(
            f"{path} is not in the Quoref or SQuAD layout: "
            '{"data": [{"paragraphs": [{"context": ..., "qas": [{"id", "question", "answers"}]}]}]}.'
        )
    top = Fields(value, path)
    if top.get("answer_mode") not in (None, *ANSWER_MODES):
        raise top.wrong("answer_mode", '"parts" or "alternatives"')
    examples = [
        example
        for article in top.objects("data")
        for paragraph in article.objects("paragraphs")
        for example in _paragraph(paragraph, article.text("title", ""), tally)
    ]
    return examples, top.get("answer_mode")


def qa_json(example: Example) -> dict[str, Any]:
    qa: dict[str, Any] = {"id": example.id, "question": example.question}
    if example.answers is not None:
        qa["answers"] = [
            {"text": answer.text, "answer_start": -1 if answer.start is None else answer.start}
            for answer in example.answers
        ]
    if example.anaphor:
        start, end = example.anaphor
        qa["anaphor"] = {"text": example.passage[start:end], "start": start}
    if example.original_id:
        qa["original_id"] = example.original_id
    return qa


def to_json(qa_set: QASet) -> dict[str, Any]:
    """The set in this layout, in the same order."""
    return {
        "answer_mode": qa_set.answer_mode,
        "provenance": qa_set.provenance,
        "data": [
            {
                "title": document,
                "paragraphs": [
                    {"context": passage, "qas": [qa_json(example) for example in in_passage]}
                    for passage, in_passage in itertools.groupby(in_document, lambda e: e.passage)
                ],
            }
            for document, in_document in itertools.groupby(qa_set, lambda e: e.document)
        ],
    }


def write(qa_set: QASet, path: files.PathLike) -> dict[str, Any]:
    """Writes the set as one file, and returns its summary."""
    files.write_json(path, to_json(qa_set))
    return {"path": str(path), **qa_set.summary()}
