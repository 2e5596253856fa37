"""From texts as people have them, through a model's clusters, to links, names and the rewritten text."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.core.resolver.clusters import Cluster, Clustering
from corefqa_jax.inference import rewriting
from corefqa_jax.inference.results import Link, Mention, Numbered, Resolved
from corefqa_jax.inference.rewriting import Referent
from data_prep.common import limits, progress
from data_prep.common.cleaning import Cleaned
from data_prep.coref import mentions
from data_prep.errors import InputError
from data_prep.parsing.fields import checked_text

OnProgress = Callable[[int], None]


class Clusterer(Protocol):
    def clusterings(self, texts: Iterable[str], on_progress: OnProgress) -> Iterator[Clustering]: ...


class _Document(NamedTuple):
    original: str
    cleaned: Cleaned
    pronouns: list[Range]

    @classmethod
    def of(cls, original: str) -> "_Document":
        cleaned = Cleaned(original)
        places = mentions.personal_places(cleaned.text)
        return cls(original, cleaned, [place for place in places if not cleaned.is_literal(place[0])])


def _members(cluster: Cluster, clustering: Clustering) -> tuple[Range, ...]:
    """The names of a group's members, which say more than "the couple" does, if they are sure and all have one."""
    names = sorted(name for member in cluster.members if (name := clustering[member].name))
    is_sure = not cluster.name or cluster.members_score >= rewriting.LEAST_SURE
    return tuple(names) if is_sure and len(names) == len(cluster.members) else ()


def referents(clustering: Clustering) -> dict[Range, Referent]:
    """For each pronoun that has an antecedent."""
    meant: dict[Range, Referent] = {}
    for cluster in clustering:
        scores = zip(cluster.mentions, cluster.scores, strict=True)
        if members := _members(cluster, clustering):
            meant |= {mention: Referent(members, cluster.members_score * score) for mention, score in scores}
        elif cluster.name and cluster.links is None:
            meant |= {mention: Referent((cluster.name,), score) for mention, score in scores}
        elif cluster.name and cluster.links:
            meant |= {mention: Referent((name,), score) for mention, (name, score) in cluster.links.items()}
    return meant


def _resolved(document: _Document, clustering: Clustering) -> Resolved:
    original, cleaned, pronouns = document

    def as_written(place: Range) -> tuple[str, int, int]:
        start, end = cleaned.original(*place)
        return original[start:end], start, end

    meant, links, third_persons = referents(clustering), [], {}
    for place in pronouns:
        is_third_person = mentions.is_third_person(cleaned.text[slice(*place)])
        if referent := meant.get(place):
            spans = tuple(Span(*as_written(name), referent.score) for name in referent.names)
            links.append(Link(Mention(*as_written(place)), spans))
            if is_third_person:
                third_persons[place] = referent
        elif is_third_person:  # Most texts never name their "I" or "you", so that is no failure to report.
            links.append(Link(Mention(*as_written(place)), ()))
    clusters = sorted((cluster for cluster in clustering if len(cluster.mentions) > 1), key=lambda own: own.mentions)
    return Resolved(
        links,
        original,
        ([cleaned.original(*mention) for mention in cluster.mentions] for cluster in clusters),
        (Mention(*as_written(cluster.name)) if cluster.name else None for cluster in clusters),
        rewriting.rewritten(original, cleaned, third_persons),
    )


def streamed(
    model: Callable[[], Clusterer],
    texts: Iterable[str],
    on_progress: OnProgress = lambda _: None,
    links_only: bool = False,
) -> Iterator[Resolved]:
    """Each text's result, in order. `on_progress` gets the number of characters done since its last call.

    The model is got only if it is needed. For `links_only`, it does not read a text that has no pronouns.
    """
    documents, ahead = itertools.tee(map(_Document.of, texts))

    def is_read(document: _Document) -> bool:
        return bool(document.pronouns if links_only else document.cleaned.text)

    def clusterings() -> Iterator[Clustering]:
        yield from model().clusterings((each.cleaned.text for each in ahead if is_read(each)), on_progress)

    found = clusterings()
    for document in documents:
        clustering = next(found) if is_read(document) else []
        on_progress(len(document.original) - len(document.cleaned.text) * is_read(document))
        yield _resolved(document, clustering)


def checked(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{name} must be a string, and is {text!r:.60}.")
    limits.check_text(text, name)
    return checked_text(text, name)


def resolve_many(model: Clusterer, texts: Iterable[str]) -> Numbered[Resolved]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"texts must be a list of strings, and is {texts!r:.60}. For one text, call resolve.")
    given = list(texts)
    given = [checked(text, f"Text {n}" if len(given) > 1 else "The text") for n, text in enumerate(given, 1)]
    with progress.bar("Resolving", sum(map(len, given)), "character", delay=3, unit_scale=True) as bar:
        return Numbered(streamed(lambda: model, given, bar.update))
