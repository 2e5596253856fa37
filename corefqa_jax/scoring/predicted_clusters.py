"""Any system's clusters, read from a corpus format and moved onto the gold documents' characters."""

import collections
import logging
import os
from collections.abc import Sequence

from corefqa_jax.scoring import conll_results, results_folder
from corefqa_jax.scoring.predictions import Source
from data_prep.common import locations
from data_prep.common.locations import PathLike
from data_prep.coref import spacing
from data_prep.coref.annotated import Annotated, Clusters, Corpus
from data_prep.datasets import corpora
from data_prep.errors import InputError

_SHOWN = 30
"""Characters of two texts, from where they differ."""

_log = logging.getLogger(__name__)


def _bare(document: Annotated) -> str:
    return "".join(document.text.split())


def _partners(gold: Corpus, predicted: Corpus) -> list[int | None]:
    """For each gold document, the number of the predicted one with its text. Ids only tell equal texts apart."""
    free = collections.defaultdict(list)
    for number, document in enumerate(predicted):
        free[_bare(document)].append(number)
    partners: list[int | None] = [None] * len(gold)
    for by_id in (True, False):
        for at, document in enumerate(gold):
            same_text = free[_bare(document)] if partners[at] is None else []
            if fitting := [number for number in same_text if not by_id or predicted[number].id == document.id]:
                partners[at] = fitting[0]
                same_text.remove(fitting[0])
    return partners


def _common_start(first: Annotated, second: Annotated) -> int:
    return len(os.path.commonprefix([_bare(first), _bare(second)]))  # noqa: RUF071 (these are not paths)


def _from_character(document: Annotated, count: int) -> str:
    """Its text after that many characters that are not spaces."""
    if count == len(bare := _bare(document)):
        return "no more"
    start, _ = spacing.mover(bare, document.text)((count, count + 1))
    return f"{document.text[start : start + _SHOWN]!r} at character {start:,}"


def _other_text(gold: Corpus, predicted: Corpus, wanted: Annotated, given: Annotated) -> InputError:
    same = _common_start(wanted, given)
    return InputError(
        f"{predicted.name}, document {given.id!r:.80}: its text is not that of {wanted.id!r:.80} in {gold.name}. It "
        f"has {_from_character(given, same)}, where that has {_from_character(wanted, same)}. Only the spacing may "
        "differ, so resolve the corpus's own text."
    )


def _check_unpaired(gold: Corpus, predicted: Corpus, partners: Sequence[int | None], allow_missing: bool) -> None:
    missing = [document for document, partner in zip(gold, partners, strict=True) if partner is None]
    spare = [predicted[number] for number in sorted(set(range(len(predicted))) - set(partners))]
    if missing and spare:
        spare_by_id = {document.id: document for document in spare}
        if namesake := next((document for document in missing if document.id in spare_by_id), None):
            raise _other_text(gold, predicted, namesake, spare_by_id[namesake.id])
        raise _other_text(gold, predicted, max(missing, key=lambda each: _common_start(each, spare[0])), spare[0])
    if missing:
        lack = f"{predicted.name} lacks {len(missing):,} of the {len(gold):,} documents of {gold.name}"
        lack += f" (such as {missing[0].id!r:.80})"
        if not allow_missing:
            raise InputError(f"{lack}. Resolve them too, or pass --allow-missing to score them as having no clusters.")
        _log.warning("%s. They are scored as having no clusters.", lack)
    if spare:
        _log.warning("%s: %d documents (such as %a) are not in %s.", predicted.name, len(spare), spare[0].id, gold.name)


def aligned(gold: Corpus, predicted: Corpus, allow_missing: bool = False) -> list[Clusters]:
    """Each gold document's predicted clusters, in characters of the gold text."""
    partners = _partners(gold, predicted)
    _check_unpaired(gold, predicted, partners, allow_missing)
    found: list[Clusters] = []
    for document, partner in zip(gold, partners, strict=True):
        if partner is None:
            found.append([])
            continue
        move = spacing.mover(predicted[partner].text, document.text)
        found.append([list(map(move, cluster)) for cluster in predicted[partner].clusters])
    return found


def read(source: Source | Corpus, data_dir: PathLike | None, ends: str | None) -> Corpus:
    """From a corpus in any format, or from a folder of results."""
    if isinstance(source, Corpus):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError("Give a corpus's predicted clusters as a file, a folder or a `Corpus`.")
    folder = locations.absolute(source)
    if folder.is_dir() and conll_results.is_of_a_corpus(results_folder.read_scores(folder) or {}):
        return corpora.read_files([folder / conll_results.DOCUMENTS], predicted=True)
    return corpora.read(source, data_dir, ends=ends, predicted=True)
