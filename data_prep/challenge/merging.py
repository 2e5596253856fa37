"""Which of the answers in several files stand: each question once, and other people's answers to it."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TypedDict

from data_prep.challenge.sheets import Sheet
from data_prep.example import Example


class Problem(TypedDict):
    problem: str
    file: str
    id: str
    question: str
    detail: str


@dataclasses.dataclass(eq=False)
class Entry:
    """One person's answer to one question, and what is amiss with it. If it is dropped, its last finding says why."""

    example: Example
    sheet: Sheet
    findings: list[Problem] = dataclasses.field(default_factory=list)

    def note(self, problem: str, detail: str = "") -> None:
        example = self.example
        self.findings.append(
            Problem(problem=problem, file=self.sheet.name, id=example.id, question=example.question, detail=detail)
        )

    @property
    def person(self) -> str:
        return plain(self.sheet.annotator) or self.sheet.name

    @property
    def key(self) -> tuple[str, ...]:
        """The same in each save. Our files share an id only where one was made from the other."""
        own = (self.person, plain(self.example.question)) if self.sheet.blind else (self.example.id,)
        return *own, self.example.passage


def plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _current(entries: Sequence[Entry], sheets: Sequence[Sheet]) -> Iterator[Entry]:
    """Of a question's copies in several files: an answer over a blank, a later save, and then the file named first.

    A blank or a gap in a later save takes nothing back, since the person may have gone on in another browser.
    """
    later = {sheet.name: [other for other in sheets if other.follows(sheet)] for sheet in sheets}
    answered = {(entry.sheet.name, entry.key) for entry in entries if entry.example.answers}
    holders: dict[tuple[str, ...], Entry] = {}
    for entry in sorted(entries, key=lambda entry: (not entry.example.answers, len(later[entry.sheet.name]))):
        example, sheet = entry.example, entry.sheet
        lacking = [
            other
            for other in later[sheet.name]
            if example.passage in other.documents and (other.name, entry.key) not in answered
        ]
        if remover := next((other for other in lacking if example.id in (other.removed or ())), None):
            entry.findings.clear()
            entry.note("withdrawn" if sheet.blind else "deleted", f"by the later save {remover.name}")
        elif sheet.blind is not None and (holder := holders.setdefault(entry.key, entry)).sheet is not sheet:
            entry.findings.clear()
            entry.note("superseded", f"by its copy in {holder.sheet.name}")
        else:
            if example.answers and (silent := [each for each in lacking if each.removed is None]):
                entry.note("only_in_an_older_save", f"it is kept; if it was taken back, name {silent[0].name} alone")
            yield entry


def merged(entries: Sequence[Entry], sheets: Sequence[Sheet]) -> tuple[list[Entry], list[tuple[Entry, Entry]]]:
    """Each question once, in the files' order; and each with any other person's answer to it."""
    first: dict[tuple[str, str], Entry] = {}
    answered: set[tuple[str, str, str]] = set()
    pairs = []
    for entry in sorted(_current(entries, sheets), key=lambda entry: bool(entry.sheet.blind)):
        key = plain(entry.example.question), plain(entry.example.passage)
        if key not in first and entry.sheet.blind:
            entry.note("blind_answer_to_no_question", "name the writer's file too, as it was when it was answered")
        elif key not in first:
            first[key] = entry
        elif (entry.person, *key) in answered:
            kept = first[key].example
            same = sorted(map(plain, kept.answer_texts)) == sorted(map(plain, entry.example.answer_texts))
            problem = "repeated_question" if same else "repeated_question_with_another_answer"
            entry.note(problem, f"merged with id {kept.id}, whose answer {kept.answer_texts} is kept")
        elif entry.example.answers and first[key].example.answers:
            pairs.append((first[key], entry))
        elif entry.example.answers:
            entry.note("writer_gave_no_answer", "so there is nothing to agree with")
        answered.add((entry.person, *key))
    firsts = set(first.values())
    return [entry for entry in entries if entry in firsts], pairs
