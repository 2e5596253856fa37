"""CoNLL-2012, with its LitBank, GUM and OntoGUM dialects: a word a line, and coreference in the last column."""

import re
from collections.abc import Iterator

from data_prep.common.tally import Tally
from data_prep.coref.document import Builder, Document
from data_prep.errors import InputError
from data_prep.parsing import inputs

BEGIN = re.compile(r"#\s*+begin document\s*+(?:\((.*)\)|([^;]*+))\s*+(?:;\s*+(?:part\s*+(\S++))?)?$", re.IGNORECASE)
_END = re.compile(r"#\s*end document", re.IGNORECASE)
_MARK = re.compile(r"\(([^()|]+)(\))?|([^()|]+)\)|\|")
_ROW_END = re.compile(r"\t|\d .* [-_*]$|\d .* \S*(\(\d+\)?|\d\))$")  # What a title is unlikely to have.
_NO_MENTION = ("-", "_", "*")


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


def _add_row(builder: Builder, line: str, place: str, tally: Tally) -> None:
    # Splitting on any white space drops LitBank's empty last column, and leaves its "_" before that.
    columns = re.split("[ \t]+", line)
    if re.fullmatch(r"\d+\t[^\t]+\t\S+|(\S+\t){3}[^\t]+(\t\S+)+", line):
        columns = [column.strip(" ") or "_" for column in line.split("\t")]  # Between tabs, a word may hold a space.
    if len(columns) == 3:
        builder.add_word(columns[1])
    elif len(columns) == 2 and columns[0].isdigit() and (columns[1] in _NO_MENTION or _MARK.match(columns[1])):
        # OntoGUM has such a row. The word stays, as CoNLL's mark for an empty field, so that counts agree.
        tally.add("empty_words", place)
        builder.add_word("_")
    elif len(columns) >= 5 and columns[2].isdigit():
        builder.add_word(columns[3], columns[4] if len(columns) > 5 else "")
    else:
        raise InputError(
            f"{place}: expected 3 columns (number, word, coreference) or those of CoNLL-2012 "
            f"(document, part, number, word, ..., coreference), found {line!r:.60}."
        )
    if re.fullmatch(r"\([A-Z_]+[*)]", columns[-1]) and len(columns) > 5:
        raise InputError(
            f"{place}: the last column holds {columns[-1]!r}, not coreference. Use the files that have it."
        )
    if columns[-1] not in _NO_MENTION:
        builder.add_marks(marks(columns[-1], place), len(builder.words) - 1, place)


def parse(text: str, path: str, tally: Tally) -> Iterator[Document]:
    builder = None
    count = 0
    for number, line in enumerate(text.split("\n"), 1):
        line, place = line.strip(" \t"), f"{path}, line {number}"
        if begin := BEGIN.match(line):
            if builder:
                raise InputError(f"{place}: a document begins before the last has ended. Add '#end document'.")
            count += 1
            name = (begin[1] or begin[2] or "").strip() or inputs.stem(path) + (f"#{count}" if count > 1 else "")
            builder = Builder(name, begin[3] or "", place, tally)
        elif builder is None:
            if not line or line.startswith("#"):
                continue
            if count or _ROW_END.search(line[-200:]):
                raise InputError(f"{place}: this line is in no document. Add '#begin document (name); part 000'.")
            tally.add("lines_above_the_header_skipped", f"{place}: {line!r:.60}")
        elif _END.match(line):
            yield builder.build()
            builder = None
        elif not line:
            builder.end_sentence()
        elif not line.startswith("#"):
            _add_row(builder, line, place, tally)
    if builder:
        raise InputError(f"{builder.place}: this document has no '#end document', so the file may be cut off.")
