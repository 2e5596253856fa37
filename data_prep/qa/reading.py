"""From QA files to a checked set: offsets repaired, ids supplied, the answer mode settled."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from data_prep import files, offsets
from data_prep.errors import InputError
from data_prep.example import AnswerMode, Example, QASet, check_answer_mode
from data_prep.qa import multirc, plain, squad
from data_prep.tally import Tally


def infer_mode(examples: Sequence[Example], name: str) -> AnswerMode:
    """Alternatives mostly contain one another (over 99% in SQuAD); parts seldom do (under 25%)."""
    several = [example.answer_texts for example in examples if len(example.answer_texts) > 1]
    nested = sum(any(a in b or b in a for a, b in itertools.combinations(texts, 2)) for texts in several)
    if not several or nested < len(several) / 3:
        return "parts"
    if nested > len(several) * 2 / 3:
        return "alternatives"
    raise InputError(
        f"{name}: in {nested} of the {len(several)} questions with several answers, one answer holds another, "
        "so it is unclear whether they are parts of one answer (as in Quoref) or alternatives (as in SQuAD). "
        "Pass --answers parts or --answers alternatives (to `prepare`, if this command has no such flag)."
    )


def parse(value: Any, path: str, tally: Tally) -> tuple[list[Example], AnswerMode | None]:
    if isinstance(value, list):
        return plain.parse(value, path), None
    if multirc.matches(value):
        return list(multirc.parse(value, path, tally)), "parts"
    return squad.parse(value, path, tally)


def checked(examples: Sequence[Example], tally: Tally) -> Iterator[Example]:
    questions_by_id: dict[str, str] = {}
    for example in examples:
        question_id = example.id
        if not question_id:
            question_id = files.digest([example.question, example.passage])[:40]
            tally.add("ids_derived_from_content")
        if question_id in questions_by_id:
            tally.add("repeated_ids", f"id {question_id}: {questions_by_id[question_id]!r} and {example.question!r}")
        questions_by_id[question_id] = example.question
        if not example.passage.strip():
            tally.add("empty_passages", f"id {question_id}")
        if not example.question.strip():
            tally.add("empty_questions", f"id {question_id}")
        answers = example.answers and tuple(
            offsets.locate(answer, example.passage, f"id {question_id}", tally) for answer in example.answers
        )
        yield dataclasses.replace(example, id=question_id, answers=answers)


def read_files(paths: Sequence[files.PathLike], answer_mode: AnswerMode | None = None) -> QASet:
    """One set from one or more QA files. Whatever was repaired is logged, and counted in its `notes`."""
    check_answer_mode(answer_mode)
    tally = Tally()
    examples: list[Example] = []
    modes: dict[AnswerMode, str] = {}
    sources = []
    for path in map(str, paths):
        data = files.read_bytes(path)
        found, stated = parse(files.parse_json(files.decode(data, path), path), path, tally)
        if not found:
            raise InputError(f"{path} holds no questions.")
        # A file whose questions all have one answer agrees with either mode.
        if answer_mode or stated or any(len(example.answer_texts) > 1 for example in found):
            modes[answer_mode or stated or infer_mode(found, path)] = path
        examples += found
        sources.append({"file": files.Path(path).name, "sha256": hashlib.sha256(data).hexdigest()})
    if len(modes) > 1:
        raise InputError(
            f"Several answers are parts in {modes['parts']}, but alternatives in {modes['alternatives']}. "
            "Prepare them as two sets, or pass --answers."
        )
    name = ", ".join(map(str, paths))
    located = tuple(checked(examples, tally))
    tally.warn(name)
    return QASet(name, located, next(iter(modes), "parts"), tally.counts, {"sources": sources})
