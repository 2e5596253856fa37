"""What `resolve --rewrite --out FOLDER` writes: each plain file, rewritten, under the name that it had."""

import contextlib
import os
import pathlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from data_prep.common import locations, writing
from data_prep.errors import InputError
from data_prep.parsing.texts import STANDARD_INPUT, Text

if TYPE_CHECKING:
    from corefqa_jax.inference.results import Resolved

_KIND = "rewritten texts"


def is_meant(out: str) -> bool:
    """A name with no ending is a folder's."""
    path = locations.absolute(out)
    return not locations.is_stream(out) and (out.endswith("/") or path.is_dir() or not path.suffix)


def _names(sources: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """Each file's path below the nearest folder that holds all the sources."""
    places = map(locations.absolute, sources)
    top = os.path.commonpath([pathlib.Path(place if place.is_dir() else place.parent).absolute() for place in places])
    files_by_name: dict[str, str] = {}
    for file in files:
        name = os.path.relpath(locations.absolute(file), top)
        name = name[: -len(".gz")] if name.lower().endswith(".gz") else name
        if name in files_by_name:
            raise InputError(f"{files_by_name[name]} and {file} would both be written to {name}. Leave one out.")
        files_by_name[name] = file
    return {file: name for name, file in files_by_name.items()}


@contextlib.contextmanager
def writer(
    out: str, sources: Sequence[str], files: Sequence[str], with_records: Sequence[str]
) -> Iterator[Callable[[Text, "Resolved"], object]]:
    """Yields a function that adds a text. `files` are what the `sources` hold, and some may have records."""
    if STANDARD_INPUT in files:
        raise InputError(f"Standard input has no name to be given in the folder {out}. Use `> FILE`, and no --out.")
    if with_records:
        raise InputError(
            f"{with_records[0]} has records, and the folder {out} takes plain texts only. "
            'End the name in .jsonl, for a line a document with its "rewritten" text.'
        )
    if held := next((file for file in files if locations.is_inside(file, out)), None):
        raise InputError(f"{out} would be replaced, and holds the input {held}. Name a folder outside the inputs.")
    names = _names(sources, files)
    with writing.whole_folder(out, _KIND) as folder:

        def write(text: Text, found: "Resolved") -> None:
            path = folder / names[text.file]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(found.rewritten.encode())

        yield write
