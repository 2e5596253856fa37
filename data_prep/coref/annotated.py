"""A text with its clusters in characters, and a corpus of them: what a resolver trains on and is scored against."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict, overload

from data_prep.common import hashing
from data_prep.common.occurrences import Range

Clusters = Sequence[Sequence[Range]]

_STRAY_SINGLETONS = 0.02
"""A corpus that leaves singletons unmarked still has a few by mistake, as OntoGUM does. This share of its clusters."""


@dataclasses.dataclass(frozen=True, slots=True)
class Annotated:
    """A document.

    Attributes:
        text: Natural text, as a user would give it.
        clusters: Each entity's mentions, in order. Singletons are among them if the corpus marks those.
        groups: Pairs of a cluster's number and the numbers of the clusters that are its split antecedents.
        sentences: Empty if they are not known.
        speakers: One for each sentence, "" where there is none. Empty if the document names nobody.
        words: The corpus's own tokens. Empty if it has none.
        judged: Empty if the whole text is annotated. Otherwise all that is known, as in GAP: a pronoun, a candidate,
            and whether they corefer.
    """

    id: str
    text: str
    clusters: tuple[tuple[Range, ...], ...] = ()
    groups: tuple[tuple[int, tuple[int, ...]], ...] = ()
    sentences: tuple[Range, ...] = ()
    speakers: tuple[str, ...] = ()
    words: tuple[Range, ...] = ()
    judged: tuple[tuple[Range, Range, bool], ...] = ()


class CorpusSummary(TypedDict):
    """A corpus's counts. Only one that has just been written has a `name` and a `path`."""

    documents: int
    sentences: int
    words: int
    mentions: int
    chains: int
    singletons: int
    groups: int
    judged_pairs: int
    notes: dict[str, int]
    name: NotRequired[str]
    path: NotRequired[str]


@dataclasses.dataclass(frozen=True, repr=False)
class Corpus(Sequence[Annotated]):
    """A sequence of documents. `name`, `provenance` and `notes` are as in `QASet`."""

    name: str
    documents: tuple[Annotated, ...]
    provenance: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    notes: Mapping[str, int] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.documents)

    def __iter__(self) -> Iterator[Annotated]:
        return iter(self.documents)

    @overload
    def __getitem__(self, index: int) -> Annotated: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Annotated]: ...
    def __getitem__(self, index: int | slice) -> Annotated | Sequence[Annotated]:
        return self.documents[index]

    def __repr__(self) -> str:
        return f"Corpus({self.name!r}, {len(self)} documents)"

    @functools.cached_property
    def checksum(self) -> str:
        """Identifies all that training and scoring see, whatever file or name it came under."""
        total = hashlib.sha256(b"corpus")
        for d in self:
            seen = [d.id, d.text, d.clusters, d.groups, d.sentences, d.speakers, d.words, d.judged]
            total.update(hashing.digest(seen).encode())
        return total.hexdigest()

    @property
    def passages(self) -> set[str]:
        return {document.text for document in self}

    @functools.cached_property
    def has_singletons(self) -> bool:
        """Whether it marks the mentions that nothing else refers to."""
        sizes = [len(cluster) for document in self if not document.judged for cluster in document.clusters]
        return sizes.count(1) > _STRAY_SINGLETONS * len(sizes)

    def summary(self) -> CorpusSummary:
        sizes = [len(cluster) for document in self for cluster in document.clusters]
        return {
            "documents": len(self),
            "sentences": sum(len(document.sentences) for document in self),
            "words": sum(len(document.words or document.text.split()) for document in self),
            "mentions": sum(sizes),
            "chains": len(sizes),
            "singletons": sizes.count(1),
            "groups": sum(len(document.groups) for document in self),
            "judged_pairs": sum(len(document.judged) for document in self),
            "notes": dict(self.notes),
        }
