"""A resolver's results on one corpus: documents.jsonl and scores.json."""

from collections.abc import Mapping, Sequence
from typing import Any

from corefqa_jax.scoring import conll, results_folder
from data_prep.common import checksums, writing
from data_prep.common.locations import PathLike
from data_prep.coref.annotated import Clusters, Corpus

DOCUMENTS = "documents.jsonl"


def write(folder: PathLike, corpus: Corpus, predicted: Sequence[Clusters], about: Mapping[str, Any]) -> conll.Summary:
    """Scores the clusters, and stores them with their scores.

    `about` goes into scores.json. A report needs its `model`, `weights`, `unfinished` and `settings`.
    """
    summary = conll.summarize(corpus, predicted)
    lines = (
        {
            "id": document.id,
            "text": document.text,
            "gold": document.clusters,
            "clusters": conll.as_scored(clusters, singletons=True),
        }
        for document, clusters in zip(corpus, predicted, strict=True)
    )
    own = {"format_version": results_folder.FORMAT_VERSION, "gold_checksum": corpus.checksum, "metric": conll.NAME}
    with writing.whole_folder(folder, results_folder.KIND, last=results_folder.SCORES) as draft:
        writing.write_json_lines(draft / DOCUMENTS, lines)
        files = {checksums.FILES: checksums.of_files(draft, [DOCUMENTS])}
        writing.write_json(draft / results_folder.SCORES, checksums.added({**about, **own, **summary, **files}))
    return summary


def is_of_a_corpus(summary: Mapping[str, Any]) -> bool:
    return "conll_f1" in summary
