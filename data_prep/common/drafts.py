"""Hidden drafts of an output: their names, putting one in its place, and clearing those of a killed writer."""

import contextlib
import ctypes
import os
import re
import shutil
import socket
import time
import uuid

from data_prep.common import hashing
from data_prep.common.locations import Path, children

NAME = re.compile(r"\.(?P<of>[^/]*)\.(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}\.tmp")
_ABANDONED_SECONDS = 7 * 24 * 3600
"""Whether another machine's process lives cannot be told, so its draft is kept for this long."""
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def _host() -> str:
    return hashing.digest(socket.gethostname())[:8]


def beside(path: Path) -> Path:
    """A new name, which says who is writing."""
    return path.parent / f".{path.name[:40]}.{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}.tmp"


def _remove(path: Path) -> None:
    path.rmtree() if path.is_dir() else path.unlink()


def remove(folder: Path, name: str | None = None) -> None:
    """Removes the drafts of `name`, or of anything. The caller must be the only writer."""
    for path in children(folder):
        if (draft := NAME.fullmatch(path.name)) and name in (None, draft["of"]):
            _remove(path)


def remove_abandoned(folder: Path) -> None:
    """Removes those in a local folder whose writers are dead."""
    with contextlib.suppress(OSError):  # They may be another user's, or another writer may be removing them.
        for draft in filter(None, (NAME.fullmatch(entry.name) for entry in os.scandir(folder))):
            import psutil

            has_died = draft["host"] == _host() and not psutil.pid_exists(int(draft["process"]))
            if has_died or time.time() - (folder / draft[0]).stat().mtime > _ABANDONED_SECONDS:
                _remove(folder / draft[0])


def keep_permissions(old: Path, new: Path) -> None:
    """What replaces a private file is private too."""
    with contextlib.suppress(OSError):  # There may be no old one, and some file systems have no permissions.
        shutil.copymode(old, new)


def _exchanged(first: Path, second: Path) -> bool:
    """Swaps two names in one step, which Linux can do on most file systems, and Python has no function for."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second)
    return rename is not None and rename(*paths, _RENAME_EXCHANGE) == 0


def swap_in(draft: Path, target: Path) -> None:
    """Puts a folder in its place. The draft's name may then hold the old one, which the caller removes."""
    if not target.exists():
        draft.rename(target)
    elif not _exchanged(draft, target):
        # A kill between two renames must leave the old one in plain sight, where nothing takes it for a draft.
        old = target.parent / f"{target.name[:40]}.replaced-{uuid.uuid4().hex[:8]}"
        target.rename(old)
        draft.rename(target)
        old.rename(draft)
