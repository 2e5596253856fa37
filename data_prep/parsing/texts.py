"""Documents from files, folders and standard input: a plain file is one, and so is each record of any other."""

import dataclasses
import re
import sys
from collections.abc import Iterator, Sequence

from data_prep.common import limits, locations
from data_prep.common.locations import Path
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.parsing import entries, inputs, tables
from data_prep.parsing.fields import Fields

STANDARD_INPUT = "-"
_PROSE = (".txt", ".text", ".md", ".markdown", ".rst")
_RECORDS = (".jsonl", ".jsonlines", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_JSON_OBJECTS = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"[^"\n]*+"\s*+:')
_IDS = ("id", "doc_key", "doc_id", "document_id")


@dataclasses.dataclass(frozen=True)
class Text:
    """A `record` is counted from 1, and may have an `id`."""

    file: str
    text: str
    record: int | None = None
    id: str | int | None = None

    @property
    def key(self) -> str:
        return str(self.id) if self.id is not None else f"{self.file}#{self.record}" if self.record else self.file

    @property
    def name(self) -> str:
        if not self.record:
            return name_of(self.file)
        return f"{name_of(self.file)}, " + (f"record {self.record}" if self.id is None else f"id {self.id}")


def name_of(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def _ending(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def _walk(folder: Path, above: frozenset[Path], tally: Tally) -> Iterator[str]:
    if (real := locations.real(folder)) in above:  # A link leads back up.
        return
    with locations.explained("list", folder):
        paths = [path for path in locations.children(folder) if not path.name.startswith(".")]
    for path in paths:
        if path.is_dir():
            yield from _walk(path, above | {real}, tally)
        elif _ending(path.name) in (*_PROSE, *_RECORDS):
            yield str(path)
        else:
            tally.add("other_files_ignored", str(path))


def files(sources: Sequence[str]) -> list[str]:
    """With each folder's files in its place, in order of name."""
    if sources.count(STANDARD_INPUT) > 1:
        raise InputError("Standard input can be read only once. Give - once.")
    found = []
    for source in sources:
        is_folder, tally = source != STANDARD_INPUT and locations.absolute(source).is_dir(), Tally()
        if not (own := list(_walk(Path(source), frozenset(), tally)) if is_folder else [source]):
            endings = ", ".join((*_PROSE, *_RECORDS))
            raise InputError(f"{source} holds no files whose names end in {endings}. Name any others one by one.")
        tally.warn(source)
        found += own
    return found


def _records(data: bytes, path: str, field: str | None, tally: Tally) -> list[Fields] | str:
    """Or else the file's prose. Where the name does not tell, as for standard input, the first line does."""
    name, ending, key = name_of(path), _ending(path), field or "text"

    def is_header(row: Fields) -> bool:
        return row.key(key) is not None

    if not entries.is_parquet(data):
        text = inputs.text_of(data, name, tally, may_be_empty=True)
        if _JSON_OBJECTS.match(text):
            # Without `is_header`, since a record whose text is a list of sentences would pass for a column of texts.
            return entries.of_json(text, name).objects
        header = tables.find_header(text[:10_000].partition("\n")[0], is_header)
        # A sentence may have the word "text" between commas, but then has spaces after them.
        is_table = ending in _RECORDS or field or (header and header.width > 1 and not header.spaced)
        if ending in _PROSE or not is_table or not (text or ending in _RECORDS):
            return text
        tally = Tally()  # It is decoded again.
    try:
        return entries.of(data, name, is_header, f'a column "{key}"', tally).objects
    except entries.NoHeader as error:
        raise InputError(f"{error} Name the column that holds the text with --field.") from error


def _text_of(row: Fields, path: str, number: int, field: str, tally: Tally) -> Text:
    if row.key(field) is None:
        raise InputError(f'{row.place}: "{field}" is missing (its keys: {row.names()}). Name the text\'s with --field.')
    text, key = row.text(field, ""), row.key(*_IDS)
    limits.check_text(text, row.place)
    tally.add("empty_records", row.place, not text.strip())
    own = row.get(key)
    if key and own is not None and type(own) is not int:
        own = row.text(key) if isinstance(own, str | float) else str(own)
    return Text(path, text, number, None if own == "" else own)


def read(path: str, field: str | None, tally: Tally) -> list[Text]:
    """`field` names the text in a record, if that is not "text"."""
    if path == STANDARD_INPUT and sys.stdin is None:
        raise InputError("Standard input is closed. Name a file.")
    data = inputs.unpacked(name_of(path), opened=sys.stdin.buffer if path == STANDARD_INPUT else None)
    if isinstance(found := _records(data, path, field, tally), str):
        limits.check_text(found, name_of(path))
        return [Text(path, found)]
    if not found:
        raise InputError(f"{name_of(path)} has no records.")
    return [_text_of(row, path, number, field or "text", tally) for number, row in enumerate(found, 1)]
