"""Reading text, and writing output whole or not at all. Paths may be local or `gs://`."""

import contextlib
import functools
import hashlib
import importlib.util
import io
import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from etils import epath

from data_prep.errors import InputError, missing_extra

Path: TypeAlias = epath.Path
PathLike = str | os.PathLike[str]

LOCK = ".lock"
_MANIFEST = ".written-by-corefqa"
_DRAFT = re.compile(r"\.([^/]*)\.[0-9a-f]{8}\.tmp")


@functools.cache
def _set_up_buckets() -> None:
    if not importlib.util.find_spec("gcsfs"):
        raise missing_extra("A gs:// path", "gcs")
    import fsspec.config

    # gcsfs remembers listings for ever, and so would not see what Orbax, other hosts and other runs write.
    fsspec.config.conf.setdefault("gs", {})["use_listings_cache"] = False
    os.environ.setdefault("EPATH_USE_TF", "0")  # Where TensorFlow is installed, epath would load it for this.
    os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")


def absolute(path: PathLike) -> Path:
    if not is_remote(path):
        return Path(path).expanduser().resolve()
    if not os.fspath(path).startswith("gs://"):
        raise InputError(f"{path}: a path must be local, or start with gs://.")
    _set_up_buckets()
    return Path(path)


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def is_file(path: PathLike) -> bool:
    return absolute(path).exists() and not absolute(path).is_dir()


@contextlib.contextmanager
def explained(action: str, path: PathLike) -> Iterator[None]:
    """Turns the operating system's refusal into a message that names the path."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action} {path}: {error.strerror or error}") from error


def read_bytes(path: PathLike) -> bytes:
    with explained("read", path):
        return absolute(path).read_bytes()


def decode(data: bytes, path: PathLike) -> str:
    """UTF-8 text, without its byte-order mark and with every line ending as a newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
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


def read_json_lines(path: PathLike) -> list[Any]:
    # Not splitlines(), which also splits at characters that a JSON string may hold.
    lines = enumerate(read_text(path).split("\n"), 1)
    return [_parse_json(line, path, number) for number, line in lines if line.strip()]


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


def digest(value: Any) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_checksum(path: PathLike) -> str:
    with explained("read", path), absolute(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _beside(path: Path) -> Path:
    return path.parent / f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp"


def remove_drafts(folder: Path, name: str | None = None) -> None:
    """Removes what a killed writer left of `name`, or of anything. The caller must be the only writer."""
    for path in list(folder.iterdir()) if folder.exists() else []:
        if (draft := _DRAFT.fullmatch(path.name)) and name in (None, draft[1]):
            path.rmtree() if path.is_dir() else path.unlink()


def write_bytes(path: PathLike, data: bytes) -> None:
    target = absolute(path)
    draft = _beside(target)
    with explained("write", path):
        if is_remote(target):  # An object appears whole or not at all.
            target.write_bytes(data)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())  # Or a machine that loses power could keep the name and not the contents.
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def write_json_lines(path: PathLike, values: Iterable[Any]) -> None:
    write_text(path, "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values))


def _contents(folder: Path, prefix: str = "") -> Iterator[str]:
    for path in sorted(folder.iterdir()):
        yield from _contents(path, f"{prefix}{path.name}/") if path.is_dir() else [prefix + path.name]


def copy_tree(source: Path, target: Path) -> None:
    for name in _contents(source):
        if name != _MANIFEST:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).copy(target / name)


def check_replaceable(path: PathLike, kind: str) -> None:
    """Refuses a folder that holds any file that `whole_folder` did not write as this `kind` of output."""
    target = absolute(path)
    if not target.exists():
        return
    with explained("write a folder at", path):
        held, *ours = read_text(target / _MANIFEST).split("\n") if (target / _MANIFEST).exists() else [kind]
        known = (*ours, _MANIFEST, LOCK, ".DS_Store")
        foreign = next((name for name in _contents(target) if name not in known and not _DRAFT.match(name)), None)
    if foreign or held != kind:
        holding = f"{foreign}, which corefqa did not write" if foreign else held
        raise InputError(f"{path} is not free for {kind}: it holds {holding}. Move that, or choose another place.")


def _swap_in(draft: Path, target: Path) -> None:
    old = _beside(target)
    if target.exists():
        target.rename(old)
    draft.rename(target)
    old.rmtree(missing_ok=True)


def _upload(draft: Path, target: Path, last: str) -> None:
    """A bucket cannot rename a folder in one step. So the file that readers look for goes first, and comes last."""
    old = list(_contents(target)) if target.exists() else []
    for name in sorted(old, key=lambda name: (name != last, name == _MANIFEST)):
        (target / name).unlink()
    for name in sorted(_contents(draft), key=lambda name: (name != _MANIFEST, name == last)):
        (draft / name).copy(target / name)


@contextlib.contextmanager
def whole_folder(path: PathLike, kind: str, last: str = "") -> Iterator[Path]:
    """Yields an empty local folder that takes the place of `path` if the block succeeds.

    `last` is the file by which a reader knows that the folder is there.
    """
    check_replaceable(path, kind)
    target = absolute(path)
    draft = _beside(Path(tempfile.gettempdir()) / target.name if is_remote(target) else target)
    with explained("write", path):
        try:
            draft.mkdir(parents=True)
            yield draft
            (draft / _MANIFEST).write_text("\n".join([kind, *_contents(draft)]))
            _upload(draft, target, last) if is_remote(target) else _swap_in(draft, target)
        finally:
            draft.rmtree(missing_ok=True)


def check_output(out: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuses, before any work, an output file that is a folder or one of the inputs."""
    target = absolute(out)
    if target.is_dir():
        raise InputError(f"{out} is a folder. Name a file to write.")
    if any(absolute(path) == target for path in inputs):
        raise InputError(f"{out} is also an input, and would be overwritten. Name another output.")


def check_model_name(name: str) -> None:
    """Refuses what looks like a path and is no folder, so that a mistyped one is not sent to the hub as a name."""
    like_a_path = name.startswith((".", "/", "~")) or is_remote(name) or Path(name.split("/")[0]).exists()
    if like_a_path and not absolute(name).is_dir():
        raise InputError(f"{name} is not a folder. Name a folder, or a Hugging Face model.")


def cache_folder(purpose: str) -> Path:
    """A local folder for what can be made again: under `$COREFQA_CACHE`, else the user's cache."""
    import platformdirs

    folder = Path(os.environ.get("COREFQA_CACHE") or platformdirs.user_cache_dir("corefqa")) / purpose
    with explained("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder
