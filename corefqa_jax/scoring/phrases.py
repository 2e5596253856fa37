"""Finding, in a line that a language model wrote, the phrases that it took from the passage."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from data_prep.common import sentences

_QUOTES = str.maketrans("‘’“”", "''\"\"")
_WRAPPING = " \t\n*_`\"'“”‘’«»"
_STRONG_SEPARATOR = re.compile(r"\s*[;|\n]\s*(?:and\s+)?")
_WEAK_SEPARATOR = re.compile(r"\s*,\s+(?:and\s+|&\s+)?|\s+(?:and|&|/|as well as)\s+|(?<=\D),(?=\D)|[、，]")
_SUFFIX = re.compile(r"(?i)(?:jr|sr|inc|ltd|esq|ii|iii)\.?")

_LINKS = "is|are|was|were|be|been"
# An answer starts after one of these, and ends before one of the next.
_STARTS = re.compile(
    rf"(?i)\b(?:{_LINKS}|it['’]s|probably|likely|both|but|that|called|named|says?|means?|to|by|as|with|of|in|at|for)"
    r"\b:?\s+|[:,–—=→]\s*| - "
)
_ENDS = re.compile(r"(?i)[,:.!?]?\s+|[,:(–—]")
_CLAUSE = re.compile(
    r"(?i),\s+(?:who|whom|whose|which|as|since|according|based)\b|\s(?:because|according to)\b|\s[-–—]\s|—"
)
# A dot after a short word with a capital may be that of "Sgt.", and a stretch can end there all the same.
_SENTENCE_END = re.compile(
    "".join(rf"(?<!\b{re.escape(word)})" for word in sorted(sentences.ABBREVIATIONS))
    + r"(?<!\b[A-Z])(?<!\b[A-Z]\w)(?<!\b[A-Z]\w\w)[.!?][\"”')*]*\s+(?=[A-Z(\"“*])"
)
_FILLER = frozenset(
    """a an the this that these those it its they he she i we you there here answer answers question passage text story
    context article paragraph given provided above correct final short name names named called person people character
    characters one ones is are was were be been has have had do does did would must should seems appears to of in on at
    by for as and or from with according based so therefore thus sure certainly yes well ok okay think believe say says
    states likely most probably clearly both who whom which what course great because since s d m""".split()
)
_MAY_BE_SEVERAL = frozenset("who whom names two both people are were".split())
_LONGEST_LINE = 1000
"""An answer is looked for in this many characters."""


def _plain(text: str) -> str:
    return " ".join(text.translate(_QUOTES).casefold().split())


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def trimmed(text: str) -> str:
    """Without the marks around it, and the stop after it."""
    return text.replace("**", "").strip(_WRAPPING).rstrip(".,;:!。").strip(_WRAPPING)


@functools.lru_cache(maxsize=4)
def _searchable(passage: str) -> str:
    return _plain(passage)


class _Rank(NamedTuple):
    """The signs that a stretch of a sentence is its answer, the strongest first."""

    says_something: bool
    alone_says_something: bool
    is_no_restatement: bool
    """To "Who left?", the stretch "Ada left" is one. "It is the old mill" does not restate "Which mill?"."""
    has_a_name_or_number: bool
    follows_a_link: bool


class Phrases:
    """It knows the passage and the question, and never the gold answer. With `splits`, an answer may have parts."""

    def __init__(self, passage: str, question: str, splits: bool) -> None:
        self._passage, self._splits = _searchable(passage), splits
        self._asked = frozenset(_words(question.casefold()))

    def count(self, text: str) -> int:
        """How often the passage has it, in any case, and not inside a word of an alphabet."""
        plain, found, at = _plain(text), 0, -1
        while plain and (at := self._passage.find(plain, at + 1)) >= 0:
            edges = self._passage[max(at - 1, 0) : at + 1], self._passage[at + len(plain) - 1 : at + len(plain) + 1]
            inside = (edge for edge, is_edge in zip(edges, (at > 0, True), strict=True) if is_edge and len(edge) == 2)
            found += not any(edge.isalnum() and max(edge) < "\u2e80" for edge in inside)
        return found

    def _weak_items(self, text: str) -> list[str]:
        items: list[str] = []
        for item in filter(None, map(trimmed, _WEAK_SEPARATOR.split(text))):
            items += [f"{items.pop()}, {item}"] if items and _SUFFIX.fullmatch(item) else [item]
        return items

    def parts(self, text: str) -> list[str]:
        """The text as one phrase of the passage or as a list of them, or else nothing."""
        text = trimmed(text)
        whole = self.count(text)
        if not self._splits:
            return [text] if whole else []
        items = list(filter(None, map(trimmed, _STRONG_SEPARATOR.split(text))))
        items = items if len(items) > 1 else self._weak_items(text)
        counts = list(map(self.count, items)) if len(items) > 1 else [0]
        if not whole:
            return items if all(counts) else []
        # The passage may list two people, or name one thing, such as "Romeo and Juliet" or "Leeds, England".
        is_list = re.search(r"\sand\s|;", text) and all(item[0].isupper() for item in items)
        return items if is_list and (len(items) > 2 or max(counts) > whole or self._asked & _MAY_BE_SEVERAL) else [text]

    def loose_parts(self, text: str) -> list[str]:
        """A list of which the passage has only some items. What a model invents must count against it."""
        items = list(filter(None, map(trimmed, _STRONG_SEPARATOR.split(text))))
        if len(items) < 2:
            items = self._weak_items(text)
            if not all(word[0].isupper() and word.casefold() not in _FILLER for word in _words(" ".join(items))):
                return []
        is_list = self._splits and len(items) > 1 and all(len(_words(item)) <= 6 for item in items)
        return items if is_list and any(map(self.count, items)) else []

    def says_something(self, text: str) -> bool:
        """Whether it has a word that is neither the question's nor a chat's small change."""
        return any(word not in self._asked and word not in _FILLER for word in _words(text.casefold()))

    def _stretches(self, sentence: str) -> Iterator[tuple[str, str, str]]:
        """Each stretch that could be the answer, with what comes before it and after it in its clause."""
        for start in [0, *(found.end() for found in _STARTS.finditer(sentence))]:
            clause = _CLAUSE.split(sentence[start:], maxsplit=1)[0]
            ends = itertools.islice(_ENDS.finditer(clause), 30)
            # A bare space before a capital is inside a name.
            cuts = [end.start() for end in ends if end[0].strip() or not clause[end.end() :][:1].isupper()]
            for cut in [len(clause), *reversed(cuts)]:
                if (words := _words(clause[:cut])) and not (words[-1] in _FILLER and words[-1] != "s"):
                    yield sentence[:start], clause[:cut], clause[cut:]

    def _rank(self, before: str, stretch: str, after: str) -> _Rank:
        words = _words(stretch)
        follows_a_link = bool(re.search(rf"(?:\b(?:{_LINKS})|\b[Ii]t['’]s):?\s+$|:\s*$", before))
        is_before_a_link = bool(re.match(rf"\s+(?:{_LINKS})\b", after))
        return _Rank(
            says_something=self.says_something(stretch),
            alone_says_something=not self.says_something(before) and not self.says_something(after),
            is_no_restatement=follows_a_link or is_before_a_link or words[-1] not in self._asked,
            has_a_name_or_number=any(w[0].isupper() or w[0].isdigit() for w in words if self.says_something(w)),
            follows_a_link=follows_a_link,
        )

    def in_sentence(self, text: str) -> list[str]:
        """The answer in the first sentence that has one, as in "The one who left was Ada, because she was late".

        Of equally likely stretches, it is the first and longest.
        """
        echoes = []  # A question may offer its own answer, as in "Was it Ada or Bo?".
        for sentence in _SENTENCE_END.split(text[:_LONGEST_LINE]):
            found = [(self._rank(*each), parts) for each in self._stretches(sentence) if (parts := self.parts(each[1]))]
            if said := [each for each in found if each[0].says_something]:
                return max(said, key=lambda each: each[0])[1]
            echoes += [parts for rank, parts in found if rank.follows_a_link]
        return echoes[-1] if echoes else []
