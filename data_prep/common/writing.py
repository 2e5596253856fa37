"""Writing a file or a folder whole, or not at all."""

import contextlib
import io
import json
import os
import pathlib
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

from data_prep.common import drafts, hashing, stopping
from data_prep.common.locations import Path, PathLike, absolute, children, explained, is_remote, is_stream, real
from data_prep.common.reading import read_bytes
from data_prep.errors import InputError, Transient

LOCK = ".lock"
MANIFEST = ".written-by-corefqa"


@contextlib.contextmanager
def whole_file(path: PathLike) -> Iterator[IO[bytes]]:
    """Yields a stream that takes the place of `path` if the block succeeds. A symbolic link is followed, and stays."""
    with explained("write", path):
        if is_remote(path) or is_stream(path):
            yield (held := io.BytesIO())
            if is_remote(path):  # An object appears whole or not at all.
                absolute(path).write_bytes(held.getvalue())
                return
            with absolute(path).open("ab") as stream:
                stream.write(held.getvalue())
            return
        target = real(path)
        draft = drafts.beside(target)
        drafts.remove_abandoned(target.parent)
        with stopping.undone(lambda: draft.unlink(missing_ok=True)):
            with stopping.unbroken:
                target.parent.mkdir(parents=True, exist_ok=True)
                stream = draft.open("wb")
            with stream:
                drafts.keep_permissions(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())  # Or a machine that loses power could keep the name and not the contents.
            with stopping.unbroken:
                draft.replace(target)


def write_bytes(path: PathLike, data: bytes) -> None:
    with whole_file(path) as stream:
        stream.write(data)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode())


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=1) + "\n"


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, as_json(value))


def write_json_lines(path: PathLike, values: Iterable[Any]) -> None:
    write_text(path, "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values))


def _contents(folder: Path, prefix: str = "") -> Iterator[str]:
    for path in children(folder):
        yield from _contents(path, f"{prefix}{path.name}/") if path.is_dir() else [prefix + path.name]


def copy_tree(source: Path, target: Path) -> None:
    for name in _contents(source):
        if name != MANIFEST:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).copy(target / name)
            if hashing.file_checksum(target / name) != hashing.file_checksum(source / name):
                raise Transient(f"A copy of {source / name} came out different. Check the disk, and try again.")


def _listed(folder: Path) -> list[str]:
    """The kind of output that `whole_folder` wrote here, and then its files."""
    return read_bytes(folder / MANIFEST).decode(errors="replace").split("\n") if (folder / MANIFEST).exists() else []


def kind_of(folder: Path) -> str | None:
    return next(iter(_listed(folder)), None)


def check_replaceable(path: PathLike, kind: str) -> None:
    """Refuses a folder that holds any file that `whole_folder` did not write as this `kind` of output."""
    target = absolute(path)
    if not target.exists():
        return
    with explained("write a folder at", path):
        held, *ours = _listed(target) or [kind]
        known = (*ours, MANIFEST, LOCK, ".DS_Store")
        foreign = next((name for name in _contents(target) if name not in known and not drafts.NAME.match(name)), None)
    if foreign or held != kind:
        holding = f"{foreign}, which corefqa did not write" if foreign else held
        raise InputError(
            f"{path} is not free for {kind}: it holds {holding}, as far as a {MANIFEST} there tells. "
            "Move that, or choose another place."
        )


def _upload(draft: Path, target: Path, last: str) -> None:
    """A bucket cannot rename a folder in one step. So the file that readers look for goes first, and comes last."""
    old = list(_contents(target)) if target.exists() else []
    for name in sorted(old, key=lambda name: (name != last, name == MANIFEST)):
        (target / name).unlink()
    for name in sorted(_contents(draft), key=lambda name: (name != MANIFEST, name == last)):
        (draft / name).copy(target / name)


@contextlib.contextmanager
def whole_folder(path: PathLike, kind: str, last: str = "", ours: bool = False) -> Iterator[Path]:
    """Yields an empty local folder that takes the place of `path` if the block succeeds.

    `last` is the file by which a reader knows that the folder is there. If `path` is `ours`, whatever it holds goes.
    """
    if not ours:
        check_replaceable(path, kind)
    target = real(path)
    draft = drafts.beside(Path(tempfile.gettempdir()) / target.name if is_remote(target) else target)
    drafts.remove_abandoned(draft.parent)
    with explained("write", path), stopping.undone(lambda: draft.rmtree(missing_ok=True)):
        with stopping.unbroken:
            draft.mkdir(parents=True)
            drafts.keep_permissions(target, draft)
        yield draft
        with stopping.unbroken:
            (draft / MANIFEST).write_text("\n".join([kind, *_contents(draft)]))
            if is_remote(target):
                _upload(draft, target, last)
                return
            for name in _contents(draft):
                drafts.keep_permissions(target / name, draft / name)
            drafts.swap_in(draft, target)


def _is_same_file(first: Path, second: Path) -> bool:
    if is_remote(first) or is_remote(second):
        return first == second
    return first.exists() and second.exists() and pathlib.Path(first).samefile(pathlib.Path(second))


def check_output(out: PathLike, inputs: Iterable[PathLike], opening: bytes | None = None) -> None:
    """Refuses, before any work, an output file that is a folder, or one of the inputs under any name.

    After `--out *.txt` the shell has made the first input the output. So a command that takes several inputs gives
    a pattern for the `opening` of its own files, and replaces no others.
    """
    target = absolute(out)
    if target.is_dir():
        raise InputError(f"{out} is a folder. Name a file to write.")
    if is_stream(out):
        return
    if any(_is_same_file(absolute(path), target) for path in inputs):
        raise InputError(f"{out} is also an input, and would be overwritten. Name another output.")
    if opening and target.exists() and (held := read_bytes(target)) and not re.match(opening, held):
        raise InputError(f"{out} would be overwritten, and is no output of this command. Name a new file after --out.")
