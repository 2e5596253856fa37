"""JSON that notices damage to itself and to the files beside it. JSON that has no checksum opens as it is."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from data_prep.common import hashing, reading
from data_prep.common.locations import Path
from data_prep.errors import InputError

OWN = "checksum"
"""The key of an object's checksum, which covers all its other keys."""
FILES = "file_checksums"
"""The key of the SHA-256 sums that each file beside it may have."""


def added(value: Mapping[str, Any]) -> dict[str, Any]:
    return {**value, OWN: hashing.digest(value)}


def of_files(folder: Path, names: Iterable[str]) -> dict[str, list[str]]:
    return {name: [hashing.file_checksum(folder / name)] for name in names}


def of_text(text: str) -> str:
    """That of the file which would hold the text."""
    return hashlib.sha256(text.encode()).hexdigest()


def verified(value: Any, path: Path, remedy: str) -> dict[str, Any]:
    """The object less its checksum."""
    if isinstance(value, dict):
        contents = {key: each for key, each in value.items() if key != OWN}
        if OWN not in value or value[OWN] == hashing.digest(contents):
            return contents
    raise InputError(f"{path} is damaged or was edited: its checksum is not that of its contents. {remedy}")


def read(path: Path, remedy: str, newest: int | None = None) -> dict[str, Any]:
    """With `newest`, it must have a format version that is no later."""
    return verified(reading.read_json(path) if newest is None else reading.read_versioned(path, newest), path, remedy)


def check_files(about: Mapping[str, Any], folder: Path, remedy: str, names: Iterable[str] | None = None) -> None:
    """Refuses the files that `about` lists, or those of them in `names`, unless they are as they were written."""
    listed = about.get(FILES, {})
    for name in listed if names is None else listed.keys() & set(names):
        if not (folder / name).exists():
            raise InputError(f"{folder / name} is missing. {remedy}")
        if hashing.file_checksum(folder / name) not in listed[name]:
            raise InputError(f"{folder / name} is damaged or was edited: it is not as it was written. {remedy}")
