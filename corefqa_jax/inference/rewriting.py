"""A text with names in the place of its pronouns. Where that might be wrong, or read badly, the pronoun stays."""

import bisect
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from corefqa_jax.core.batching.passage import Range
from corefqa_jax.inference import english
from data_prep.common.cleaning import Cleaned
from data_prep.coref import mentions

LEAST_SURE = 0.9
"""The least score of a link that is rewritten. It is high, since a wrong name is worse than a pronoun."""
_MOST_WORDS, _MOST_WORDS_OF_A_GROUP = 6, 12

_POSSESSIVES = ("his", "hers", "its", "their", "theirs")
_CONTRACTED = re.compile(r"(?i)['’](s|d|re|ve|ll)\b")
_ANY_PRONOUN = "s?he|him|his|hers?|they|them|theirs?"
_ALTERNATIVE_AFTER = re.compile(rf"(?i)(?:/| or )(?:{_ANY_PRONOUN})\b")
_ALTERNATIVE_BEFORE = re.compile(rf"(?i)(?:/|\(s\)|\b(?:{_ANY_PRONOUN}) or )$")
_FIRST_NAME_BEFORE = re.compile(r"\b[A-Z][a-z]+ $")
_SPEAKERS = re.compile(r"(?i)\b(?:my|our|your|me|you)\b")
_IN_NO_SHORT_NAME = re.compile(r"[,;:()\[\]—]|\b(?:who|whom|whose|which)\b")


class Referent(NamedTuple):
    """What a pronoun stands for: one name, or those of a group's members."""

    names: tuple[Range, ...]
    score: float


class _Name(NamedTuple):
    """`text` is as it stands in the middle of a sentence."""

    text: str
    shape: english.Shape


