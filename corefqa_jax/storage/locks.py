"""One writer for a folder. A lock whose holder has died passes to the next who asks."""

import contextlib
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator

import filelock

from corefqa_jax.runtime import hosts
from data_prep.common import locations, writing
from data_prep.common.locations import Path

_log = logging.getLogger(__name__)


class _SystemLock:
    """The operating system's, which is free the moment that its holder dies."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = filelock.FileLock(path)

    def acquire(self) -> bool:
        with locations.explained("write", self._path.parent):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(filelock.Timeout):
                self._lock.acquire(timeout=0)
        return self._lock.is_locked

    def release(self) -> None:
        self._lock.release()


class Lease:
    """A bucket has no locks, so the holder keeps rewriting a file, and one that stops changing is free.

    Judging by change, and not by a time in the file, needs no two clocks to agree.
    """

    RENEW_SECONDS, STALE_SECONDS, SETTLE_SECONDS = 10.0, 60.0, 2.0

    def __init__(self, path: Path) -> None:
        self._path = path
        self._token = uuid.uuid4().hex
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def _read(self) -> str:
        with locations.explained("read", self._path), contextlib.suppress(FileNotFoundError):
            return self._path.read_text()
        return ""

    def _write(self) -> None:
        writing.write_text(self._path, f"{self._token} {time.monotonic()}")

    def acquire(self) -> bool:
        seen, deadline = self._read(), time.monotonic() + self.STALE_SECONDS
        if seen:
            _log.info("Watching %s for up to %.0f s, to see whether its holder lives.", self._path, self.STALE_SECONDS)
        while (now := self._read()) and time.monotonic() < deadline:
            if now != seen:
                return False
            time.sleep(self.SETTLE_SECONDS)
        self._write()
        time.sleep(self.SETTLE_SECONDS)  # Of two that write at once, the later wins.
        if not self._read().startswith(self._token):
            return False
        self._renewer.start()
        return True

    def _renew(self) -> None:
        while not self._released.wait(self.RENEW_SECONDS):
            with contextlib.suppress(Exception):  # gcsfs has errors of its own, and may answer at the next turn.
                if (holder := self._read()) and not holder.startswith(self._token):
                    _log.error("Another run has taken over %s while this one was cut off. Stopping.", self._path.parent)
                    os._exit(2)  # Even tidying up would write into the other's folder.
                self._write()

    def release(self) -> None:
        if self._renewer.is_alive():
            self._released.set()
            self._renewer.join()
            with contextlib.suppress(Exception):  # Left behind, it goes stale.
                if self._read().startswith(self._token):
                    self._path.unlink()


@contextlib.contextmanager
def held(path: Path, when_busy: Callable[[], None]) -> Iterator[None]:
    """The leader holds it for all hosts. If it is taken, `when_busy` is called once: it may raise, or we wait."""
    lock = Lease(path) if locations.is_remote(path) else _SystemLock(path)
    try:
        if not hosts.on_leader(lock.acquire):
            when_busy()
            # Asked again and again, since the other hosts cannot sit in one collective for hours.
            while not hosts.on_leader(lock.acquire):
                time.sleep(1)
        yield
    finally:
        lock.release()
