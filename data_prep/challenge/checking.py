"""Checking written questions, and merging several people's files."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypedDict

from data_prep.challenge import guideline, merging, sheets
from data_prep.challenge.merging import Entry, Problem, plain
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


class SecondAnswer(TypedDict):
    """How well a second person's answer agrees with the writer's. `cluster` stands for the passage."""

    em: float
    f1: float
    cluster: str


class CheckResult(TypedDict):
    """`problems` counts `findings`.

    Each entry that was `read` is one of the `questions` that were kept, a second answer, or `left_out` for one reason.
    """

    path: str | None
    read: int
    questions: int
    left_out: dict[str, int]
    unfit: int
    strict: bool
    without_anaphor: int
    without_second_answer: int
    problems: dict[str, int]
    findings: list[Problem]


def _entries(sheet: Sheet) -> Iterator[Entry]:
    for example in sheet.examples:
        respelt = [sheets.as_in_passage(answer, example.passage) for answer in example.answers or ()]
        answers = tuple(offsets.locate(answer, example.passage, "", Tally()) for answer in respelt)
        entry = Entry(
            dataclasses.replace(
                example, id=example.id or loader.derived_id(example), answers=example.answers and answers
            ),
            sheet,
        )
        for given, found in zip(example.answers or (), answers, strict=True):
            if found.text != given.text.strip():
                entry.note("answer_spelt_otherwise", f"{given.text!r} is now {found.text!r}, which is at {found.start}")
            elif given.start is None or given.start < 0 or not example.passage.startswith(given.text, given.start):
                place = "it is not in the passage" if found.start is None else f"it is at {found.start}"
                entry.note("wrong_offset", f"{given.text!r} is given at {given.start}, but {place}")
            if found.start is None:
                entry.note("answer_not_in_passage", repr(given.text))
            elif any(offsets.splits_word(example.passage, at) for at in (found.start, found.start + len(found.text))):
                entry.note("answer_cuts_a_word", repr(given.text))
        if not answers:
            entry.note("not_answered_blind" if sheet.blind else "no_answer")
        yield entry


def _make_ids_unique(kept: Sequence[Entry]) -> None:
    """The official scorer would count only the last question of an id."""
    taken, seen = {entry.example.id for entry in kept}, set()
    for entry in kept:
        if (own := entry.example.id) in seen:
            new = next(f"{own}-{n}" for n in range(2, len(kept) + 2) if f"{own}-{n}" not in taken)
            entry.note("repeated_id", f"another question has it; this one is now {new}")
            entry.example = dataclasses.replace(entry.example, id=new)
            taken.add(new)
        seen.add(own)


def _compare(kept: Sequence[Entry], reference: Sheet) -> None:
    """A copy has the same words, and the same passage, id or answer. "Who is he?" about another text is none."""
    by_question = collections.defaultdict(list)
    for example in reference.examples:
        by_question[plain(example.question)].append(example)
    ids = {example.id for example in reference.examples}

    def marks(example: Example) -> set[Any]:
        return {("passage", plain(example.passage)), ("id", example.id), tuple(map(plain, example.answer_texts))}

    for entry in kept:
        own = entry.example
        if copied := [other for other in by_question.get(plain(own.question), ()) if marks(other) & marks(own)]:
            entry.note("copy_of_reference", f"id {copied[0].id} of {reference.name}")
        if own.id in ids:
            entry.note("id_in_reference", reference.name)


def _agreement(pairs: Sequence[tuple[Entry, Entry]], metric: Metric) -> list[SecondAnswer]:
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
        sheets.check_output(out, [*sources, *references], sheets.OPENING)
    read = [sheets.read_written(source, data_dir) for source in sources]
    entries = [entry for sheet in read for entry in _entries(sheet)]
    kept, pairs = merging.merged(entries, read)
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
    used = {*kept, *(second for _, second in pairs)}
    left_out = collections.Counter(entry.findings[-1]["problem"] for entry in entries if entry not in used)
    left_out += collections.Counter(unfit=len(kept) - len(written))
    findings = [found for entry in entries for found in entry.findings]
    result: CheckResult = {
        "path": str(out) if out else None,
        "read": len(entries),
        "questions": len(written),
        "left_out": dict(left_out.most_common()),
        "unfit": len(kept) - len(fit),
        "strict": strict,
        "without_anaphor": sum(not example.anaphor for example in written),
        "without_second_answer": len(kept) - len({writer for writer, _ in pairs}),
        "problems": dict(collections.Counter(found["problem"] for found in findings).most_common()),
        "findings": findings,
    }
    return result, agreement
