"""Clusters from a reader, which is asked about each third-person pronoun."""

import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.core.resolver.clusters import Cluster, Clustering
from corefqa_jax.inference.results import Candidate
from data_prep.common import sentences
from data_prep.coref import mentions
from data_prep.example import Example, marked_sentence

Ask = Callable[[Sequence[Example]], list[list[Candidate]]]
Entity = str | Range
"""A name, wherever it stands, or the characters of any other mention."""

_BEFORE, _AFTER = 1000, 200
"""The characters around a pronoun that a question about it is asked of."""

_log = logging.getLogger(__name__)


def entity_of(span: Span) -> Entity:
    return span.text if mentions.kind_of_text(span.text) == mentions.Kind.NAME else (span.start, span.end)


def _asked(ask: Ask, text: str, pronouns: Sequence[Range]) -> list[list[Span]]:
    """The answer to each pronoun's marked sentence, from the text around it."""
    examples, offsets = [], []
    for start, end in pronouns:
        first = sentences.around(text, max(start - _BEFORE, 0), start, _AFTER)[0]
        stretch = text[first : sentences.around(text, start, end, _AFTER)[1]]
        question = marked_sentence(stretch, start - first, end - first)
        examples.append(Example(str(start), question, stretch))
        offsets.append(first)
    return [
        [dataclasses.replace(span, start=span.start + first, end=span.end + first) for span in best.answers]
        for (best,), first in zip(ask(examples), offsets, strict=True)
    ]


def clustering(text: str, found: Mapping[Range, Sequence[Span]]) -> Clustering:
    scores: dict[frozenset[Entity], dict[Range, float]] = collections.defaultdict(dict)
    first: dict[frozenset[Entity], Sequence[Span]] = {}
    for place, spans in found.items():
        for span in spans:
            first.setdefault(own := frozenset([entity_of(span)]), [span])
            scores[own][span.start, span.end] = 1.0
        if spans:
            first.setdefault(own := frozenset(map(entity_of, spans)), spans)
            scores[own][place] = spans[0].score if len(own) == 1 else 1.0
            # A group is an entity apart from its members, and has a mention of its own only if they stand together.
            if all(re.fullmatch(",? and |, ", text[one.end : other.start]) for one, other in itertools.pairwise(spans)):
                scores[own][spans[0].start, spans[-1].end] = 1.0
    numbers, clusters = {own: number for number, own in enumerate(first)}, []
    for own, spans in first.items():
        places, sure = zip(*sorted(scores[own].items()), strict=True)
        if len(own) == 1:
            clusters.append(Cluster(places, sure, (spans[0].start, spans[0].end)))
        else:
            members = tuple(sorted(numbers[frozenset([entity])] for entity in own))
            clusters.append(Cluster(places, sure, None, members, min(span.score for span in spans)))
    return clusters


def clusterings(name: str, ask: Ask, texts: Iterable[str], on_progress: Callable[[int], None]) -> Iterator[Clustering]:
    _log.warning(
        "%s is no resolver, so it is asked each pronoun's marked sentence. That is slower, "
        "and only a model trained on what `convert` writes understands it.",
        name,
    )
    for text in texts:
        pronouns = mentions.third_person_places(text)
        answers = zip(pronouns, _asked(ask, text, pronouns), strict=True)
        on_progress(len(text))
        yield clustering(text, {at: [s for s in spans if not s.start <= at[0] < s.end] for at, spans in answers})
