"""Reading QA data from a file or by name, and preparing it as records."""

import dataclasses
import os
from collections.abc import Sequence

from data_prep.common import locations
from data_prep.common.locations import PathLike
from data_prep.datasets import catalog, download, records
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
    if not isinstance(source, str | os.PathLike):
        return loader.read_files([source], answers, columns)
    name = os.fspath(source)
    is_file = locations.is_file(name)
    if records.exists(name, data_dir):
        if is_file:
            raise InputError(f"{name} is both a file and a prepared set. Write ./{name} for the file, or rename it.")
        if columns:
            raise InputError(f"--columns is for a file, and {name} is a prepared set.")
        qa_set = records.read(name, data_dir)
        return dataclasses.replace(qa_set, answer_mode=answers) if answers else qa_set
    if not is_file:
        raise InputError(
            f"{name} is neither a file nor a prepared set in {records.describe(data_dir)}. "
            f"Check the path and --data-dir, or make the set: {catalog.remedy(name if name.isidentifier() else 'NAME')}"
        )
    return loader.read_files([name], answers, columns)


def prepare(
    paths: Source | Sequence[Source],
    name: str,
    *,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    accept_ldc: bool = False,
    columns: str | Columns | None = None,
    replace: bool = False,
) -> WrittenSet:
    """Writes QA files, or rows in memory, as one set of TFRecords called `name`, and returns its counts.

    With an empty list of paths, it downloads the known set of that name. One that holds OntoNotes text needs
    `accept_ldc`, which says that you have the LDC's licence. `columns` is as for `read`. It takes `replace` to put
    other questions under the name of an earlier set.
    """
    records.check_name(name, data_dir)
    paths = in_memory.several(paths)
    if not paths:
        if answers or columns:
            raise InputError("A known set has its own answer mode. Leave out --answers and --columns, or name a file.")
        return download.prepare_known(name, data_dir, accept_ldc, replace)
    return records.write(loader.read_files(paths, answers, columns), name, data_dir, replace)
