"""The page in which a person writes questions, or answers another's without seeing the answers."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from typing import Any, TypedDict

from data_prep.challenge import guideline, sheets
from data_prep.common import hashing, pages, writing
from data_prep.common.locations import Path, PathLike
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import Example
from data_prep.parsing.fields import checked_text
from data_prep.qa import loader


class WrittenPage(TypedDict):
    path: str
    passages: int
    questions: int
    blind: bool


def _question(example: Example, hide: bool) -> dict[str, Any]:
    """A blind page does not hold the answers at all, since its source is one key away."""
    answers = () if hide else example.answers or ()
    return {
        "id": example.id,
        "text": example.question,
        "anaphor": None if hide else example.anaphor,
        "answers": [[a.start, a.start + len(a.text)] for a in answers if a.start is not None],
        "unplaced": [a.text for a in answers if a.start is None],
    }


def _by_passage(examples: Sequence[Example], hide: bool, tally: Tally) -> dict[str, list[dict[str, Any]]]:
    questions = collections.defaultdict(list)
    for example in loader.checked(examples, tally):
        questions[example.passage].append(_question(example, hide))
    return questions


def _respelt(example: Example) -> Example:
    answers = example.answers and tuple(sheets.as_in_passage(each, example.passage) for each in example.answers)
    return dataclasses.replace(example, answers=answers)


def _make_ids_unique(questions: Any) -> None:
    """The page keeps a change by its question's id."""
    taken: set[str] = set()
    for question in questions:
        while question["id"] in taken:
            question["id"] += "-2"
        taken.add(question["id"])


def page(source: PathLike, annotator: str, out: PathLike, blind: bool, data_dir: PathLike | None) -> WrittenPage:
    writing.check_output(out, [source])
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: this is a page, so its name must end in .html.")
    annotator = " ".join(checked_text(annotator, "--annotator").split())
    if not (prefix := "-".join(re.findall(r"\w+", annotator.lower()))):
        raise InputError("--annotator must be a name, with a letter or a digit in it.")
    sheet, tally = sheets.read_written(source, data_dir), Tally()
    if sheet.blind and not blind:
        raise InputError(
            f"{source} holds the blind answers of {sheet.annotator or 'a second person'}. "
            "To go on answering, add --blind. To write or edit questions, name the writer's file."
        )
    resumed = bool(sheet.blind) == blind and sheet.annotator.casefold() == annotator.casefold()
    hide = blind and not resumed
    questions = _by_passage(list(map(_respelt, sheet.examples)), hide, tally)
    as_read = _by_passage(sheet.examples, hide, Tally())
    tally.warn(sheet.name)
    documents = {passage: title for passage, title in sheet.documents.items() if not blind or passage in questions}
    if not documents:
        raise InputError(f"{source} holds no {'questions to answer' if blind else 'passages'}.")
    passages = [
        {"title": documents[passage], "text": passage, "questions": questions[passage], **dataclasses.asdict(analysis)}
        for passage, analysis in guideline.analyse(documents).items()
    ]
    for each in passages:
        # Work is stored by the passage's text, so that any later page of this person finds it, whatever else changed.
        each["key"] = hashing.digest([annotator.casefold(), blind, each["text"]])[:16]
        each["first_release_key"] = hashing.digest([annotator, blind, each["text"], as_read[each["text"]]])[:16]
        _make_ids_unique(each["questions"])
    key = hashing.digest([each["key"] for each in passages])[:16]
    data = {"annotator": annotator, "prefix": prefix, "blind": blind, "key": key, "passages": passages}
    saved_at = sheet.saved_at.get(annotator.casefold(), 0) if bool(sheet.blind) == blind else 0
    data |= {"saved_at": saved_at, "removed": sorted(sheet.removed or ()) if resumed else []}
    data |= {"rules": guideline.RULES, "faults": guideline.FAULTS, "naming_nobody": sorted(guideline.NAMING_NOBODY)}
    writing.write_text(out, pages.render(__package__, "page.html", data=data))
    return {"path": str(out), "passages": len(passages), "questions": len(sheet.examples), "blind": blind}
