"""Reading QA data from a file or by name, and preparing it, or a corpus, as records."""

import dataclasses
import os
from collections.abc import Sequence

from data_prep.common import locations
from data_prep.common.locations import PathLike
from data_prep.coref import corpus
from data_prep.coref.annotated import Corpus, CorpusSummary
from data_prep.datasets import catalog, corpora, download, records
from data_prep.errors import InputError
from data_prep.example import AnswerMode, QASet, WrittenSet, check_answer_mode
from data_prep.qa import in_memory, loader
from data_prep.qa.columns import Columns
from data_prep.qa.in_memory import Source


def read(
    source: Source,
    *,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    columns: str | Columns | None = None,
) -> QASet:
    """The examples of a QA file, of a prepared set or of rows in memory, checked.

    Args:
        source: A file's path, a prepared set's name, or a sequence of `Example`s or of rows as dictionaries.
        data_dir: Where prepared sets are: by default `$COREFQA_DATA`, else `data`.
        answers: Whether several answers are "parts" or "alternatives"; by default, what the data shows.
        columns: For a table with names of its own, the column of each role, as in {"context": "review"}.
    """
    check_answer_mode(answers)
    if isinstance(source, QASet) and not columns:
        return dataclasses.replace(source, answer_mode=answers) if answers else source
    if isinstance(source, Corpus):
        raise records.not_questions(source.name)
    if not isinstance(source, str | os.PathLike):
        return loader.read_files([source], answers, columns)
    name = os.fspath(source)
    if records.is_meant(name, data_dir):
        if columns:
            raise InputError(f"--columns is for a file, and {name} is a prepared set.")
        qa_set = records.read(name, data_dir)
        return dataclasses.replace(qa_set, answer_mode=answers) if answers else qa_set
    if corpus.has_files(name):
        raise records.not_questions(name)
    if not locations.is_file(name):
        raise InputError(
            f"{name} is neither a file nor a prepared set in {records.describe(data_dir)}. "
            f"Check the path and --data-dir, or make the set: {catalog.remedy(name if name.isidentifier() else 'NAME')}"
        )
    try:
        return loader.read_files([name], answers, columns)
    except InputError:
        if corpora.is_corpus(name, data_dir):  # Asked only now, since it reads the file again.
            raise records.not_questions(name) from None
        raise


def _corpus_files(sources: Sequence[Source], as_corpus: bool) -> list[PathLike]:
    """All of the sources if they are corpora, and none if they hold questions."""
    paths = [source for source in sources if isinstance(source, str | os.PathLike)]
    if as_corpus and (not paths or len(paths) < len(sources)):
        raise InputError("--as-corpus is for files. Name a table of GAP, such as gap-development.tsv.")
    found = paths if as_corpus else list(filter(corpora.is_corpus_file, paths))
    if 0 < len(found) < len(sources):
        raise InputError(f"{found[0]} is a coreference corpus, and not all the others are. Prepare them as two sets.")
    return found


def prepare(
    paths: Source | Sequence[Source] | Corpus,
    name: str,
    *,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    accept_ldc: bool = False,
    columns: str | Columns | None = None,
    replace: bool = False,
    as_corpus: bool = False,
    ends: str | None = None,
) -> WrittenSet | CorpusSummary:
    """Writes QA files, rows in memory or coreference corpora as TFRecords called `name`, and returns the counts.

    With an empty list of paths, it downloads the known set of that name. One that holds OntoNotes text needs
    `accept_ldc`, which says that you have the LDC's licence. `columns` is as for `read`. It takes `replace` to put
    other questions under the name of an earlier set.

    GAP's tables are questions, unless `as_corpus` asks for a resolver's documents. `ends` is as for `convert`.
    """
    records.check_name(name, data_dir)
    if isinstance(paths, Corpus):
        return corpora.write(paths, name, data_dir, replace)
    paths = in_memory.several(paths)
    if (as_corpus or not columns) and (files := _corpus_files(paths, as_corpus)):
        if answers or columns:
            raise InputError(f"--answers and --columns are for questions, and {files[0]} is read as a corpus.")
        return corpora.write(corpora.read_files(files, ends), name, data_dir, replace)
    if not paths:
        if answers or columns:
            raise InputError("A known set has its own answer mode. Leave out --answers and --columns, or name a file.")
        return download.prepare_known(name, data_dir, accept_ldc, replace)
    return records.write(loader.read_files(paths, answers, columns), name, data_dir, replace)
