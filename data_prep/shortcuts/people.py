"""The people whom a passage names, by spaCy's entities."""

import dataclasses
import itertools
import re
from collections.abc import Iterable
from typing import Any

from data_prep.common.occurrences import Range
from data_prep.shortcuts import language

TITLES = frozenset(
    """Mr Mrs Ms Miss Dr Doctor Professor Sir Dame Lord Lady King Queen Prince Princess Duke Duchess Count Countess Earl
    Baron Emperor Empress Pope Bishop Archbishop Cardinal Father Mother Brother Sister Uncle Aunt Saint St Reverend Rev
    Captain Colonel Major General Lieutenant Sergeant Admiral Commander Corporal Private Officer Detective Inspector
    Sheriff Marshal Agent Judge President Senator Governor Mayor Madame Monsieur Jr Sr The""".split()
)
_WORD = re.compile(r"[^\W\d_]+(?:['’](?!s\b)[^\W\d_]+)?")


def name_words(text: str) -> list[str]:
    """Less titles, initials, numerals, particles and a possessive ending. The King of "Stephen King" is no title."""
    words = [
        word for word in _WORD.findall(text) if word[0].isupper() and not word.isupper() and word not in ("Jr", "Sr")
    ]
    return list(itertools.dropwhile(TITLES.__contains__, words))


def _marks(text: str, start: int, end: int) -> set[str]:
    """What tells namesakes apart: "Mr" and "Mrs", or the numerals of kings."""
    title = re.search(r"\b(Mr|Mrs|Miss)\.? ?$", text[max(start - 6, 0) : start])
    return {*re.findall(r"\b(?:Mrs?|Miss|[IVX]{2,}|[JS]r)\b", text[start:end]), *(title.groups() if title else ())}


@dataclasses.dataclass(frozen=True)
class Person:
    """`words` are those of their fullest name."""

    words: tuple[str, ...]
    mentions: list[Range]
    marks: set[str] = dataclasses.field(default_factory=set)


def of_document(document: Any) -> list[Person]:
    """In order of their first mention. A shorter name goes to the one who has its words and was last named in full."""
    named = [
        (words, (entity.start_char, entity.start_char + len(re.sub(r"['’]s?$", "", entity.text))))
        for entity in document.ents
        if entity.label_ == "PERSON" and (words := tuple(name_words(entity.text)))
    ]
    people: list[Person] = []
    text = document.text
    for words, span in sorted(named, key=lambda each: -len(each[0])):
        marks = _marks(text, *span)
        holders = [one for one in people if set(words) <= set(one.words) and (not marks or one.marks in (set(), marks))]
        if not holders:
            people += (holders := [Person(words, [])])
        nearest = max(holders, key=lambda one: max((at for at in one.mentions if at < span), default=(-1, -1)))
        nearest.mentions.append(span)
        nearest.marks.update(marks)
    return sorted((Person(each.words, sorted(each.mentions)) for each in people), key=lambda each: each.mentions)


def by_passage(passages: Iterable[str]) -> dict[str, list[Person]]:
    return {passage: of_document(document) for passage, document in language.analysed(passages)}
