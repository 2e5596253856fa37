"""CSV and TSV, as spreadsheets, pandas and people write them."""

import ast
import collections
import csv
import dataclasses
import itertools
import json
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from data_prep.common import limits
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.parsing import inputs
from data_prep.parsing.fields import Fields, plain

HEADER_WITHIN = 30
"""Lines. Those above the header are a title."""

IsHeader = Callable[[Fields], bool]

_SEPARATORS = "\t,;|"
_LONGEST_HEADER = 100_000
_CSV_LIMIT_LOCK = threading.Lock()
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')
_NESTED_CELL = re.compile(r"""\[[-\d,.\s]*\]|(?:\[\s*+[{'"]|\{\s*+['"]).*[\]}]""", re.DOTALL)
_STRING = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_TUPLE = re.compile(rf"\(((?:{_STRING})(?=,)(?:,\s*+(?:{_STRING}))*+),?\)")
# What differs between JSON and what Python and NumPy print: the strings, a missing comma, array(...) and None.
_PYTHON = re.compile(
    rf"""(?P<string>{_STRING})|(?P<gap>(?<=['"\d}}])\s++(?=[-'"\d{{]))"""
    r"|(?P<none>None)|array\(|(?:,\s{0,99}dtype=[^)]{1,20})?\)|\xa0"
)


def _as_json(match: re.Match[str]) -> str:
    if match["none"]:
        return "null"
    if not match["string"]:
        return "," if match["gap"] else ""
    with warnings.catch_warnings(action="ignore"):  # About a backslash that starts no escape, and so stays.
        return json.dumps(ast.literal_eval(match["string"]))


class TableRow(Fields):
    """A line of a CSV or TSV file. Its cells are text, which may spell a list or an object."""

    def nested(self, key: str | None) -> Any:
        cell = self.get(key)
        if cell and (match := _TUPLE.fullmatch(cell.strip())):
            cell = f"[{match[1]}]"
        if cell is None or not _NESTED_CELL.fullmatch(cell.strip()):
            return cell
        for convert in (str, lambda text: _PYTHON.sub(_as_json, text)):
            try:
                ((_, value),) = inputs.json_values(convert(cell), self.place)
            except (InputError, SyntaxError, ValueError):
                continue
            return value
        raise InputError(f'{self.place}: "{key}" is like a list but is none: {cell!r:.60}. Write it as ["Ada", "Bo"].')


@dataclasses.dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    width: int
    """With the nameless columns at the end."""
    spaced: bool
    """Whether a space follows each separator, and so is no part of a cell."""


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def find_header(text: str, is_header: IsHeader) -> Header | None:
    for number, line in enumerate(itertools.islice(_lines(text), HEADER_WITHIN), 1):
        for separator in _SEPARATORS if len(line) < _LONGEST_HEADER else ():
            names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            width = len(names)
            while names and not names[-1]:
                names.pop()
            if is_header(Fields(dict.fromkeys(map(plain, names), ""), "")):
                return Header(number, separator, names, width, line.count(f"{separator} ") >= len(names) - 1)
    return None


def _quotes_are_text(lines: list[str], header: Header) -> bool:
    """Many tools write TSV without quoting, and a passage may well open with a quotation mark."""
    # Rows of unlike widths mean that some cell holds a tab or a line break, which only quoting allows.
    tabs = {line.count("\t") for line in lines if line.strip()}
    if header.separator != "\t" or tabs != {header.width - 1}:
        return False
    cells = (cell.strip() for line in lines if '"' in line for cell in line.split("\t"))
    return any(cell.startswith('"') and not _QUOTED_CELL.fullmatch(cell) for cell in cells)


def _next_row(reader: Iterator[list[str]]) -> list[str]:
    """A passage may be over `csv`'s limit for a cell. That limit is the whole interpreter's, so it is put back."""
    with _CSV_LIMIT_LOCK:
        before = csv.field_size_limit(limits.LINE_BYTES)
        try:
            return next(reader)
        finally:
            csv.field_size_limit(before)


def _cells(text: str, header: Header, path: str) -> Iterator[tuple[list[str], str, int]]:
    lines = list(itertools.islice(_lines(text), header.line, None))
    dialect: dict[str, Any] = {"quoting": csv.QUOTE_NONE} if _quotes_are_text(lines, header) else {}
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=header.spaced, strict=True, **dialect)
    while reader.line_num < len(lines):
        first = reader.line_num
        number = header.line + first + 1
        place = f"{path}, line {number}"
        try:
            cells = _next_row(reader)
        except csv.Error as error:
            raise InputError(
                f"{place}: the quotation marks of this row do not pair up ({error}). "
                'Inside a quoted cell, write " as "".'
            ) from error
        ends = lines[first], lines[reader.line_num - 1]
        like_rows = header.separator == "\t" and all(line.count("\t") == header.width - 1 for line in ends)
        if like_rows and reader.line_num > first + 1:
            raise InputError(
                f"{place}: a quotation mark here takes in the rows up to line {header.line + reader.line_num}. "
                "If cells are not quoted, give every row all of its tabs."
            )
        yield cells, place, number


def rows(text: str, header: Header, path: str, tally: Tally) -> Iterator[TableRow]:
    names = header.names
    for name, count in collections.Counter(filter(None, map(plain, names))).most_common(1):
        if count > 1:
            raise InputError(f"{path}, line {header.line}: {count} columns are called {name!a}. Number or rename them.")
    for line in itertools.islice(_lines(text), header.line - 1):
        tally.add("lines_above_the_header_skipped", f"{line.strip()!r:.60}", bool(line.strip(f" \n{_SEPARATORS}")))
    for cells, place, number in _cells(text, header, path):
        if not any(cell.strip().strip("-:") for cell in cells):
            continue
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{place}: this row has {len(cells)} cells, and the header {len(names)}. "
                f"Put quotation marks around a cell that holds {header.separator!r}."
            )
        if all(len(cell) < 200 and plain(cell) == plain(name) for cell, name in zip(cells, names, strict=False)):
            tally.add("repeated_headers_skipped", place)
            continue
        # A first column with no name is pandas' row number.
        nameless = (cell for name, cell in zip(names[1:], cells[1:], strict=False) if not name and cell.strip())
        tally.add("cells_under_no_name_ignored", place, len(list(nameless)))
        tally.add("short_rows_filled_with_empty_cells", place, len(cells) < len(names))
        named = {name: cell for name, cell in itertools.zip_longest(names, cells, fillvalue="") if name}
        yield TableRow(named, place, number)
