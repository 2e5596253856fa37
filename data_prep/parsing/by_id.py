"""A user's table that says something of each question: a row for each id, or a mapping from ids."""

import os
from collections.abc import Mapping
from typing import Any

from data_prep.common.locations import PathLike
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.parsing import entries, inputs
from data_prep.parsing.fields import Fields

Source = PathLike | Mapping[str, Any]

_ID = ("id", "question_id", "query_id", "qid")


def read(source: Source, column: str) -> list[tuple[str, Fields]]:
    """Each row's id, and its other columns. A mapping's values are those of the `column`."""
    if isinstance(source, Mapping):
        return [(str(key).strip(), Fields({column: value}, f"id {key}")) for key, value in source.items()]
    path, tally = os.fspath(source), Tally()
    wanted = f"an id column and a {column} column"
    rows = entries.of(inputs.unpacked(path), path, lambda names: bool(names.key(*_ID)), wanted, tally).objects
    tally.warn(path)
    if len(rows) == 1 and not rows[0].key(*_ID):
        return [(key.strip(), Fields({column: value}, f"{path}, id {key}")) for key, value in rows[0].value.items()]
    if not rows:
        raise InputError(f"{path} has no rows. It needs {wanted}.")
    found = []
    for row in rows:
        key = row.key(*_ID) or "id"
        # pandas writes its row numbers in a column with no name.
        others = {name: value for name, value in row.value.items() if name != key and name.strip()}
        found.append((row.text(key).strip(), Fields(others, row.place)))
    return found
