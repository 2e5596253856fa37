"""Checking an answer's offset, and repairing it."""

from collections.abc import Iterator

from data_prep.example import Answer
from data_prep.tally import Tally


def _occurrences(text: str, passage: str) -> Iterator[int]:
    start = passage.find(text)
    while start >= 0:
        yield start
        start = passage.find(text, start + 1)


def splits_word(passage: str, at: int) -> bool:
    return 0 < at < len(passage) and passage[at - 1 : at + 1].isalnum()


def locate(answer: Answer, passage: str, place: str, tally: Tally) -> Answer:
    """The answer at its given offset or else at its nearest occurrence, with any repair counted."""
    text, given = answer.text.strip(), answer.start
    if given is not None and given < 0:
        given = None
    if text != answer.text:
        tally.add("answers_trimmed_of_spaces", f"{place}: {answer.text!r}")
        if given is not None and passage.startswith(answer.text, given):
            given += answer.text.index(text)
    if text and given is not None and passage.startswith(text, given):
        return Answer(text, given)
    if not text or text not in passage:
        tally.add("answers_not_in_passage", f"{place}: {text!r}")
        return Answer(text, None)

    def rank(start: int) -> tuple[bool, int]:
        # "No" should not be found in "North" while the word itself is there.
        inside_word = splits_word(passage, start) or splits_word(passage, start + len(text))
        return inside_word, abs(start - (given or 0))

    found = min(_occurrences(text, passage), key=rank)
    if given is None:
        tally.add("missing_offsets_found", f"{place}: {text!r} is at {found}")
    else:
        there = passage[given : given + len(text)]
        tally.add("wrong_offsets_repaired", f"{place}: {given} holds {there!r}; {text!r} is at {found}")
    return Answer(text, found)
