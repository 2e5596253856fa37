"""metrics.jsonl, which grows by what is new. Rewriting it each time would cost the square of a run's length."""

import json
import os
import pathlib
from collections.abc import Iterable
from typing import Any

from data_prep.common import locations, writing
from data_prep.common.locations import Path


class MetricsLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: list[bytes] = []
        self._written = 0
        """How many of the lines the file is known to start with."""
        self._outdated_bytes = 0
        """Those of an earlier form of the next line, which the file ends with."""

    @property
    def last(self) -> dict[str, Any]:
        return json.loads(self._lines[-1]) if self._lines else {}

    def extend(self, rows: Iterable[dict[str, Any]]) -> None:
        self._lines += [f"{json.dumps(row)}\n".encode() for row in rows]

    def add_to_last(self, fields: dict[str, Any]) -> None:
        row, line = self.last | fields, self._lines.pop()
        if self._written > len(self._lines):
            self._written, self._outdated_bytes = len(self._lines), len(line)
        self.extend([row])

    def write(self) -> None:
        # If this fails, nothing is known of the file, and the next call writes it whole.
        written, outdated, self._written, self._outdated_bytes = self._written, self._outdated_bytes, 0, 0
        if not written or locations.is_remote(self._path):  # A bucket cannot append.
            writing.write_bytes(self._path, b"".join(self._lines))
        else:
            with pathlib.Path(self._path).open("r+b") as stream:
                stream.seek(-outdated, os.SEEK_END)
                stream.write(b"".join(self._lines[written:]))
        self._written = len(self._lines)
