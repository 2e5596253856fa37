"""CoNLL-2012, and dialects such as LitBank's and GUM's: a word a line, and coreference in the last column."""

import itertools
import re
from collections.abc import Iterator, Sequence

from data_prep.common.tally import Tally
from data_prep.coref.document import Builder, Document
from data_prep.errors import InputError
from data_prep.parsing import inputs

BEGIN = re.compile(r"#\s*+begin document\s*+(?:\((.*)\)|([^;]*+))\s*+(?:;\s*+(?:part\s*+(\S++))?)?$", re.IGNORECASE)
_END = re.compile(r"#\s*end document", re.IGNORECASE)
_MARK = re.compile(r"\(([^()|]+)(\))?|([^()|]+)\)|\|")
_ROW_END = re.compile(r"\t|\d .* [-_*]$|\d .* \S*(\(\d+\)?|\d\))$")  # What a title or a stray line lacks.
_NO_MENTION = ("-", "_", "*")
# The lookahead leaves out CoNLL-2012's own rows, which may mix tabs with spaces.
_FOUR_COLUMNS = re.compile(r"(?!\S++\s++\d++\s++\d++ )(?:[^\t]++\t){3}\S++")
_ROW_OF_A_HASH = re.compile(r"#\S*+(?:\t[^\t]*+){2}\t(?:[-_*]|\(\S++|\S+\))")  # Not a comment: its word comes first.

_Line = tuple[str, str]
"""A line of a document, and its place in the file."""


def marks(column: str, place: str) -> Iterator[tuple[str, bool, bool]]:
    """Brackets joined by | or run together, each as (entity, opens, closes)."""
    at = 0
    while at < len(column):
        match = _MARK.match(column, at)
        if not match:
            raise InputError(f"{place}: {column!r} is not coreference in brackets, such as (3, 3) or (3)|(4).")
        if match[1] or match[3]:
            yield match[1] or match[3], bool(match[1]), bool(match[2] or match[3])
        at = match.end()


def _columns(line: str) -> list[str]:
    if re.fullmatch(r"\d+\t[^\t]+\t\S+|(\S+\t){3}[^\t]+(\t\S+)+", line) or _FOUR_COLUMNS.fullmatch(line):
        return [column.strip(" ") or "_" for column in line.split("\t")]  # Between tabs, a column may hold a space.
    # Splitting on any white space drops LitBank's empty last column, and leaves its "_" before that.
    return re.split("[ \t]+", line)


def _are_ids(column: Sequence[str]) -> bool:
    """Such as 3, s1 or 2-14."""
    return all(cell[-1:].isdigit() for cell in column)


def _word_column(rows: Sequence[Sequence[str]]) -> int | None:
    """Four columns have no standard order. The words are in the first that is neither ids nor a document's name."""
    if 2 * sum(len(row) == 4 for row in rows) <= len(rows):
        return None
    first, second, *_ = zip(*(row for row in rows if len(row) == 4), strict=True)
    is_a_name = len(first) > 1 and len(set(first)) == 1 and first[0] != "_"
    if not is_a_name and not _are_ids(first):
        return 0
    return 2 if _are_ids(second) else 1


def _speaker_column(rows: Sequence[Sequence[str]], word_column: int | None) -> int | None:
    """CoNLL-2012's tenth. Of four columns it is the one after the words, if that changes only between sentences."""
    if word_column is None:
        return 9 if all(len(row) >= 12 for row in rows if row) else None
    neighbours = [(row[1:2], after[1:2]) for row, after in itertools.pairwise(rows) if row and after]
    return 1 if word_column == 0 and neighbours and all(cell == after for cell, after in neighbours) else None


def _add_row(builder: Builder, columns: Sequence[str], word_column: int | None, place: str, tally: Tally) -> None:
    if word_column is not None:
        if len(columns) != 4:
            raise InputError(f"{place}: expected 4 columns, as in the document's other rows, and found {len(columns)}.")
        builder.add_word(columns[word_column])
    elif len(columns) == 3:
        builder.add_word(columns[1])
    elif len(columns) == 2 and columns[0].isdigit() and (columns[1] in _NO_MENTION or _MARK.match(columns[1])):
        # OntoGUM has such a row. The word stays, as CoNLL's mark for an empty field, so that counts agree.
        tally.add("empty_words", place)
        builder.add_word("_")
    elif len(columns) >= 5 and columns[2].isdigit():
        builder.add_word(columns[3], columns[4] if len(columns) > 5 else "")
    else:
        raise InputError(
            f"{place}: expected 3 columns (number, word, coreference), 4 in every row, or those of CoNLL-2012 "
            f"(document, part, number, word, ..., coreference), found {' '.join(columns)!r:.60}."
        )
    if re.fullmatch(r"\([A-Z_]+[*)]", columns[-1]) and len(columns) > 5:
        raise InputError(
            f"{place}: the last column holds {columns[-1]!r}, not coreference. Use the files that have it."
        )
    if columns[-1] not in _NO_MENTION:
        builder.add_marks(marks(columns[-1], place), len(builder.words) - 1, place)


def _add_lines(builder: Builder, lines: Sequence[_Line], tally: Tally) -> None:
    rows = [_columns(line) if line else [] for line, _ in lines]
    word_column = _word_column([row for row in rows if row])
    speaker_column = _speaker_column(rows, word_column)
    for columns, (line, place) in zip(rows, lines, strict=True):
        if not line:
            builder.end_sentence()
        elif word_column == 0 or not line.startswith("#"):
            builder.speaker = columns[speaker_column] if speaker_column and speaker_column < len(columns) else ""
            _add_row(builder, columns, word_column, place, tally)


def parse(text: str, path: str, tally: Tally) -> Iterator[Document]:
    builder = None
    lines: list[_Line] = []
    count = 0
    for number, line in enumerate(text.split("\n"), 1):
        line, place = line.strip(" \t"), f"{path}, line {number}"
        if begin := BEGIN.match(line):
            if builder:
                raise InputError(f"{place}: a document begins before the last has ended. Add '#end document'.")
            count += 1
            name = (begin[1] or begin[2] or "").strip() or inputs.stem(path) + (f"#{count}" if count > 1 else "")
            builder, lines = Builder(name, begin[3] or "", place, tally), []
        elif builder is None:
            if not line or line.startswith("#"):
                continue
            if _ROW_END.search(line[-200:]):
                raise InputError(f"{place}: this line is in no document. Add '#begin document (name); part 000'.")
            reason = "lines_outside_documents_skipped" if count else "lines_above_the_header_skipped"
            tally.add(reason, f"{place}: {line!r:.60}")
        elif _END.match(line):
            _add_lines(builder, lines, tally)
            yield builder.build()
            builder = None
        elif not line.startswith("#") or _ROW_OF_A_HASH.fullmatch(line):
            lines.append((line, place))
    if builder:
        raise InputError(f"{builder.place}: this document has no '#end document', so the file may be cut off.")
