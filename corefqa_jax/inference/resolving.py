"""From texts as people have them, through a model's clusters, to links, names and the rewritten text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from corefqa_jax.core.batching.pieces import Range
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.core.resolver.clustering_types import Cluster, Clustering
from corefqa_jax.inference import rewriting
from corefqa_jax.inference.results import Link, Mention, Numbered, Resolved
from corefqa_jax.inference.rewriting import Referent
from data_prep.common import limits, progress
from data_prep.common.cleaning import Cleaned
from data_prep.coref import mentions
from data_prep.errors import InputError
from data_prep.parsing.fields import checked_text

_LOT_CHARACTERS = 250_000
"""The model gets about so much at once: enough to fill its rows, and soon done."""
_LEAST_CHARACTERS = 50
"""What even an empty text counts for in a lot."""

OnProgress = Callable[[int], None]


class Clusterer(Protocol):
    def clusterings(self, texts: Sequence[str], on_progress: OnProgress | None = None) -> Iterator[Clustering]: ...


def _referent(cluster: Cluster, clustering: Clustering) -> Referent | None:
    """A group's members say more than "the couple" does, if they are sure and all have names."""
    names = sorted(name for member in cluster.members if (name := clustering[member].name))
    is_known = names and len(names) == len(cluster.members)
    if is_known and (not cluster.name or cluster.members_score >= rewriting.LEAST_SURE):
        return Referent(tuple(names), cluster.members_score)
    return Referent((cluster.name,), 1.0) if cluster.name else None


def _pronouns(cleaned: Cleaned) -> list[Range]:
    return [place for place in mentions.third_person_places(cleaned.text) if not cleaned.is_literal(place[0])]


def _resolved(original: str, cleaned: Cleaned, clustering: Clustering) -> Resolved:
    def as_written(place: Range) -> tuple[str, int, int]:
        start, end = cleaned.original(*place)
        return original[start:end], start, end

    meant = {}
    for cluster in clustering:
        if referent := _referent(cluster, clustering):
            for mention, score in zip(cluster.mentions, cluster.scores, strict=True):
                meant[mention] = Referent(referent.names, float(referent.score * score))
    links, referents = [], {}
    for place in _pronouns(cleaned):
        spans: tuple[Span, ...] = ()
        if referent := meant.get(place):
            referents[place] = referent
            spans = tuple(Span(*as_written(name), referent.score) for name in referent.names)
        links.append(Link(Mention(*as_written(place)), spans))
    clusters = sorted((cluster for cluster in clustering if len(cluster.mentions) > 1), key=lambda own: own.mentions)
    return Resolved(
        links,
        original,
        ([cleaned.original(*mention) for mention in cluster.mentions] for cluster in clusters),
        (Mention(*as_written(cluster.name)) if cluster.name else None for cluster in clusters),
        rewriting.rewritten(original, cleaned, referents),
    )


def _lots(texts: Iterable[str]) -> Iterator[list[str]]:
    lot, size = [], 0
    for text in texts:
        lot.append(text)
        if (size := size + max(len(text), _LEAST_CHARACTERS)) >= _LOT_CHARACTERS:
            yield lot
            lot, size = [], 0
    if lot:
        yield lot


def _of_lot(
    model: Callable[[], Clusterer], lot: Sequence[str], on_progress: OnProgress, links_only: bool
) -> Iterator[Resolved]:
    cleaned = list(map(Cleaned, lot))
    are_read = [bool(_pronouns(each) if links_only else each.text) for each in cleaned]
    texts = [each.text for each, is_read in zip(cleaned, are_read, strict=True) if is_read]
    on_progress(sum(map(len, lot)) - sum(map(len, texts)))
    clusterings = model().clusterings(texts, on_progress) if texts else iter(())
    for original, each, is_read in zip(lot, cleaned, are_read, strict=True):
        yield _resolved(original, each, next(clusterings) if is_read else [])


def streamed(
    model: Callable[[], Clusterer],
    texts: Iterable[str],
    on_progress: OnProgress = lambda _: None,
    links_only: bool = False,
) -> Iterator[Resolved]:
    """Each text's result, in order. `on_progress` gets the number of characters done since its last call.

    The model is got only if it is needed. For `links_only`, it does not read a text that has no pronouns.
    """
    for lot in _lots(texts):
        yield from _of_lot(model, lot, on_progress, links_only)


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
