"""One question with its passage and answers, and a set of them."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict, overload

from data_prep.common import hashing, sentences
from data_prep.errors import InputError

METRICS = ("quoref", "squad", "multispanqa", "gap", "characters")

NO_ANSWER_WORDS = ("CANNOTANSWER", "ANSWERNOTFOUND")
"""QuAC and SubjQA end each passage with one, and give it as the answer where there is none."""

AnswerMode = Literal["parts", "alternatives"]
ANSWER_MODES: tuple[AnswerMode, ...] = ("parts", "alternatives")

# A query made from a sentence puts these around the expression that it asks about.
ANAPHOR_OPEN, ANAPHOR_CLOSE = "<ref>", "</ref>"


def marked_sentence(passage: str, start: int, end: int) -> str:
    """The declarative query about those characters, as `convert` words it."""
    first, last = sentences.around(passage, start, end)
    return f"{passage[first:start]}{ANAPHOR_OPEN} {passage[start:end]} {ANAPHOR_CLOSE}{passage[end:last]}".strip()


def marked_place(query: str, passage: str) -> tuple[int, int] | None:
    """Where the expression that a query marks stands in the passage, if the query's words are there just once."""
    before, _, rest = query.partition(ANAPHOR_OPEN)
    anaphor, _, after = rest.partition(ANAPHOR_CLOSE)
    before, anaphor, after = (r"\s*".join(map(re.escape, part.split())) for part in (before, anaphor, after))
    found = list(re.finditer(rf"(?<!\w){before}\s*({anaphor})\s*{after}(?!\w)", passage)) if anaphor else []
    return found[0].span(1) if len(found) == 1 else None


@dataclasses.dataclass(frozen=True, slots=True)
class Answer:
    """A gold string. `start` counts code points, and is None if the passage lacks the string."""

    text: str
    start: int | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    """A question about a passage, which is kept exactly as given.

    Attributes:
        answers: None if the answers are hidden; empty if the question has no answer.
        document: The article or corpus document that the passage comes from, where known.
        anaphor: The [start, end) of the referring expression that the question is about, where known.
        original_id: For a contrast question, the id of the question that it perturbs.
        candidates: The mentions that the answer was chosen from, where only those were judged, as in GAP.
        other_answers: Whole answers, each as its parts, that score as `answers` do and are not trained on, as in DROP.
    """

    id: str
    question: str
    passage: str
    answers: tuple[Answer, ...] | None = None
    document: str = ""
    anaphor: tuple[int, int] | None = None
    original_id: str = ""
    candidates: tuple[Answer, ...] = ()
    other_answers: tuple[tuple[str, ...], ...] = ()

    @property
    def answer_texts(self) -> list[str]:
        return [answer.text for answer in self.answers or ()]

    @property
    def is_unanswerable(self) -> bool:
        """Where neither candidate is right, something else in the passage is."""
        return self.answers == () and not self.candidates


StatedMode = AnswerMode | Literal["either"] | None
"""A layout may settle the answer mode. With "either", its answers are as likely to be several annotators' as parts."""
Parsed = tuple[list[Example], StatedMode]
"""What a layout gives."""


class SetSummary(TypedDict):
    """A set's counts. Those after `answer_mode` count questions; `notes` is as in `QASet`."""

    questions: int
    ids: int
    passages: int
    answer_mode: AnswerMode
    several_answers: int
    unanswerable: int
    unextractable: int
    unlabelled: int
    notes: dict[str, int]


class WrittenSet(SetSummary):
    """A set's counts, and where it was written. Only a prepared set has a `name`."""

    path: str
    name: NotRequired[str]


class Slice(tuple[Example, ...]):
    """Some of a set's examples. They are scored as the set is, though they may be too few to show how."""

    answer_mode: AnswerMode
    provenance: Mapping[str, Any]


@dataclasses.dataclass(frozen=True, repr=False)
class QASet(Sequence[Example]):
    """A sequence of examples, with what is known about them as a whole.

    Attributes:
        name: The file or prepared set that they came from.
        answer_mode: Whether several answers are parts of one answer, or alternatives.
        notes: What was repaired or found amiss while reading, counted by reason.
        provenance: How the set was made: its source files' checksums, and any conversion's settings.
            Its `metric`, and whether a system `may_abstain`, are there where its layout settles them.
        lines: For a table that has just been read, the line of each example.
    """

    name: str
    examples: tuple[Example, ...]
    answer_mode: AnswerMode = "parts"
    notes: Mapping[str, int] = dataclasses.field(default_factory=dict)
    provenance: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    lines: Sequence[int | None] = dataclasses.field(default=(), compare=False)

    def __len__(self) -> int:
        return len(self.examples)

    def __iter__(self) -> Iterator[Example]:
        return iter(self.examples)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | Sequence[Example]:
        if not isinstance(index, slice):
            return self.examples[index]
        part = Slice(self.examples[index])
        part.answer_mode, part.provenance = self.answer_mode, self.provenance
        return part

    def __repr__(self) -> str:
        return f"QASet({self.name!r}, {len(self)} questions, answer_mode={self.answer_mode!r})"

    @property
    def labelled(self) -> bool:
        return all(example.answers is not None for example in self)

    @property
    def counted(self) -> list[Example]:
        """Those that the official scorer counts: the last of each id."""
        return list({example.id: example for example in self}.values())

    @property
    def metric(self) -> str | None:
        """The one that its layout comes with, if any."""
        return self.provenance.get("metric")

    def is_extractable(self, example: Example) -> bool:
        """Whether a reader, which can only point into the passage, could give the whole answer."""
        enough = any if self.answer_mode == "alternatives" else all
        return not example.answers or enough(answer.start is not None for answer in example.answers)

    @functools.cached_property
    def checksum(self) -> str:
        """Identifies all that training and scoring see, whatever file or name it came under."""
        total = hashlib.sha256(self.answer_mode.encode())
        for e in self:
            answers = e.answers and [(answer.text, answer.start) for answer in e.answers]
            seen = [e.id, e.question, hashing.passage_digest(e.passage), answers, e.anaphor]
            candidates = [(each.text, each.start) for each in e.candidates]
            total.update(hashing.digest([*seen, *candidates, *e.other_answers]).encode())
        return total.hexdigest()

    @property
    def passages(self) -> set[str]:
        return {example.passage for example in self}

    def summary(self) -> SetSummary:
        return {
            "questions": len(self),
            "ids": len({example.id for example in self}),
            "passages": len(self.passages),
            "answer_mode": self.answer_mode,
            "several_answers": sum(len(example.answer_texts) > 1 for example in self),
            "unanswerable": sum(example.answers == () for example in self),
            "unextractable": sum(not self.is_extractable(example) for example in self),
            "unlabelled": sum(example.answers is None for example in self),
            "notes": dict(self.notes),
        }


def traits_of(provenance: object) -> dict[str, Any]:
    """What a set's layout settles, and what therefore holds for any part or altered copy of it."""
    stated = provenance if isinstance(provenance, Mapping) else {}
    metric = {"metric": stated["metric"]} if stated.get("metric") in METRICS else {}
    return metric | ({"may_abstain": stated["may_abstain"]} if isinstance(stated.get("may_abstain"), bool) else {})


def check_answer_mode(mode: str | None) -> None:
    if mode not in (None, *ANSWER_MODES):
        raise InputError(f"answers must be 'parts' or 'alternatives', not {mode!r}.")
