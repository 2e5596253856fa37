"""From QA files to a checked set: offsets repaired, ids supplied, the answer mode settled."""

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from data_prep.common import hashing, limits
from data_prep.common.locations import Path
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import (
    ANSWER_MODES,
    NO_ANSWER_WORDS,
    Answer,
    AnswerMode,
    Example,
    QASet,
    Slice,
    check_answer_mode,
    traits_of,
)
from data_prep.parsing import inputs
from data_prep.parsing.entries import Entries
from data_prep.parsing.fields import Fields
from data_prep.qa import columns as named_columns
from data_prep.qa import (
    drop,
    gap,
    headers,
    in_memory,
    label_studio,
    mrqa,
    multirc,
    multispanqa,
    offsets,
    prodigy,
    question,
    rows,
    squad,
)
from data_prep.qa.columns import Columns

# Each has a NAME, `matches` for a file's first object, `parse`, and perhaps TRAITS or a function `traits`.
# The first that matches is taken.
_LAYOUTS = (multirc, label_studio, drop, mrqa, squad, gap, multispanqa, prodigy, rows)
_ANSWERS_COMPARED = 20


@dataclasses.dataclass(frozen=True)
class QAFile:
    """A file's examples as written, with their offsets unchecked. `stated_mode` is None if the file does not say."""

    layout: str
    examples: list[Example]
    stated_mode: AnswerMode | None
    entries: Entries
    traits: dict[str, Any]
    may_be_annotators: bool


def _overlap(a: Answer, b: Answer) -> bool:
    """ "Ada" and "Ada's mother" are two parts if they stand apart, whatever their words."""
    is_nested = a.text in b.text or b.text in a.text
    if a.start is None or b.start is None or min(a.start, b.start) < 0 or a.text == b.text:
        return is_nested
    return is_nested and a.start < b.start + len(b.text) and b.start < a.start + len(a.text)


def infer_mode(examples: Sequence[Example], name: str, may_be_annotators: bool = False) -> AnswerMode:
    """Alternatives mostly contain one another (over 99% in SQuAD); parts seldom do (under 25%).

    Annotators of coreference often give quite different names to one person, so that does not settle their tables.
    """
    several = [e.answers[:_ANSWERS_COMPARED] for e in examples if e.answers and len(e.answers) > 1]
    nested = sum(any(itertools.starmap(_overlap, itertools.combinations(each, 2))) for each in several)
    if nested > len(several) * 2 / 3:
        return "alternatives"
    if not several or (nested < len(several) / 3 and not may_be_annotators):
        return "parts"
    evidence = (
        f"a question's answers stand in several columns or rows, such as {several[0][0].text!r:.40} and "
        f"{several[0][1].text!r:.40}"
        if may_be_annotators
        else f"in {nested} of the {len(several)} questions with several answers, one answer holds another"
    )
    raise InputError(
        f"{name}: {evidence}, so it is unclear whether they are parts of one answer (as in Quoref) or alternatives "
        "(as in SQuAD), which score differently. Pass --answers parts or --answers alternatives (to `prepare`, if "
        "this command has no such flag)."
    )


def _says_impossible(value: Any, place: str) -> bool:
    if isinstance(value, dict):
        return Fields(value, place).flag("is_impossible") or _says_impossible(list(value.values()), place)
    return isinstance(value, list) and any(_says_impossible(each, place) for each in value)


def _without_no_answer_words(example: Example, tally: Tally) -> Example:
    """As in QuAC's scorer, a question has no answer unless most annotators gave one."""
    spans = tuple(answer for answer in example.answers or () if answer.text.strip() not in NO_ANSWER_WORDS)
    if not (refusals := len(example.answers or ()) - len(spans)):
        return example
    reason = "marked_as_having_no_answer" if refusals >= len(spans) else "marked_as_having_no_answer_by_a_minority"
    tally.add(reason, f"id {example.id}")
    return dataclasses.replace(example, answers=() if refusals >= len(spans) else spans)


def _entries(data: bytes, path: str, columns: Columns, tally: Tally) -> Entries:
    found = headers.entries_of(data, path, columns, tally)
    if not found.objects:
        raise InputError(f"{path} holds no questions.")
    if not columns:
        return found
    named_columns.renamed(found.objects[0], columns)
    return dataclasses.replace(found, objects=[named_columns.renamed(row, columns, False) for row in found.objects])


def _traits(layout: ModuleType, found: Entries) -> dict[str, Any]:
    """What `split` and `audit` write keeps those of the layout which it came from."""
    own = layout.traits(found) if hasattr(layout, "traits") else getattr(layout, "TRAITS", {})
    return own | traits_of(found.top.get("provenance"))