class _Rewriter:
    def __init__(self, cleaned: Cleaned, referents: Mapping[Range, Referent]) -> None:
        self._text, self._referents = cleaned.text, referents
        self._apostrophe = "’" if self._text.count("’") > self._text.count("'") else "'"
        self._names: dict[tuple[Range, bool], _Name | None] = {}

    @functools.cached_property
    def _inner_words(self) -> frozenset[str]:
        """Those that open no sentence."""
        return frozenset(re.findall(r"(?<=[a-z,] )\w+", self._text))

    @functools.cached_property
    def _quotes(self) -> list[int]:
        return [found.start() for found in re.finditer('["“”]', self._text)]

    def _opens_small(self, words: Sequence[str], start: int, for_they: bool) -> bool:
        """Whether the first word has a capital only because it opens a sentence."""
        first, rest = words[0], " ".join(words[1:])
        is_inner = bool(re.fullmatch(r"[\w,] ", self._text[max(start - 2, 0) : start]))
        if rest and (first.lower() in english.DETERMINERS or first.lower() in english.NUMBERS):
            return not (is_inner and rest[0].isupper())  # As "The Hague" is.
        if is_inner or first in self._inner_words or rest != rest.lower() or not first.istitle():
            return False
        # A lone "Will" or "Apple" is a name, whatever else the word may be.
        is_known = first.lower() in self._inner_words
        return (for_they and english.is_a_common_plural(first)) or (is_known and (for_they or bool(rest)))

    def _worded(self, start: int, end: int, for_they: bool) -> _Name | None:
        text = self._text[start:end].strip()
        if not 0 < len(text.split()) <= _MOST_WORDS or _IN_NO_SHORT_NAME.search(text):
            return None
        # Some corpora have "Ada's" as the mention in "Ada's boat". "McDonald's said" keeps its ending.
        bare = mentions.without_possessive(text)
        if bare != text and english.owns_what_follows(self._text, start, end):
            text = text if english.suits_any_subject(english.verb_after(self._text, end)) else bare
        words = text.split()
        first = words[0].lower()
        if text in english.AUXILIARIES:  # Some corpora let a verb stand for its clause.
            return None
        if first in english.QUANTIFIERS or mentions.is_english_pronoun(text):
            return None  # "Every child has her book" is about no one child.
        if self._opens_small(words, start, for_they):
            words[0] = first
        if len(words) > 1 and words[0] in ("a", "an", "some"):
            words[0] = "the"
        elif len(words) > 1 and words[0] in english.NUMBERS - {"both"} and "of" not in words:
            words.insert(0, "the")
        if inner := mentions.third_person_places(text):  # "His wife" is "Cy's wife", or says no more than "she".
            owner = (start, start + inner[0][1])
            if len(inner) > 1 or inner[0][0] or not (own := self.replacement(owner, is_nested=True)):
                return None
            words[0] = own
        return _Name(text := " ".join(words), english.shape_of(text))

    def _name(self, name: Range, place: Range, is_nested: bool) -> _Name | None:
        text = self._text[name[0] : min(name[1], name[0] + 200)]
        if name[0] < place[1] and place[0] < name[1]:
            return None
        if is_nested and mentions.third_person_places(text):
            return None
        if _SPEAKERS.search(text) and bisect.bisect(self._quotes, name[0]) != bisect.bisect(self._quotes, place[0]):
            return None  # "My mother" is another's in another's mouth.
        key = name, mentions.gender_of(self._text[slice(*place)]) == mentions.PLURAL
        if key not in self._names:
            self._names[key] = self._worded(*name, key[1])
        return self._names[key]

    def _fits(self, place: Range, name: _Name, is_group: bool) -> bool:
        """Whether the words around the pronoun still suit the name."""
        text, (start, end) = self._text, place
        pronoun = text[start:end].lower()
        if _ALTERNATIVE_AFTER.match(text, end) or _ALTERNATIVE_BEFORE.search(text, max(start - 12, 0), start):
            return False
        if text[start:end] == "He" and _FIRST_NAME_BEFORE.search(text, max(start - 20, 0), start):
            return False  # A surname, as in "Li He".
        before, after = english.preceding(text, start), english.following(text, end)
        if before[0] in english.AUXILIARIES and before[1] == "," and after[0] in ("?", "not"):
            return False  # A tag, as in "isn't it?".
        if mentions.gender_of(pronoun) != mentions.PLURAL:
            return not is_group and not (name.shape.is_plural and name.text.islower())
        if pronoun == "them":
            return after[0] not in ("all", "both")
        if pronoun != "they" or name.shape.is_plural:
            return True
        contracted = _CONTRACTED.match(text, end)
        if contracted:
            return contracted[1].lower() in ("d", "ll")
        if before[0] in english.PLURAL_AUXILIARIES or after[0] in ("all", "both"):
            return False
        return before[0] in english.MODALS or english.suits_any_subject(english.verb_after(text, end))

    def replacement(self, place: Range, is_nested: bool = False) -> str | None:
        """As it stands in the middle of a sentence."""
        pronoun, referent = self._text[slice(*place)].lower(), self._referents.get(place)
        if not referent or referent.score < LEAST_SURE or pronoun.endswith(("self", "selves")):
            return None
        names = [name for each in referent.names if (name := self._name(each, place, is_nested))]
        if len(names) < len(referent.names):
            return None
        text, shape = names[-1]
        if len(names) > 1:
            text, shape = f"{', '.join(name.text for name in names[:-1])} and {text}", shape._replace(is_plural=True)
        if len(text.split()) > _MOST_WORDS_OF_A_GROUP or not self._fits(place, _Name(text, shape), len(names) > 1):
            return None
        # "His" needs no rule: "his boat" and "it is his" both take "Bo's".
        if pronoun not in _POSSESSIVES and not (pronoun == "her" and english.owns_what_follows(self._text, *place)):
            return text
        if shape.has_a_tail or (pronoun == "her" and english.may_be_an_object_too(self._text, *place)):
            return None
        if mentions.without_possessive(text) != text:
            return text
        return text + self._apostrophe + ("" if names[-1].shape.is_plural and text.endswith("s") else "s")

    def edits(self, place: Range) -> Iterator[tuple[Range, str]]:
        if not (new := self.replacement(place)):
            return
        if self._text[place[0]].isupper() and new.split()[0].islower():  # "eBay" stays as it is.
            new = new[0].upper() + new[1:]
        new = new.upper() if self._text[slice(*place)].isupper() else new
        if contracted := _CONTRACTED.match(self._text, place[1]):
            if self._text[slice(*place)].lower() not in ("he", "she", "it", "they"):  # "Her's" is a slip for "hers".
                return
            if verb := english.in_full(contracted[1].lower(), english.verb_after(self._text, contracted.end())):
                yield from [(place, new), (contracted.span(), f" {verb.upper() if contracted[1].isupper() else verb}")]
                return
            if contracted[1].lower() == "d" or new.endswith("s"):  # "Ada's gone" can be said, and "Ada'd come" not.
                return
        yield place, new


def rewritten(original: str, cleaned: Cleaned, referents: Mapping[Range, Referent]) -> str:
    """`referents` has the pronouns in order, as characters of the cleaned text. All else stays as it was written."""
    rewriter, pieces, at = _Rewriter(cleaned, referents), [], 0
    for pronoun in referents:
        for place, new in rewriter.edits(pronoun):
            start, end = cleaned.original(*place)
            pieces += [original[at:start], cleaned.in_the_case_at(pronoun[0], new)]
            at = end
    return "".join([*pieces, original[at:]])
