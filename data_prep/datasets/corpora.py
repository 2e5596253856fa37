"""Coreference corpora, read from files or by name, and stored as TFRecords with a document a record."""

import itertools
import os
from collections.abc import Iterable, Sequence
from typing import Any

from data_prep.common import locations
from data_prep.common.locations import Path, PathLike
from data_prep.coref import annotating, corpus
from data_prep.coref.annotated import Annotated, Corpus, CorpusSummary, Range
from data_prep.datasets import records
from data_prep.errors import InputError
from data_prep.example import QASet
from data_prep.qa import loader

_TABLES = {
    "mentions": ("cluster", "start", "end"),
    "groups": ("cluster", "antecedent"),
    "sentences": ("start", "end"),
    "words": ("start", "end"),
    "judged": ("pronoun_start", "pronoun_end", "candidate_start", "candidate_end", "corefers"),
}


def _features() -> Any:
    import numpy as np
    from tensorflow_datasets import features

    def numbers(*names: str) -> Any:
        return features.Sequence(dict.fromkeys(names, np.int32))

    return features.FeaturesDict(
        {
            "id": features.Text(),
            "text": features.Text(),
            "speakers": features.Sequence(features.Text()),
            **{table: numbers(*columns) for table, columns in _TABLES.items()},
        }
    )


def _encode(document: Annotated) -> bytes:
    rows: dict[str, Sequence[Sequence[int]]] = {
        "mentions": [(number, *mention) for number, cluster in enumerate(document.clusters) for mention in cluster],
        "groups": [(group, part) for group, parts in document.groups for part in parts],
        "sentences": document.sentences,
        "words": document.words,
        "judged": [(*pronoun, *candidate, int(corefers)) for pronoun, candidate, corefers in document.judged],
    }
    texts = {"id": [document.id], "text": [document.text], "speakers": document.speakers}
    numbers = {
        f"{table}/{column}": [row[at] for row in rows[table]]
        for table, columns in _TABLES.items()
        for at, column in enumerate(columns)
    }
    return records.serialize(texts, numbers, document.id, "Divide the document.")


def _decode(payload: bytes) -> Annotated:
    record = records.Record(payload)

    def rows(table: str) -> tuple[Any, ...]:
        return tuple(zip(*(record.numbers(f"{table}/{column}") for column in _TABLES[table]), strict=True))

    def by_cluster(table: str) -> Iterable[tuple[int, Iterable[Any]]]:
        return itertools.groupby(rows(table), lambda row: row[0])

    return Annotated(
        id=record.texts("id")[0],
        text=record.texts("text")[0],
        clusters=tuple(tuple(row[1:] for row in mentions) for _, mentions in by_cluster("mentions")),
        groups=tuple((group, tuple(row[1] for row in parts)) for group, parts in by_cluster("groups")),
        sentences=rows("sentences"),
        speakers=tuple(record.texts("speakers")),
        words=rows("words"),
        judged=tuple((row[:2], row[2:4], bool(row[4])) for row in rows("judged")),
    )


def _check(document: Annotated) -> None:
    """A document made in Python may hold what no record can give back, or what would mislead a model."""
    ranges: list[Range] = [*itertools.chain(*document.clusters), *document.sentences, *document.words]
    ranges += [each for pronoun, candidate, _ in document.judged for each in (pronoun, candidate)]
    for start, end in ranges:
        if not 0 <= start < end <= len(document.text):
            raise InputError(
                f"id {document.id:.80}: {[start, end]} is no range of its {len(document.text):,} characters."
            )
    if not all(document.clusters):
        raise InputError(f"id {document.id:.80}: one of its clusters is empty. Leave it out.")
    numbers = set(range(len(document.clusters)))
    is_repeated = len(dict(document.groups)) < len(document.groups)
    if is_repeated or not all(parts and {group, *parts} <= numbers for group, parts in document.groups):
        raise InputError(f"id {document.id:.80}: a group is a cluster's number, once, with its antecedents' numbers.")
    if document.speakers and len(document.speakers) != len(document.sentences):
        raise InputError(f"id {document.id:.80}: give one speaker for each sentence, or none.")


