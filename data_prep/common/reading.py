"""Reading a file as bytes, text or JSON, with errors that name the place."""

import io
import json
from collections.abc import Iterator
from typing import Any

from data_prep.common.locations import PathLike, absolute, explained
from data_prep.errors import InputError


def read_bytes(path: PathLike) -> bytes:
    with explained("read", path):
        return absolute(path).read_bytes()


def decode(data: bytes, path: PathLike, first_line: int = 1) -> str:
    """UTF-8 text, without its byte-order mark and with every line ending as a newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + first_line
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error


def read_text(path: PathLike) -> str:
    return decode(read_bytes(path), path)


def bad_json(error: json.JSONDecodeError, path: PathLike, first_line: int) -> InputError:
    place = f"{path}, line {first_line + error.lineno - 1}, column {error.colno}"
    return InputError(f"{place}: not valid JSON ({error.msg}). Mend it or export it again.")


def _parse_json(text: str, path: PathLike, first_line: int = 1) -> Any:
    if not text.strip():
        raise InputError(f"{path} is empty.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise bad_json(error, path, first_line) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: the JSON is nested too deeply or holds too long a number.") from error


def read_json(path: PathLike) -> Any:
    return _parse_json(read_text(path), path)


def json_lines(path: PathLike) -> Iterator[Any]:
    """For files that this project wrote. It holds one line at a time."""
    with explained("read", path), absolute(path).open("rb") as stream:
        for number, line in enumerate(stream, 1):
            if line.strip():
                yield _parse_json(decode(line, path, number), path, number)


def read_json_lines(path: PathLike) -> list[Any]:
    return list(json_lines(path))


def read_versioned(path: PathLike, newest: int) -> dict[str, Any]:
    """A JSON object that this project wrote, refused if a later release wrote it."""
    value = read_json(path)
    if not isinstance(value, dict) or not isinstance(value.get("format_version"), int):
        raise InputError(f"{path} has no format_version, so corefqa did not write it.")
    if value["format_version"] > newest:
        raise InputError(
            f"{path} has format version {value['format_version']}, and this release reads up to {newest}. "
            "Upgrade corefqa."
        )
    return value
