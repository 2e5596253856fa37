"""From what each pronoun points at to the entities that it may mean. No model runs here.

A pronoun may point at an earlier one, and then means what that one means. So a name is carried along a chain of
pronouns, further than the stretch that the model reads.
"""

import collections
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence

from corefqa_jax.core.batching.pieces import Range
from corefqa_jax.core.readers.decoding import Span
from data_prep.coref import mentions
from data_prep.coref.mentions import Kind

_MOST_KEPT = 8
# These were checked on LitBank's development documents.
_LEAST_SCORE, _MOST_NONE = 0.05, 0.5
_LEAST_SHARE_OF_A_MEMBER, _LEAST_SHARE_OF_A_GROUP = 0.15, 0.4
_LONE_NAME = 0.3
_AGAINST_ITS_GENDER = 0.02
_PREFERENCE = {Kind.NAME: 1.0, Kind.DESCRIPTION: 0.7, Kind.PRONOUN: 0.1}

Entity = str | Range
"""A name, wherever it stands, or the place of any other mention."""


@dataclasses.dataclass(frozen=True)
class Pointed:
    """The spans that a pronoun may refer to, each scored by its probability, and the probability that there is none."""

    spans: Sequence[Span]
    none: float


def entity_of(span: Span) -> Entity:
    return span.text if mentions.kind_of_text(span.text) == Kind.NAME else (span.start, span.end)


def _bare(span: Span) -> Span:
    text = mentions.without_possessive(span.text)
    return Span(text, span.start, span.start + len(text), span.score)


def _meanings(pointed: Pointed, earlier: Mapping[Range, list[Span]]) -> list[Span]:
    """A span for each entity, at its likeliest place and with the probability of all its places."""
    places: dict[Entity, list[Span]] = collections.defaultdict(list)
    for span in pointed.spans:
        if mentions.is_third_person(span.text):
            meant = [
                dataclasses.replace(s, score=s.score * span.score) for s in earlier.get((span.start, span.end), ())
            ]
        else:
            meant = [_bare(span)] if any(map(str.isalnum, span.text)) else []
        for each in meant:
            places[entity_of(each)].append(each)
    return [
        dataclasses.replace(max(own, key=lambda span: span.score), score=sum(span.score for span in own))
        for own in places.values()
    ]


def conjuncts(span: Span) -> tuple[Span, ...]:
    """The names in "Ada, Bo and Cy". Anything else is one span, such as "Mr. and Mrs. Lee" or "salt and pepper"."""
    texts = re.split(r",? and |, ", span.text)
    if " and " not in span.text or not all(map(_names_one, texts)):
        return (span,)
    found, at = [], 0
    for text in texts:
        at = span.text.index(text, at) + len(text)
        found.append(Span(text, span.start + at - len(text), span.start + at, span.score))
    return tuple(found)


def _names_one(text: str) -> bool:
    return mentions.kind_of_text(text) == Kind.NAME and not re.search(r"(?i)^the | and |^(mrs?|ms|jr|sr)\.?$", text)


def _may_be_one(a: str, b: str) -> bool:
    """As "Ada" and "Ada Lee" may, and "Mr. Lee" and "Mrs. Lee" may not."""
    return set(a.split()) <= set(b.split()) or set(b.split()) <= set(a.split())


def _members(meanings: Sequence[Span]) -> list[Span]:
    """The names among which the head is torn. It has learnt no split antecedents, and shows one in this way."""
    found: list[Span] = []
    for span in meanings:
        is_new = not any(_may_be_one(span.text, other.text) for other in found)
        if _names_one(span.text) and is_new and span.score >= _LEAST_SHARE_OF_A_MEMBER * meanings[0].score:
            found.append(span)
    return sorted(found, key=lambda span: span.start) if len(found) > 1 and meanings[0] in found else []


def _of_plural(meanings: Sequence[Span], none: float) -> Sequence[Span]:
    """Number counts for more than being a name, so "the neighbours" goes before "Ada"."""
    members = _members(meanings)
    if members and sum(span.score for span in members) >= _LEAST_SHARE_OF_A_GROUP * (1 - none):
        return members
    likely = [span for span in meanings if span.score >= _LEAST_SCORE and none < _MOST_NONE]
    best = max(likely, key=lambda s: s.score * (_LONE_NAME if _names_one(s.text) else 1), default=None)
    return conjuncts(best) if best else ()


def _agreeing(meanings: Sequence[Span], gender: str) -> list[Span]:
    """With nearly all the probability of a "Mr. Lee" for "she" given to the others."""
    suited = [
        s.score * (1 if mentions.stated_gender(s.text) in (None, gender) else _AGAINST_ITS_GENDER) for s in meanings
    ]
    scale = sum(span.score for span in meanings) / (sum(suited) or 1)
    return [dataclasses.replace(span, score=scale * score) for span, score in zip(meanings, suited, strict=True)]


def antecedents(text: str, pronouns: Mapping[Range, Pointed]) -> Iterator[Sequence[Span]]:
    """Each pronoun's antecedents, in the order of the text."""
    meanings: dict[Range, list[Span]] = {}
    for place, pointed in pronouns.items():
        gender, own = mentions.gender_of(text[slice(*place)]), _meanings(pointed, meanings)
        own = own if gender == mentions.PLURAL else _agreeing(own, gender)
        own = meanings[place] = sorted(own, key=lambda s: -s.score * _PREFERENCE[mentions.kind_of_text(s.text)])[
            :_MOST_KEPT
        ]
        if gender == mentions.PLURAL:
            yield _of_plural(own, pointed.none)
        else:
            yield [span for span in own if span.score >= _LEAST_SCORE and pointed.none < _MOST_NONE][:1]