def write(corpus: Corpus, name: str, data_dir: PathLike | None, replace: bool = False) -> CorpusSummary:
    """Writes the corpus under `name`, and returns its summary."""
    for document in corpus:
        _check(document)
    path = records.store(corpus, name, data_dir, replace, _encode, _features(), {"holds": records.DOCUMENTS})
    return {"name": name, "path": path, **corpus.summary()}


def is_corpus_file(path: PathLike) -> bool:
    """Or folder. A pipe can be read only once, so it is taken to hold questions."""
    return locations.absolute(path).exists() and not locations.is_stream(path) and corpus.is_corpus(path)


def is_corpus(source: object, data_dir: PathLike | None = None) -> bool:
    """Whether it holds documents and not questions. GAP's tables count as questions."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Corpus)
    if records.exists(os.fspath(source), data_dir):
        return records.holds(os.fspath(source), data_dir) == records.DOCUMENTS
    return is_corpus_file(source)


def _from_gap(qa_set: QASet) -> Corpus:
    if not all(example.anaphor and example.candidates for example in qa_set):
        raise InputError(
            f"{qa_set.name} holds questions, and a coreference corpus is needed here: CoNLL-2012, CorefUD, JSON Lines "
            "with `clusters`, a table of GAP, or what `prepare` makes of those."
        )
    if not qa_set.labelled:
        raise InputError(f"{qa_set.name} does not say which name is right. Fill in A-coref and B-coref.")
    provenance = {"sources": qa_set.provenance.get("sources", [])}
    return Corpus(qa_set.name, tuple(map(annotating.from_gap, qa_set)), provenance, qa_set.notes)


def _as_questions(path: PathLike) -> QASet | None:
    """None if it is no QA file. What is wrong with it is then better told by the readers of corpora."""
    if not locations.is_file(path) or locations.is_stream(path) or corpus.is_corpus(path):
        return None
    try:
        return loader.read_files([path])
    except InputError:
        if Path(path).suffix == ".tsv":  # No corpus is a table, so this is a broken GAP.
            raise
        return None


def read_files(paths: Sequence[PathLike], ends: str | None = None, predicted: bool = False) -> Corpus:
    """One corpus from files and folders in any format, or from tables of GAP. The options are `corpus.read`'s."""
    name = ", ".join(map(str, paths))
    tables = [_from_gap(found) for found in map(_as_questions, paths) if found]
    if not tables:
        found = corpus.read(paths, ends=ends, predicted=predicted)
        documents = tuple(map(annotating.from_document, found.documents))
        return Corpus(name, documents, {"sources": found.sources}, found.notes)
    if len(tables) < len(paths):
        raise InputError(f"{tables[0].name} judges a few pairs, and the others mark whole texts. Prepare it by itself.")
    sources = [source for table in tables for source in table.provenance["sources"]]
    return Corpus(name, tuple(itertools.chain(*tables)), {"sources": sources})


def read(
    source: PathLike | Corpus,
    data_dir: PathLike | None = None,
    *,
    ends: str | None = None,
    predicted: bool = False,
) -> Corpus:
    """A prepared corpus by its name, or a file or folder as `read_files` reads it."""
    if isinstance(source, Corpus):
        return source
    name = os.fspath(source)
    if not records.is_meant(name, data_dir):
        if not locations.absolute(name).exists():
            raise InputError(
                f"{name} is no file, folder or prepared corpus in {records.describe(data_dir)}. Check the path and "
                f"--data-dir, or make it: corefqa prepare CORPUS --name {name if name.isidentifier() else 'NAME'}"
            )
        return read_files([name], ends, predicted)
    if records.holds(name, data_dir) != records.DOCUMENTS:
        raise InputError(
            f"{name} is a set of questions, and a coreference corpus is needed here. Make one with "
            "`corefqa prepare CORPUS --name NAME`, which for a table of GAP takes --as-corpus."
        )

    def build(documents: tuple[Annotated, ...], metadata: dict[str, Any]) -> Corpus:
        return Corpus(name, documents, {**metadata["provenance"]}, {**metadata["notes"]})

    return records.load(name, data_dir, _decode, build)
