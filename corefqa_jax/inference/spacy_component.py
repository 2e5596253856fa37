"""`nlp.add_pipe("corefqa")`. spaCy imports this whenever it makes a pipeline, so it imports nothing heavy itself."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from spacy.language import Language
from spacy.tokens import Doc

if TYPE_CHECKING:
    from corefqa_jax.inference.model import Model
    from corefqa_jax.inference.results import Resolved


class Component:
    """Sets `doc.spans["coref_clusters_1"]` and so on, as spaCy's own resolver did."""

    def __init__(self, model: str, prefix: str) -> None:
        self._name, self._prefix = model, prefix

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        """A copy in another process loads the model for itself."""
        return Component, (self._name, self._prefix)

    @functools.cached_property
    def _model(self) -> "Model":
        from corefqa_jax.inference import loading
        from corefqa_jax.storage import models

        return loading.load(models.for_resolving(self._name))

    def _annotated(self, doc: Doc, resolved: "Resolved") -> Doc:
        for key in [key for key in doc.spans if re.fullmatch(rf"{re.escape(self._prefix)}_\d+", key)]:
            del doc.spans[key]
        # Mentions grow to whole tokens, and so two may become one.
        spans = (
            list(dict.fromkeys(doc.char_span(*mention, alignment_mode="expand") for mention in cluster))
            for cluster in resolved.clusters
        )
        for number, own in enumerate((own for own in spans if len(own) > 1), 1):
            doc.spans[f"{self._prefix}_{number}"] = own
        return doc

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        from corefqa_jax.inference import resolving

        waiting = iter(docs)
        while batch := list(itertools.islice(waiting, batch_size)):
            texts = (resolving.checked(doc.text, "A document") for doc in batch)
            yield from map(self._annotated, batch, resolving.streamed(lambda: self._model, texts))

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))


@Language.factory("corefqa", default_config={"model": "ready", "prefix": "coref_clusters"}, assigns=["doc.spans"])
def make(nlp: Language, name: str, model: str, prefix: str) -> Component:
    return Component(model, prefix)
