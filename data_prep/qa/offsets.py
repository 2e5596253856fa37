"""Checking an answer's offset, and repairing it."""

import itertools
import re
from collections.abc import Iterator

from data_prep.common.tally import Tally
from data_prep.example import Answer

_MOST_TRIED = 1000  # On each side, so that a short answer in a novel does not cost a pass over all of it.
_INSIDE_NUMBER = re.compile(r"(?<=\d)[.,]?\d|(?<=\d[.,])\d")


def _occurrences(text: str, passage: str, start: int, forwards: bool) -> Iterator[int]:
    """Those from `start` on, or those before it, the nearest first."""
    at = start - forwards
    while (at := passage.find(text, at + 1) if forwards else passage.rfind(text, 0, at + len(text) - 1)) >= 0:
        yield at


def splits_word(passage: str, at: int) -> bool:
    return 0 < at < len(passage) and passage[at - 1 : at + 1].isalnum()


def _nearest(text: str, passage: str, given: int) -> int | None:
    """Whole words come first: "No" is not in "North" while the word itself is there. And "2" is never in "2014"."""
    found = []
    for forwards in (False, True):
        for start in itertools.islice(_occurrences(text, passage, given, forwards), _MOST_TRIED):
            edges = start, start + len(text)
            if text[0].isdigit() and text[-1].isdigit() and any(_INSIDE_NUMBER.match(passage, at) for at in edges):
                continue
            inside_word = any(splits_word(passage, at) for at in edges)
            found.append((inside_word, abs(start - given), start))
            if not inside_word:
                break
    return min(found)[-1] if found else None


def _exact_readings(passage: str, given: int) -> Iterator[int]:
    """Where the offset points if it counted line ends otherwise, or UTF-16 units, or UTF-8 bytes."""
    before = passage[: 2 * given]
    if "\r\n" in before:
        yield given + before.replace("\r\n", "\0").count("\0", 0, given)
    elif "\n" in before:
        yield given - before.replace("\n", "\r\n").count("\r", 0, given)
    for encoding, unit in (("utf-16-le", 2), ("utf-8", 1)) if not before.isascii() else ():
        yield len(before.encode(encoding)[: unit * given].decode(encoding, errors="ignore"))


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
    exact = (at for at in _exact_readings(passage, given) if passage.startswith(text, at)) if given else iter(())
    near = next(exact, min(given or 0, len(passage)))
    found = _nearest(text, passage, near) if text else None
    if found is None:
        tally.add("answers_not_in_passage", f"{place}: {text!r}")
        return Answer(text, None)
    if given is None:
        tally.add("missing_offsets_found", f"{place}: {text!r} is at {found}")
    else:
        there = passage[given : given + len(text)]
        tally.add("wrong_offsets_repaired", f"{place}: {given} holds {there!r}; {text!r} is at {found}")
    return Answer(text, found)