def parse(data: bytes, path: str, tally: Tally, columns: Columns | None = None) -> QAFile:
    found = _entries(data, path, columns or {}, tally)
    first = found.objects[0]
    if not (layout := next((each for each in _LAYOUTS if each.matches(first)), None)):
        raise InputError(
            f"{first.place} is in no known layout (its keys: {first.names()}). The layouts are "
            f'{", ".join(each.NAME for each in _LAYOUTS[:-1])}, and rows with "question", "context" and "answers". '
            f"For rows with other names, pass {named_columns.EXAMPLE} to `prepare`, `inspect` or `score`."
        )
    if found.top.get("answer_mode") not in (None, *ANSWER_MODES):
        raise found.top.wrong("answer_mode", '"parts" or "alternatives"')
    examples, mode = layout.parse(found.objects, tally)
    empty = sum(example.answers == () and not example.candidates for example in examples)
    if empty and not any(e.answers for e in examples) and not _says_impossible([o.value for o in found.objects], path):
        # Test sets hide their answers so, and a system that never answered would score 100.
        tally.add("read_as_hidden_since_no_question_has_an_answer", path, empty)
        examples = [dataclasses.replace(example, answers=None) for example in examples]
    for number, example in enumerate(examples, 1):
        place = f"{path}, id {example.id:.80}" if example.id else f"{path}, question {number}"
        limits.check_text(example.passage, f"{place}: the passage")
        limits.check_text(example.question, f"{place}: the question")
        if len(example.answers or ()) > limits.ANSWERS:
            raise InputError(f"{place}: it has more answers than the limit of {limits.ANSWERS:,}.")
    examples = [_without_no_answer_words(example, tally) for example in examples]
    mode = found.top.get("answer_mode") or mode
    traits = _traits(layout, found)
    if not mode and all(len(example.answer_texts) < 2 for example in examples) and squad.is_squad(found, examples):
        traits.setdefault("metric", "squad")  # Its training set has no alternatives, which would show that.
    name, stated = f"{layout.NAME}, in {found.container}", None if mode == "either" else mode
    return QAFile(name, examples, stated, found, traits, may_be_annotators=mode == "either")


def derived_id(example: Example) -> str:
    return hashing.digest([example.question, hashing.passage_digest(example.passage)])[:40]


def _lines(file: QAFile) -> list[int | None]:
    """For a table, the line on which each question first stands."""
    line_of: dict[tuple[str, str, str], int] = {}
    for row in file.entries.objects:
        if row.line and rows.matches(row):
            line_of.setdefault((question.id_of(row), question.text_of(row).strip(), question.passage_of(row)), row.line)
    return [line_of.get((e.id, e.question.strip(), e.passage)) for e in file.examples]


def checked(examples: Sequence[Example], tally: Tally, lines: Sequence[int | None] = ()) -> Iterator[Example]:
    questions_by_id: dict[str, str] = {}
    first_answers: dict[str, list[str]] = {}
    for example, line in itertools.zip_longest(examples, lines):
        question_id = example.id or derived_id(example)
        if not example.id and first_answers.setdefault(question_id, example.answer_texts) != example.answer_texts:
            question_id = hashing.digest([question_id, example.answer_texts])[:40]
        tally.add("ids_derived_from_content", count=not example.id)
        if question_id in questions_by_id:
            tally.add("repeated_ids", f"id {question_id}: {questions_by_id[question_id]!r} and {example.question!r}")
        questions_by_id[question_id] = example.question
        if not example.passage or example.passage.isspace():
            tally.add("empty_passages", f"id {question_id}")
        if not example.question.strip():
            tally.add("empty_questions", f"id {question_id}")
        # A derived id is not in the user's file, so it would not help them to find the question.
        place = f"id {question_id}" if example.id else f"question {example.question!r:.80}"
        place = f"line {line}, {place}" if line else place
        answers = example.answers and tuple(
            offsets.locate(answer, example.passage, place, tally) for answer in example.answers
        )
        yield dataclasses.replace(example, id=question_id, answers=answers)


def read_files(
    paths: Sequence[in_memory.Source], answer_mode: AnswerMode | None = None, columns: str | Columns | None = None
) -> QASet:
    """One set from QA files, or from rows in memory. Whatever was repaired is logged, and counted in its `notes`."""
    check_answer_mode(answer_mode)
    tally = Tally()
    examples: list[Example] = []
    modes: dict[AnswerMode, str] = {}
    sources, traits, lines = [], [], []
    names = [str(source) if in_memory.is_path(source) else in_memory.NAME for source in paths]
    for source, path in zip(paths, names, strict=True):
        data = inputs.unpacked(path) if isinstance(source, str | os.PathLike) else in_memory.as_json(source)
        file = parse(data, path, tally, named_columns.parse(columns))
        traits.append(traits_of(source.provenance) if isinstance(source, QASet | Slice) else file.traits)
        found, stated = file.examples, source.answer_mode if isinstance(source, QASet | Slice) else file.stated_mode
        if not found:
            raise InputError(f"{path} holds no questions.")
        # A file whose questions all have one answer agrees with either mode.
        if mode := answer_mode or stated:
            modes[mode] = path
        elif any(len(example.answer_texts) > 1 for example in found):
            modes[infer_mode(found, path, file.may_be_annotators)] = path
        examples += found
        lines += _lines(file)
        sources.append({"file": Path(path).name, "sha256": hashlib.sha256(data).hexdigest(), "layout": file.layout})
    if len(modes) > 1:
        raise InputError(
            f"Several answers are parts in {modes['parts']}, but alternatives in {modes['alternatives']}. "
            "Prepare them as two sets, or pass --answers."
        )
    name = ", ".join(names)
    located = tuple(checked(examples, tally, lines))
    tally.warn(name)
    agreed = {key: value for key, value in traits[0].items() if all(each.get(key) == value for each in traits)}
    return QASet(name, located, next(iter(modes), "parts"), tally.counts, {"sources": sources, **agreed}, lines)
