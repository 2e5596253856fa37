"""Text as people have it, turned into the plain prose that a model learnt on."""

import bisect
import functools
import importlib
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from data_prep.common.unwrapping import Unwrapped

_Range = tuple[int, int]

_MARKUP = re.compile(
    r"""
    # Fenced code. Three tildes before an empty line are a break between scenes.
    ^[ \t>]*+(?P<fence>`{3,}+(?=[^`\n]*+$)|~~~(?=\w*+\r?\n[ \t>]*+\S))(?s:.*?)(?:^[ \t>]*+(?P=fence)`*+[ \t\r]*+$|\Z)
    | ^[ \t]*+>[ \t>]*+                                                        # Quoting,
    | (?<![\w*])\*{1,3}+(?=[^\s*]) | (?<=[^\s*])\*{1,3}+(?![\w*])              # emphasis,
    | \[(?=[^\[\]]{1,200}+\]\([^\s()]{1,500}+\)) | \]\([^\s()]{1,500}+\)       # a link but for its words,
    | \r(?=\n) | [\ufeff\u200b\u2060]                                          # and what cannot be seen.
    # Code in a line, and addresses, which stay.
    | (?P<literal>`[^`\n]{1,200}+(?<!\s)`(?!\w) | \b(?:https?://|www\.)[^\s*]++)
    """,
    re.VERBOSE | re.MULTILINE,
)
_DECOMPOSED = re.compile(r"\w[\u0300-\u036f]{1,8}")
_UNDERSCORED = re.compile(r"\b[^\W_]++(?:_[^\W_]++)++")
_WORD = re.compile(r"[^\W_]+")
# From the start of a word to the end of one, with no small letter between.
_CAPITALS = re.compile(r"\b[A-ZÀ-Þ][^a-zß-ÿ]{9,}(?<=\w)\b")
_IN_PROSE = re.compile(r"(?i)\b(?:the|and|of|to|in|is|was|he|she|his|her|him|its|they|them|their|you)\b")
_BEFORE_A_SENTENCE = re.compile(r"(?:^|(?:[!?]|\.(?<!\b\w\.)(?<!\.\.))['\"”’)]*+ )\W{0,3}+(?=\w)")
_LOCALES = "en en_US en_GB en_IE en_IN es_ES fr_FR de_DE it_IT".split()
_CALENDAR = """
    monday tuesday wednesday thursday friday saturday sunday
    january february april june july august september october november december
""".split()
_ALSO_COMMON = "an are was were has had did been said is its captain island mile era urban unknown".split()
_TITLES = frozenset("mr mrs ms mx dr prof".split())


@functools.cache
def common_words() -> frozenset[str]:
    from faker.providers.lorem.en_US import Provider

    words = itertools.chain(Provider.word_list, *Provider.parts_of_speech.values())
    return frozenset(word for word in words if word.islower()).union(_ALSO_COMMON)


@functools.cache
def _names(kind: str) -> frozenset[str]:
    providers = [importlib.import_module(f"faker.providers.person.{locale}").Provider for locale in _LOCALES]
    return frozenset(name.lower() for provider in providers for name in getattr(provider, kind) if len(name) > 2)


def _is_common(word: str) -> bool:
    return not common_words().isdisjoint([word, word.removesuffix("s"), word.removesuffix("ed")])


def _names_in(text: str) -> set[str]:
    """The words of a text in small letters that are likely to be names, wherever they stand."""
    names, last, end = {"i", *_CALENDAR, *_TITLES}, "", 0
    for found in _WORD.finditer(text):
        word, gap = found[0], text[end : found.start()]
        if last == "o" and gap in ("'", "’") and word not in ("clock", "er"):
            names |= {last, word}
        elif word not in names and not _is_common(word) and not text.startswith(("'t", "’t"), found.end()):
            after_a_title = last in _TITLES and gap in (" ", ". ")
            after_a_name = gap == " " and last in names and last in _names("first_names")
            is_a_surname = word in _names("last_names") or not word.isascii()
            if after_a_title or word in _names("first_names") or (after_a_name and is_a_surname):
                names.add(word)
        last, end = word, found.end()
    return names


