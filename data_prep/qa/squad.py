"""The layout of SQuAD and Quoref: articles that hold paragraphs that hold questions. Haystack exports it too."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from data_prep.common import writing
from data_prep.common.locations import PathLike
from data_prep.common.tally import Tally
from data_prep.example import Example, Parsed, QASet, WrittenSet
from data_prep.parsing.entries import Entries
from data_prep.parsing.fields import Fields
from data_prep.qa import question

NAME = "SQuAD or Quoref"

_VERSION = re.compile(r"[vV]?(1\.1|2\.0)\b")
_SQUADS_ID = re.compile(r"5[0-9a-f]{23}")


def matches(first: Fields) -> bool:
    return "paragraphs" in first or "qas" in first


def paragraphs(entries: Sequence[Fields]) -> Iterator[tuple[Fields, str]]:
    """Each paragraph, and the name of its document. Some files leave the articles out."""
    for entry in entries:
        for paragraph in [entry] if "qas" in entry and "paragraphs" not in entry else entry.objects("paragraphs"):
            yield paragraph, entry.text("title", "") or paragraph.text("document_id", "")


def _version(found: Entries) -> str | None:
    """SQuAD's, if the file states one. Some copies of Quoref do too, and its paragraphs' ids give those away."""
    stated = _VERSION.match(str(found.top.get("version")))
    return stated[1] if stated and matches(found.objects[0]) and not _is_quoref(found) else None


def _is_quoref(found: Entries) -> bool:
    return any("context_id" in each for each, _ in paragraphs(found.objects[:1]))


def is_squad(found: Entries, examples: Sequence[Example]) -> bool:
    """By its version or, in any layout, by the form of its ids."""
    return bool(_version(found)) or all(_SQUADS_ID.fullmatch(example.id) for example in examples)


def traits(found: Entries) -> dict[str, Any]:
    """SQuAD 2.0 and QuAC have a field for "no answer" in every question. SQuAD 1.1 and Quoref have it in none."""
    asked = (qa for paragraph, _ in paragraphs(found.objects) for qa in paragraph.objects("qas"))
    if _version(found) == "2.0" or all(qa.key("is_impossible", "followup") for qa in asked):
        return {"may_abstain": True}
    return {"may_abstain": False} if _version(found) or _is_quoref(found) else {}


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    found: list[tuple[Example, str]] = []
    is_quac = False
    for paragraph, document in paragraphs(entries):
        passage, document_id = question.passage_of(paragraph), paragraph.text("document_id", "")
        found += [(question.read(qa, passage, document, tally), document_id) for qa in paragraph.objects("qas")]
        is_quac = is_quac or any("followup" in qa for qa in itertools.islice(paragraph.objects("qas"), 1))
    # Haystack gives a question one id in all the documents that it is asked of, and a scorer would count only the last.
    documents = collections.Counter(key for key, _ in {(e.id, at) for e, at in found if e.id and at})
    examples = []
    for example, document_id in found:
        if document_id and documents[example.id] > 1:
            example = dataclasses.replace(example, id=f"{example.id}-{document_id}")
            tally.add("ids_joined_with_document_id", f"id {example.id}")
        examples.append(example)
    return examples, "alternatives" if is_quac else None


def qa_json(example: Example) -> dict[str, Any]:
    qa: dict[str, Any] = {"id": example.id, "question": example.question}
    if example.answers is not None:
        qa["answers"] = [
            {"text": answer.text, "answer_start": -1 if answer.start is None else answer.start}
            for answer in example.answers
        ]
    if example.answers == ():
        qa["is_impossible"] = True
    if example.anaphor:
        start, end = example.anaphor
        qa["anaphor"] = {"text": example.passage[start:end], "start": start}
    if example.original_id:
        qa["original_id"] = example.original_id
    if example.candidates:
        qa["candidates"] = [{"text": each.text, "start": each.start} for each in example.candidates]
    if example.other_answers:
        qa["other_answers"] = example.other_answers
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


def write(qa_set: QASet, path: PathLike) -> WrittenSet:
    """Writes the set as one file, and returns its summary."""
    writing.write_json(path, to_json(qa_set))
    return {"path": str(path), **qa_set.summary()}
