"""Where things are: local paths, `gs://` paths, model names and the user's cache."""

import contextlib
import functools
import importlib.util
import os
import pathlib
from collections.abc import Iterator
from typing import TypeAlias

from etils import epath

from data_prep.errors import InputError, Transient, missing_extra

Path: TypeAlias = epath.Path
PathLike = str | os.PathLike[str]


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


def real(path: PathLike) -> Path:
    """With symbolic links followed, which `absolute` leaves."""
    return absolute(path) if is_remote(path) else Path(os.path.realpath(absolute(path)))


def is_inside(path: PathLike, folder: PathLike) -> bool:
    return real(path).is_relative_to(real(folder))


def is_stream(path: PathLike) -> bool:
    """Whether it is a pipe or a device, which can be read only once and must never be replaced."""
    if is_remote(path):
        return False
    local = pathlib.Path(absolute(path))
    # These two may stand for a file that the shell has opened, perhaps to append to it.
    if local == pathlib.Path("/dev/stdout") or local.parent == pathlib.Path("/dev/fd"):
        return True
    return local.is_fifo() or local.is_char_device() or local.is_socket()


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def is_file(path: PathLike) -> bool:
    return absolute(path).exists() and not absolute(path).is_dir()


def children(folder: Path) -> list[Path]:
    """In order, and none if there is no such folder. Unlike a glob, it takes `[` and `*` in a path for text."""
    found = sorted(folder.iterdir()) if folder.exists() else []
    # The cloud console makes a folder as an empty object, which is listed as a child with the folder's own name.
    return [path for path in found if not is_remote(folder) or path.name != folder.name or path.exists()]


def bucket_fault(error: Exception, what: str) -> InputError | None:
    """What an error of the cloud's libraries means for the user, or None if it is not theirs."""
    library = type(error).__module__
    status = getattr(error, "code", None) or getattr(error, "status", None)
    if library.startswith("google.auth") and type(error).__name__ != "TransportError":
        status = 401
    elif not library.startswith(("gcsfs", "google.", "aiohttp", "requests", "urllib3")):
        return None
    if status in (401, 403):
        return InputError(
            f"{what}: the bucket takes no credentials that are here ({error!s:.200}). Run `gcloud auth "
            "application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS, for an account that may use it."
        )
    if status in (400, 404):
        return InputError(f"{what}: {error!s:.200}")
    return Transient(f"{what}: the bucket did not answer ({error!s:.200}). Try again.")


@contextlib.contextmanager
def explained(action: str, path: PathLike) -> Iterator[None]:
    """Turns the refusal of the operating system, or of a bucket, into a message that names the path."""
    what = f"cannot {action} {path}"
    try:
        yield
    except Exception as error:
        if is_remote(path) and (fault := bucket_fault(error, what)):
            raise fault from error
        if not isinstance(error, OSError):
            raise
        kind = Transient if isinstance(error, ConnectionError | TimeoutError) else InputError
        raise kind(f"{what}: {error.strerror or error}") from error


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