def _recased(text: str) -> str:
    """With capitals where a sentence or a known name starts. No character moves."""
    small = _WORD.sub(lambda word: lower if len(lower := word[0].lower()) == len(word[0]) else word[0], text)
    names, starts = _names_in(small), {found.end() for found in _BEFORE_A_SENTENCE.finditer(small)}

    def cased(word: re.Match[str]) -> str:
        first = word[0][0].upper()
        return first + word[0][1:] if len(first) == 1 and (word[0] in names or word.start() in starts) else word[0]

    return _WORD.sub(cased, small)


def _holds(ranges: Sequence[_Range], at: int) -> bool:
    before = bisect.bisect_right(ranges, at, key=lambda each: each[0])
    return before > 0 and at < ranges[before - 1][1]


class Cleaned:
    """`words` is on one line, without Markdown's marks or fenced code, and with composed accents.

    `text` is the same, with ordinary capitals where it had only capitals, or none.
    """

    def __init__(self, original: str) -> None:
        self._original, self.words = original, original
        self._places = np.arange(len(original), dtype=np.int32)
        self._literal: list[_Range] = []
        self._shorten(_MARKUP, self._without_markup)
        unwrapped = Unwrapped(self.words)
        self.words, self._places = unwrapped.text, self._places[unwrapped.places[:-1]]
        if not self.words.isascii():
            self._shorten(_DECOMPOSED, lambda found: min(found[0], unicodedata.normalize("NFC", found[0]), key=len))
        self._identifiers: list[_Range] = []
        if "_" in self.words:
            self.words = _UNDERSCORED.sub(self._without_underscores, self.words)

    def _without_markup(self, found: re.Match[str]) -> str:
        if found["literal"]:
            self._literal.append(found.span())
        return found["literal"] or ""

    def _without_underscores(self, found: re.Match[str]) -> str:
        if found[0][:2].istitle() and not self.is_literal(found.start()):
            return found[0].replace("_", " ")
        self._identifiers.append(found.span())
        return found[0]

    def _shorten(self, pattern: re.Pattern[str], shorter: Callable[[re.Match[str]], str]) -> None:
        is_kept = np.ones(len(self.words), bool)

        def replaced(found: re.Match[str]) -> str:
            is_kept[found.start() + len(new := shorter(found)) : found.end()] = False
            return new

        self.words = pattern.sub(replaced, self.words)
        self._places = self._places[is_kept]

    @functools.cached_property
    def _uncased(self) -> list[_Range]:
        """A few capitals in a row are acronyms, unless they have the small words of prose."""
        if self.words.islower() or self.words.isupper():
            return [(0, len(self.words))]
        runs = _CAPITALS.finditer(self.words)
        return [run.span() for run in runs if run[0].isupper() and run[0].count(" ") > 1 and _IN_PROSE.search(run[0])]

    @functools.cached_property
    def text(self) -> str:
        pieces, at = [], 0
        for start, end in self._uncased:
            pieces += [self.words[at:start], _recased(self.words[start:end])]
            at = end
        return "".join([*pieces, self.words[at:]])

    def in_the_case_at(self, at: int, new: str) -> str:
        """`new` in capitals, or in small letters, if the words there have no others."""
        if not _holds(self._uncased, at):
            return new
        return new.upper() if self.words[at].isupper() else new.lower()

    def is_literal(self, at: int) -> bool:
        """Whether that character is in code, an identifier or an address."""
        return _holds(self._literal, int(self._places[at])) or _holds(self._identifiers, at)

    def original(self, start: int, end: int) -> _Range:
        """Where those characters stood. There must be at least one."""
        after = int(self._places[end - 1]) + 1
        while "\u0300" <= self._original[after : after + 1] <= "\u036f":
            after += 1
        return int(self._places[start]), after
