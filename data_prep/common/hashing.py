"""SHA-256 checksums of values and of files."""

import functools
import hashlib
import json
from typing import Any

from data_prep.common.locations import PathLike, absolute, explained


def digest(value: Any) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@functools.lru_cache(maxsize=64)
def passage_digest(passage: str) -> str:
    """A novel is hashed once, and not for each of its questions."""
    return digest(passage)


def file_checksum(path: PathLike) -> str:
    with explained("read", path), absolute(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
