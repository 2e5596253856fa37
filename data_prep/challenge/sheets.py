"""A sheet: a file in the Quoref layout whose passages may have no questions yet, and which may name who wrote it."""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from data_prep.common import locations, occurrences, reading, writing
from data_prep.common.locations import PathLike
from data_prep.common.tally import Tally
from data_prep.datasets import preparation
from data_prep.errors import InputError
from data_prep.example import Answer, AnswerMode, Example
from data_prep.parsing import inputs
from data_prep.qa import loader, question, squad

OPENING = rb'\{\s*"blind"'
"""How a file of `to_json` begins."""


@dataclasses.dataclass(frozen=True)
class Sheet:
    """`documents` has every passage, with its title. `examples` are as written: their offsets are unchecked.

    `blind` is None unless a page or `check` wrote the file. `saved_at` has, for each person whose work it
    holds, when their page saved that, in milliseconds since 1970. `removed` has the ids of the questions that its
    person deleted, or whose answers they withdrew. It is None if the file does not say.
    """

    name: str
    documents: dict[str, str]
    examples: list[Example]
    stated_mode: AnswerMode | None
    annotator: str = ""
    blind: bool | None = None
    saved_at: dict[str, int] = dataclasses.field(default_factory=dict)
    removed: frozenset[str] | None = None

    def follows(self, other: "Sheet") -> bool:
        """Whether it holds a later save of somebody's work, and an earlier save of nobody's."""
        gaps = [time - other.saved_at[person] for person, time in self.saved_at.items() if person in other.saved_at]
        return self.blind == other.blind and any(gaps) and min(gaps) >= 0


def read(source: PathLike, data_dir: PathLike | None) -> Sheet:
    """Any QA file or prepared set is one too."""
    name = os.fspath(source)
    if not locations.is_file(name):
        qa_set = preparation.read(name, data_dir=data_dir)
        return Sheet(name, {e.passage: e.document for e in qa_set}, list(qa_set), qa_set.answer_mode)
    tally = Tally()
    file = loader.parse(inputs.unpacked(name), name, tally)
    tally.warn(name)
    objects, top = file.entries.objects, file.entries.top
    if not all("paragraphs" in article for article in objects):
        return Sheet(name, {e.passage: e.document for e in file.examples}, file.examples, file.stated_mode)
    documents = {question.passage_of(paragraph): title for paragraph, title in squad.paragraphs(objects)}
    blind, annotator = top.flag("blind") if "blind" in top else None, top.text("annotator", "")
    saved_at = {annotator.casefold(): top.integer("saved_at") or 0} if annotator else {}
    if "merged_from" in top:
        saved_at = {
            person: top.object("merged_from").integer(person) or 0 for person in top.object("merged_from").value
        }
    removed = frozenset(map(str, top.items("removed"))) if annotator and "removed" in top else None
    return Sheet(name, documents, file.examples, file.stated_mode, annotator, blind, saved_at, removed)


def read_written(source: PathLike, data_dir: PathLike | None) -> Sheet:
    """A sheet whose answers are to be shown or checked, and so must be parts."""
    sheet = read(source, data_dir)
    several = any(len(example.answer_texts) > 1 for example in sheet.examples)
    if several and (sheet.stated_mode or loader.infer_mode(sheet.examples, sheet.name)) == "alternatives":
        raise InputError(
            f"In {sheet.name} several answers are alternatives, and in a challenge set they are parts of one. "
            'For its passages alone, use `challenge rank`. If they are parts, add "answer_mode": "parts" beside "data".'
        )
    return sheet


def as_in_passage(answer: Answer, passage: str) -> Answer:
    """In the passage's own spelling. Unlike `near_misses.respelt`, it takes the first where there are several."""
    span = None if answer.text.strip() in passage else occurrences.find(answer.text, passage)
    return Answer(passage[slice(*span)], span[0]) if span else answer


def check_output(out: PathLike, sources: Iterable[PathLike], opening: bytes | None = None) -> None:
    if locations.is_file(out) and re.match(rb'\s*\{\s*"annotator"', reading.read_bytes(out)):
        raise InputError(f"{out} is a person's saved work, and would be overwritten. Name another output.")
    writing.check_output(out, sources, opening)


def to_json(documents: Mapping[str, str], examples: Iterable[Example] = ()) -> dict[str, Any]:
    questions: dict[str, list[Any]] = {passage: [] for passage in documents}
    for example in examples:
        questions[example.passage].append(squad.qa_json(example))
    data = [{"title": documents[p], "paragraphs": [{"context": p, "qas": qas}]} for p, qas in questions.items()]
    return {"blind": False, "answer_mode": "parts", "data": data}
