"""Clusters from a reader, which is asked about each third-person pronoun."""

import collections
import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from corefqa_jax.core import readers
from corefqa_jax.core.batching.pieces import Range
from corefqa_jax.core.readers import antecedents
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.core.resolver.clustering_types import Cluster, Clustering
from corefqa_jax.inference import entities
from corefqa_jax.inference.entities import Entity, Pointed
from data_prep.common import sentences
from data_prep.common.tally import Tally
from data_prep.coref import mentions
from data_prep.example import ANAPHOR_CLOSE, ANAPHOR_OPEN, Example, QASet, marked_sentence

if TYPE_CHECKING:
    from corefqa_jax.inference.model import Model

_BEFORE, _AFTER = 1000, 200
"""The characters around a pronoun that a question about it is asked of."""

_log = logging.getLogger(__name__)


def _pointed(model: "Model", text: str, pronouns: Sequence[Range]) -> list[Pointed]:
    query, tally = f"{ANAPHOR_OPEN} {ANAPHOR_CLOSE}", Tally()
    examples = tuple(Example(str(place[0]), query, text, anaphor=place) for place in pronouns)
    windows = model.tokenizer.windows(QASet("pronouns", examples), tally)
    tally.warn("The text")
    return model.decoded(windows, "", lambda own, logits: Pointed(*antecedents.likeliest(own[0], logits[0])))


def _asked(model: "Model", text: str, pronouns: Sequence[Range]) -> list[list[Span]]:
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
        for (best,), first in zip(model.candidates_of(examples, 1), offsets, strict=True)
    ]


def _by_pointing(model: "Model", text: str, pronouns: Sequence[Range]) -> list[Sequence[Span]]:
    return list(entities.antecedents(text, dict(zip(pronouns, _pointed(model, text, pronouns), strict=True))))


def _by_asking(model: "Model", text: str, pronouns: Sequence[Range]) -> list[Sequence[Span]]:
    answers = _asked(model, text, pronouns)
    return [
        [s for s in spans if not s.start <= start < s.end] for (start, _), spans in zip(pronouns, answers, strict=True)
    ]


def _clustering(text: str, found: Mapping[Range, Sequence[Span]]) -> Clustering:
    scores: dict[frozenset[Entity], dict[Range, float]] = collections.defaultdict(dict)
    first: dict[frozenset[Entity], Sequence[Span]] = {}
    for place, spans in found.items():
        for span in spans:
            first.setdefault(own := frozenset([entities.entity_of(span)]), [span])
            scores[own][span.start, span.end] = 1.0
        if spans:
            first.setdefault(own := frozenset(map(entities.entity_of, spans)), spans)
            scores[own][place] = spans[0].score if len(own) == 1 else 1.0
            # A group is an entity apart from its members, and has a mention of its own only if they stand together.
            if len(entities.conjuncts(Span(text[spans[0].start : spans[-1].end], 0, 0, 0))) == len(spans):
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


def clusterings(
    model: "Model", texts: Iterable[str], on_progress: Callable[[int], None] | None
) -> Iterator[Clustering]:
    find = _by_pointing if readers.get(model.spec.reader).POINTS else _by_asking
    if find is _by_asking:
        _log.warning(
            "%s has no head that points at antecedents, so it is asked each pronoun's marked sentence. That is slower, "
            "and only a model trained on what `convert` writes understands it.",
            model.origin.name,
        )
    for text in texts:
        pronouns = mentions.third_person_places(text)
        found = find(model, text, pronouns) if pronouns else []
        if on_progress:
            on_progress(len(text))
        yield _clustering(text, dict(zip(pronouns, found, strict=True)))
