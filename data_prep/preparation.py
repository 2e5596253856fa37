"""Reading QA data from a file or by name, and preparing it as records."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from data_prep import files, records
from data_prep.errors import InputError
from data_prep.example import AnswerMode, QASet, check_answer_mode
from data_prep.qa import reading


def read(source: files.PathLike, *, data_dir: files.PathLike | None = None, answers: AnswerMode | None = None) -> QASet:
    """The examples of a QA file or of a prepared set.

    Args:
        source: A file's path, or a prepared set's name.
        data_dir: Where prepared sets are: by default `$COREFQA_DATA`, else `data`.
        answers: Whether several answers are "parts" or "alternatives"; by default, what the data shows.
    """
    check_answer_mode(answers)
    name = os.fspath(source)
    path = files.Path(name)
    is_file = path.exists() and not path.is_dir()
    if records.exists(name, data_dir):
        if is_file:
            raise InputError(f"{name} is both a file and a prepared set. Write ./{name} for the file, or rename it.")
        qa_set = records.read(name, data_dir)
        return dataclasses.replace(qa_set, answer_mode=answers) if answers else qa_set
    if not is_file:
        raise InputError(
            f"{name} is neither a file nor a prepared set in {records.describe(data_dir)}. "
            "Check the path or --data-dir, or make the set with `corefqa prepare FILE --name NAME`."
        )
    return reading.read_files([name], answers)


def prepare(
    paths: files.PathLike | Sequence[files.PathLike],
    name: str,
    *,
    data_dir: files.PathLike | None = None,
    answers: AnswerMode | None = None,
) -> dict[str, Any]:
    """Writes QA files as one set of TFRecords called `name`, and returns its counts."""
    records.check_name(name, data_dir)
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not paths:
        raise InputError(f"Name at least one QA file to prepare as {name}.")
    return records.write(reading.read_files(paths, answers), name, data_dir)
