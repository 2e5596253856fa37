"""A resolver's clusters for one corpus, and their scores."""

import itertools
from typing import TypedDict

from corefqa_jax.inference.model import Model
from corefqa_jax.inference.resolver import Resolver
from corefqa_jax.scoring import conll
from corefqa_jax.scoring.predictions import Leaks
from data_prep.common import passages, progress
from data_prep.common.locations import Path
from data_prep.coref.annotated import Clusters, Corpus
from data_prep.errors import InputError

_SAMPLED_DOCUMENTS, _SAMPLED_CHARACTERS = 4, 1500


class About(Leaks):
    """`mentions` names the training corpus whose idea of a mention was used."""

    mentions: str


class Summary(conll.Summary, About):
    pass


class Clustered(TypedDict):
    clusters: list[Clusters]
    about: About


def resolver_of(model: Model, corpus: Corpus) -> Resolver:
    if not isinstance(resolver := model.resolver() if model.resolver else model, Resolver):
        raise InputError(
            f"{corpus.name} is a coreference corpus, and {model.origin.name} is a reader. Evaluate a resolver on it, "
            "or make questions of it with `corefqa convert`."
        )
    return resolver


def _mention_f1(resolver: Resolver, corpus: Corpus) -> float:
    """On the openings of the first few documents."""
    documents, right, total = corpus[:_SAMPLED_DOCUMENTS], 0, 0
    openings = (document.text[:_SAMPLED_CHARACTERS] for document in documents)
    for document, clustering in zip(documents, resolver.clusterings(openings, unwrap=True), strict=True):
        found = set(itertools.chain(*conll.as_scored([c.mentions for c in clustering], corpus.has_singletons)))
        gold = {mention for mention in itertools.chain(*document.clusters) if mention[1] <= _SAMPLED_CHARACTERS}
        right, total = right + len(found & gold), total + len(found) + len(gold)
    return 2 * right / max(total, 1)


def clustered(model: Model, corpus: Corpus, mentions: str | None = None) -> Clustered:
    """Corpora disagree on what a mention is. Unless `mentions` says, the closest idea that it knows is used."""
    resolver = resolver_of(model, corpus)
    styles = [mentions] if mentions else resolver.spec.styles
    options = list(map(resolver.with_mentions, styles))
    chosen = max(options, key=lambda each: _mention_f1(each, corpus)) if len(options) > 1 else options[0]
    texts = [document.text for document in corpus]
    with progress.bar(Path(corpus.name).name, sum(map(len, texts)), "character", delay=3, unit_scale=True) as bar:
        found: list[Clusters] = [[c.mentions for c in own] for own in chosen.clusterings(texts, bar.update, True)]
    about: About = {
        "mentions": chosen.spec.decoding.mentions,
        "chose_the_checkpoint": corpus.checksum == resolver.origin.dev_checksum,
        "passages_trained_on": len(passages.among(corpus.passages, resolver.origin.training_passages)),
    }
    return {"clusters": found, "about": about}
