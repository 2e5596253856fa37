"""From what a linker's pronouns point at to the entities that it may mean. No model runs here.

A pronoun may point at an earlier one, and then means what that one means. So a name is carried along a chain of
pronouns, further than the stretch that the model reads.
"""

import collections
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence

from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.inference.asking_pronouns import Entity, entity_of
from corefqa_jax.older.linker import Pointed
from data_prep.common import sentences
from data_prep.coref import mentions
from data_prep.coref.mentions import Kind

_MOST_KEPT = 8
# These were checked on LitBank's development documents.
_LEAST_SCORE, _MOST_NONE = 0.05, 0.5
_LEAST_SHARE_OF_A_MEMBER, _LEAST_SHARE_OF_A_GROUP = 0.15, 0.4
_LONE_NAME, _NONE_OF_A_SPLIT, _MOST_NONE_IF_CUED = 0.3, 0.8, 0.1
_AGAINST_ITS_GENDER = 0.02
_PREFERENCE = {Kind.NAME: 1.0, Kind.DESCRIPTION: 0.7, Kind.PRONOUN: 0.1}

_SENTENCE = 300
"""The most characters that are taken for one."""
_NAME = r"(?:(?:Mrs?|Ms|Dr)\. )?[A-ZÀ-Þ]\w+(?: [A-ZÀ-Þ]\w+)*"
_EMPTY_IT = re.compile(
    r"(?i)it(?:['’]s| is| was| had| has| will)?(?: been| not)? (?:(?:rain|snow|drizzl)\w*|"
    r"(?:hard|easy|clear|true|possible|impossible|necessary|important|difficult|likely|obvious|time) (?:to|that)\b)"
)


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


def _distinct_names(spans: Sequence[Span]) -> list[Span]:
    found: list[Span] = []
    for span in spans:
        if _names_one(span.text) and not any(_may_be_one(span.text, other.text) for other in found):
            found.append(span)
    return sorted(found, key=lambda span: span.start)


def _with_its_conjuncts(text: str, span: Span) -> tuple[Span, ...]:
    """ "Ada" and "Bo" for either name of "Ada and Bo", as for the whole."""
    near = re.compile(rf"{_NAME}(?:, {_NAME})*,? and {_NAME}").finditer(text, max(span.start - 80, 0), span.end + 80)
    whole = (
        Span(each[0], *each.span(), span.score)
        for each in near
        if each.start() <= span.start and span.end <= each.end()
    )
    return next((parts for each in whole if len(parts := conjuncts(each)) > 1), conjuncts(span))


def _named_just_before(text: str, place: Range, pointed: Pointed) -> list[Span]:
    """The names that the head considered in this sentence or the last, other than those of places and times."""
    own = sentences.around(text, *place, _SENTENCE)[0]
    first = sentences.around(text, max(own - 3, 0), max(own - 2, 0), _SENTENCE)[0]
    names = [
        span for span in map(_bare, pointed.spans) if first <= span.start < place[0] and re.fullmatch(_NAME, span.text)
    ]
    people = [
        span for span in names if not re.search(r"(?i)\b(at|in|on|the|a) $", text[max(span.start - 5, 0) : span.start])
    ]
    return _distinct_names(sorted(people, key=lambda span: span.start - span.end))


def _of_plural(text: str, place: Range, pointed: Pointed, meanings: Sequence[Span]) -> Sequence[Span]:
    """The head never learnt split antecedents, so it shows one by being torn, or by finding none."""
    if pointed.none >= _NONE_OF_A_SPLIT and len(members := _named_just_before(text, place, pointed)) > 1:
        return members
    total = 1 - pointed.none
    members = _distinct_names([s for s in meanings if s.score >= _LEAST_SHARE_OF_A_MEMBER * meanings[0].score])
    if len(members) > 1 and meanings[0] in members and sum(s.score for s in members) >= _LEAST_SHARE_OF_A_GROUP * total:
        return members
    options = [_with_its_conjuncts(text, span) for span in meanings if span.score >= _LEAST_SCORE]
    return max(
        options,
        key=lambda own: own[0].score * (_LONE_NAME if len(own) == 1 and _names_one(own[0].text) else 1),
        default=(),
    )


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
        own.sort(key=lambda span: -span.score * _PREFERENCE[mentions.kind_of_text(span.text)])
        own = meanings[place] = own[:_MOST_KEPT]
        if gender == mentions.PLURAL:
            if len(members := _of_plural(text, place, pointed, own)) > 1:
                meanings[place] = [dataclasses.replace(span, score=1 / len(members)) for span in members]
            yield members
        else:
            most_none = _MOST_NONE_IF_CUED if _EMPTY_IT.match(text, place[0]) else _MOST_NONE
            yield [span for span in own if span.score >= _LEAST_SCORE and pointed.none < most_none][:1]
