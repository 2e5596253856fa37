"""Checking written questions, and merging several people's files."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypedDict

from data_prep.challenge import guideline, sheets
from data_prep.challenge.sheets import Sheet
from data_prep.common import hashing, writing
from data_prep.common.locations import PathLike
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import Example
from data_prep.qa import loader, offsets

Metric = Callable[[Sequence[str], Sequence[str]], tuple[float, float]]
"""A prediction and a gold answer, to exact match and F1."""

_UNFIT = (*guideline.RULES, "answer_not_in_passage", "no_answer", "copy_of_reference")


class Problem(TypedDict):
    problem: str
    file: str
    id: str
    question: str
    detail: str


class SecondAnswer(TypedDict):
    """How well a second person's answer agrees with the writer's. `cluster` stands for the passage."""

    em: float
    f1: float
    cluster: str


class CheckResult(TypedDict):
    """`read` counts every answer in the files, and `questions` those that were kept. `problems` counts `findings`."""

    path: str | None
    read: int
    questions: int
    unfit: int
    strict: bool
    without_anaphor: int
    problems: dict[str, int]
    findings: list[Problem]


@dataclasses.dataclass
class _Entry:
    """One person's answer to one question, and what is amiss with it."""

    example: Example
    sheet: Sheet
    findings: list[Problem] = dataclasses.field(default_factory=list)

    def note(self, problem: str, detail: str = "") -> None:
        example = self.example
        self.findings.append(
            Problem(problem=problem, file=self.sheet.name, id=example.id, question=example.question, detail=detail)
        )


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _entries(sheet: Sheet) -> Iterator[_Entry]:
    for example in sheet.examples:
        answers = tuple(offsets.locate(answer, example.passage, "", Tally()) for answer in example.answers or ())
        entry = _Entry(
            dataclasses.replace(
                example, id=example.id or loader.derived_id(example), answers=example.answers and answers
            ),
            sheet,
        )
        for given, found in zip(example.answers or (), answers, strict=True):
            if given.start is None or given.start < 0 or not example.passage.startswith(given.text, given.start):
                place = "it is not in the passage" if found.start is None else f"it is at {found.start}"
                entry.note("wrong_offset", f"{given.text!r} is given at {given.start}, but {place}")
            if found.start is None:
                entry.note("answer_not_in_passage", repr(given.text))
            elif any(offsets.splits_word(example.passage, at) for at in (found.start, found.start + len(found.text))):
                entry.note("answer_cuts_a_word", repr(given.text))
        if not answers:
            entry.note("not_answered_blind" if sheet.blind else "no_answer")
        yield entry


def _current(entries: Sequence[_Entry]) -> Iterator[_Entry]:
    """Our files share an id only where one was made from the other, so the later-named copy is no second opinion."""
    holders: dict[tuple[str, ...], _Entry] = {}
    for entry in entries:
        example, sheet = entry.example, entry.sheet
        if sheet.blind is not None:
            own = (_plain(sheet.annotator) or sheet.name, _plain(example.question)) if sheet.blind else (example.id,)
            holder = holders.setdefault((*own, example.passage), entry)
            if holder.sheet is not entry.sheet:
                entry.findings.clear()
                entry.note("superseded", f"by its copy in {holder.sheet.name}")
                continue
        yield entry


def _merged(entries: Sequence[_Entry]) -> tuple[list[_Entry], list[tuple[_Entry, _Entry]]]:
    """Each question once, as first written; and each with any other person's answer to it."""
    first: dict[tuple[str, str], _Entry] = {}
    answered: set[tuple[str, str, str]] = set()
    pairs = []
    # Blanks come last, so that none takes the place of an answer in another file.
    answers_first = sorted(entries, key=lambda entry: not entry.example.answers)
    for entry in sorted(_current(answers_first), key=lambda entry: bool(entry.sheet.blind)):
        key = _plain(entry.example.question), _plain(entry.example.passage)
        person = _plain(entry.sheet.annotator) or entry.sheet.name
        if key not in first and entry.sheet.blind:
            entry.note("blind_answer_to_no_question", "name the writer's file too, as it was when it was answered")
        elif key not in first:
            first[key] = entry
        elif (person, *key) in answered:
            kept = first[key].example
            same = sorted(map(_plain, kept.answer_texts)) == sorted(map(_plain, entry.example.answer_texts))
            problem = "repeated_question" if same else "repeated_question_with_another_answer"
            entry.note(problem, f"merged with id {kept.id}, whose answer {kept.answer_texts} is kept")
        elif entry.example.answers and first[key].example.answers:
            pairs.append((first[key], entry))
        answered.add((person, *key))
    firsts = set(map(id, first.values()))
    return [entry for entry in entries if id(entry) in firsts], pairs


