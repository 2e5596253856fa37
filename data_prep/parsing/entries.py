"""A user's file as a list of objects, whether it is JSON, JSON Lines, Parquet or a table."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from data_prep.common import limits
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.parsing import inputs, tables
from data_prep.parsing.fields import Fields


class NoHeader(InputError):
    """The file is text, and no line of it is the header that was looked for."""


@dataclasses.dataclass(frozen=True)
class Entries:
    """`top` holds whatever stands beside a `data` list."""

    container: str
    objects: list[Fields]
    top: Fields


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1")


def _parquet(data: bytes, path: str) -> list[Fields]:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        stored = sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))
        if stored > limits.FILE_BYTES:
            raise inputs.too_large(path, limits.FILE_BYTES)
        # Parquet stores a repeated value once, so a small file may unpack to any size. No row is larger than `stored`.
        at_once, size = max(min(limits.FILE_BYTES // 4 // (stored + 1), 65_536), 1), 0
        for batch in file.iter_batches(at_once):
            if (size := size + batch.get_total_buffer_size()) > limits.FILE_BYTES:
                raise inputs.too_large(path, limits.FILE_BYTES)
        rows = (row for batch in file.iter_batches(256) for row in batch.to_pylist())
        return [Fields(row, f"{path}, row {number}") for number, row in enumerate(rows, 1)]
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: the Parquet file is damaged or cut off ({error!s:.100}). Copy it again.") from error


def _by_column(top: Fields) -> list[dict[str, Any]] | None:
    """The rows of an object that holds a list or an object for each column, as pandas and `datasets` write."""
    if not all(isinstance(column, list | dict) for column in top.value.values()):
        return None
    columns = {name: dict(enumerate(each)) if isinstance(each, list) else each for name, each in top.value.items()}
    first = next(iter(columns.values()))
    if any(column.keys() != first.keys() for column in columns.values()):
        raise InputError(f"{top.place}: its columns ({top.names()}) differ in length.")
    return [{name: column[row] for name, column in columns.items()} for row in first]


def _as_rows(top: Fields, is_header: tables.IsHeader) -> list[dict[str, Any]] | None:
    """The rows of a table in one of the shapes that pandas writes, or None for any other object."""
    if "columns" in top and "data" in top:
        names, rows = list(map(str, top.items("columns"))), top.items("data")
        if len(set(names)) < len(names) or not all(isinstance(row, list) and len(row) == len(names) for row in rows):
            raise top.wrong("data", "a list of rows, with one value for each of the differently named columns")
        return [dict(zip(names, row, strict=True)) for row in rows]
    if is_header(top):
        return _by_column(top)
    first = next(iter(top.value.values()), None)
    if isinstance(first, dict) and is_header(Fields(first, top.place)):
        by_key = {key: top.object(key) for key in top.value}
        return [row.value if row.key("id") else row.value | {"id": key} for key, row in by_key.items()]
    return None


def _objects(value: Any, place: str, is_header: tables.IsHeader) -> Iterator[Fields]:
    if not isinstance(value, list):
        top = Fields(value, place)
        if isinstance(top.get("data"), list) and "columns" not in top:
            yield from top.objects("data")
            return
        if (value := _as_rows(top, is_header)) is None:
            yield top
            return
    yield from (Fields(each, f"{place}, [{index}]") for index, each in enumerate(value))


def of_json(text: str, path: str, is_header: tables.IsHeader = lambda _: False) -> Entries:
    values = list(inputs.json_values(text, path))
    places = [f"{path}, line {line}" for line, _ in values] if len(values) > 1 else [path]
    objects = [each for (_, value), at in zip(values, places, strict=True) for each in _objects(value, at, is_header)]
    top = values[0][1] if isinstance(values[0][1], dict) else {}
    return Entries("JSON Lines" if len(values) > 1 else "JSON", objects, Fields(top, places[0]))


def of(data: bytes, path: str, is_header: tables.IsHeader, columns: str, tally: Tally) -> Entries:
    """`is_header` knows a table's header by its names, and `columns` says in words which it needs."""
    if is_parquet(data):
        return Entries("Parquet", _parquet(data, path), Fields({}, path))
    text = inputs.text_of(data, path, tally)
    if inputs.is_json(text):
        return of_json(text, path, is_header)
    if not (header := tables.find_header(text, is_header)):
        first_line = text.lstrip()[:400].partition("\n")[0]
        raise NoHeader(
            f"{path} has no header that is understood in its first {tables.HEADER_WITHIN} lines, and is not JSON. "
            f"A header names {columns}, between commas, semicolons, tabs or bars. The file starts: {first_line!r}"
        )
    container = "TSV" if header.separator == "\t" else "CSV"
    return Entries(container, list(tables.rows(text, header, path, tally)), Fields({}, path))
