"""A user's table that says something of each question: a row for each id, or a mapping from ids."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from data_prep.common.locations import PathLike
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.parsing import entries, inputs
from data_prep.parsing.fields import Fields

Source = PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]

_ID = ("id", "question_id", "query_id", "qid")
_ROW_NUMBERS = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")
"""As pandas names the column."""


def _rows(source: Source, column: str) -> list[Fields]:
    if isinstance(source, Mapping):
        return [Fields({"id": key, column: value}, f"id {key}") for key, value in source.items()]
    if not isinstance(source, str | os.PathLike):
        return [Fields(row, f"row {number}") for number, row in enumerate(source, 1)]
    path, tally = os.fspath(source), Tally()
    wanted = f"an id column and a {column} column"
    rows = entries.of(inputs.unpacked(path), path, lambda names: bool(names.key(*_ID)), wanted, tally).objects
    tally.warn(path)
    if not rows:
        raise InputError(f"{path} has no rows. It needs {wanted}.")
    return _rows(rows[0].value, column) if len(rows) == 1 and not rows[0].key(*_ID) else rows


def read(source: Source, column: str) -> list[tuple[str, Fields]]:
    """Each row's id, and its other columns. A mapping's values are those of the `column`."""
    found = []
    for row in _rows(source, column):
        key = row.key(*_ID) or "id"
        others = {name: row.nested(name) for name in row.value if name != key and not _ROW_NUMBERS.fullmatch(name)}
        found.append((row.text(key).strip(), Fields(others, row.place)))
    return found
