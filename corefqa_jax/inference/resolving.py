"""What each third-person pronoun of a plain text refers to."""

import collections
import dataclasses
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from corefqa_jax.core import readers
from corefqa_jax.core.batching.pieces import Range
from corefqa_jax.core.readers import antecedents
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.inference import entities
from corefqa_jax.inference.entities import Entity, Pointed
from corefqa_jax.inference.results import Link, Mention, Resolved
from data_prep.common import sentences
from data_prep.common.tally import Tally
from data_prep.common.unwrapping import Unwrapped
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
    return model.decoded(windows, "Resolving", lambda own, logits: Pointed(*antecedents.likeliest(own[0], logits[0])))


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
    _log.warning(
        "%s has no head that points at antecedents, so it is asked each pronoun's marked sentence. That is slower, "
        "and only a model trained on what `convert` writes understands it.",
        model.origin.name,
    )
    answers = _asked(model, text, pronouns)
    return [
        [s for s in spans if not s.start <= start < s.end] for (start, _), spans in zip(pronouns, answers, strict=True)
    ]


def resolve(model: "Model", original: str) -> Resolved:
    unwrapped = Unwrapped(original)
    text = unwrapped.text

    def as_written(start: int, end: int) -> tuple[str, int, int]:
        start, end = unwrapped.original(start, end)
        return original[start:end], start, end

    if not (pronouns := mentions.third_person_places(text)):
        return Resolved((), original)
    found = (_by_pointing if readers.get(model.spec.reader).POINTS else _by_asking)(model, text, pronouns)
    links = []
    clusters: dict[frozenset[Entity], set[Range]] = collections.defaultdict(set)
    for place, spans in zip(pronouns, found, strict=True):
        link = Link(Mention(*as_written(*place)), tuple(Span(*as_written(s.start, s.end), s.score) for s in spans))
        links.append(link)
        if spans:
            # A group is an entity apart from its members, and has a mention of its own only if they stand together.
            together = len(entities.conjuncts(Span(text[spans[0].start : spans[-1].end], 0, 0, 0))) == len(spans)
            own = clusters[frozenset(map(entities.entity_of, spans))]
            own.add((link.anaphor.start, link.anaphor.end))
            own.update([(link.antecedents[0].start, link.antecedents[-1].end)] * (together or len(spans) == 1))
    return Resolved(links, original, sorted(sorted(own) for own in clusters.values() if len(own) > 1))
