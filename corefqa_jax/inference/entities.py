"""From what each pronoun points at to the entities that it may mean. No model runs here.

A pronoun may point at an earlier one, and then means what that one means. So a name is carried along a chain of
pronouns, further than the stretch that the model reads.
"""

import collections
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence

from corefqa_jax.core.batching.pieces import Range
from corefqa_jax.core.readers.antecedents import WORTH
from corefqa_jax.core.readers.decoding import Span
from data_prep.coref import mentions
from data_prep.coref.mentions import Kind

_MOST_KEPT = 8
_LEAST_SCORE = 0.05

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
    """A span for each entity, at its likeliest place and with the probability of all, the best first."""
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
    summed = [
        dataclasses.replace(max(own, key=lambda span: span.score), score=sum(span.score for span in own))
        for own in places.values()
    ]
    return sorted(summed, key=lambda span: -span.score * WORTH[mentions.kind_of_text(span.text)])[:_MOST_KEPT]


def antecedents(pronouns: Mapping[Range, Pointed]) -> Iterator[Span | None]:
    """Each pronoun's antecedent, in the order of the text."""
    meanings: dict[Range, list[Span]] = {}
    for place, pointed in pronouns.items():
        meanings[place] = _meanings(pointed, meanings)
        likely = (span for span in meanings[place] if span.score >= _LEAST_SCORE)
        yield next(likely, None) if pointed.none < 0.5 else None


def conjuncts(span: Span) -> tuple[Span, ...]:
    """The names in "Ada, Bo and Cy". Anything else is one span, such as "Mr. and Mrs. Lee" or "salt and pepper"."""
    texts = re.split(r",? and |, ", span.text)
    are_names = all(
        mentions.kind_of_text(text) == Kind.NAME and not re.fullmatch(r"(?i)m(r|rs|s)\.?|the .*", text)
        for text in texts
    )
    if " and " not in span.text or not are_names:
        return (span,)
    found, at = [], 0
    for text in texts:
        at = span.text.index(text, at) + len(text)
        found.append(Span(text, span.start + at - len(text), span.start + at, span.score))
    return tuple(found)