def _make_ids_unique(kept: Sequence[_Entry]) -> None:
    """The official scorer would count only the last question of an id."""
    taken, seen = {entry.example.id for entry in kept}, set()
    for entry in kept:
        if (own := entry.example.id) in seen:
            new = next(f"{own}-{n}" for n in range(2, len(kept) + 2) if f"{own}-{n}" not in taken)
            entry.note("repeated_id", f"another question has it; this one is now {new}")
            entry.example = dataclasses.replace(entry.example, id=new)
            taken.add(new)
        seen.add(own)


def _compare(kept: Sequence[_Entry], reference: Sheet) -> None:
    """A copy has the same words, and the same passage, id or answer. "Who is he?" about another text is none."""
    by_question = collections.defaultdict(list)
    for example in reference.examples:
        by_question[_plain(example.question)].append(example)
    ids = {example.id for example in reference.examples}

    def marks(example: Example) -> set[Any]:
        return {("passage", _plain(example.passage)), ("id", example.id), tuple(map(_plain, example.answer_texts))}

    for entry in kept:
        own = entry.example
        if copied := [other for other in by_question.get(_plain(own.question), ()) if marks(other) & marks(own)]:
            entry.note("copy_of_reference", f"id {copied[0].id} of {reference.name}")
        if own.id in ids:
            entry.note("id_in_reference", reference.name)


def _agreement(pairs: Sequence[tuple[_Entry, _Entry]], metric: Metric) -> list[SecondAnswer]:
    rows: list[SecondAnswer] = []
    for writer, second in pairs:
        em, f1 = metric(second.example.answer_texts, writer.example.answer_texts)
        if not em:
            second.note("disagreement", f"{second.example.answer_texts} against {writer.example.answer_texts}")
        rows.append({"em": em, "f1": f1, "cluster": hashing.digest(writer.example.passage)})
    return rows


def check(
    sources: Sequence[PathLike],
    out: PathLike | None,
    references: Sequence[PathLike],
    strict: bool,
    metric: Metric,
    data_dir: PathLike | None,
) -> tuple[CheckResult, list[SecondAnswer]]:
    """The findings, and a row for each second answer. With `strict`, unfit questions are left out of `out`."""
    if out:
        sheets.check_output(out, [*sources, *references])
    read = [sheets.read_written(source, data_dir) for source in sources]
    entries = [entry for sheet in read for entry in _entries(sheet)]
    kept, pairs = _merged(entries)
    if not kept:
        raise InputError(
            f"{', '.join(sheet.name for sheet in read)}: no written questions. Name a writer's saved file."
        )
    for reference in references:
        _compare(kept, sheets.read(reference, data_dir))
    analyses = guideline.analyse(e.example.passage for e in kept if e.example.anaphor)
    for entry in kept:
        for rule in guideline.broken(entry.example, analyses.get(entry.example.passage)):
            entry.note(rule, f"the answer is {entry.example.answer_texts}")
    _make_ids_unique(kept)
    agreement = _agreement(pairs, metric)

    fit = [entry.example for entry in kept if not any(found["problem"] in _UNFIT for found in entry.findings)]
    written = fit if strict else [entry.example for entry in kept]
    if out:
        merged = sheets.to_json({example.passage: example.document for example in written}, written)
        # A person's page made from it takes their changes up to then as already judged.
        times = [each for sheet in read if not sheet.blind for each in sheet.saved_at.items()]
        writing.write_json(out, merged | ({"merged_from": dict(sorted(times))} if times else {}))
    findings = [found for entry in entries for found in entry.findings]
    result: CheckResult = {
        "path": str(out) if out else None,
        "read": len(entries),
        "questions": len(written),
        "unfit": len(kept) - len(fit),
        "strict": strict,
        "without_anaphor": sum(not entry.example.anaphor for entry in kept),
        "problems": dict(collections.Counter(found["problem"] for found in findings).most_common()),
        "findings": findings,
    }
    return result, agreement
