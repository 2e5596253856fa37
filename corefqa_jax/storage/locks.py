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
from data_prep.common import locations, stopping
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
        """From another thread than the holder's it does nothing, and the end of the process frees the lock."""
        self._lock.release()


class BucketObject:
    """One that is changed only if it is still of the generation that was read. An absent one's is 0."""

    def __init__(self, path: Path) -> None:
        from google.api_core import exceptions
        from google.cloud import storage

        bucket, _, self._name = os.fspath(path).removeprefix("gs://").partition("/")
        self.path, self._outrun = path, (exceptions.PreconditionFailed, exceptions.NotFound)
        with locations.explained("read", path):
            self._bucket = storage.Client(project=None).bucket(bucket)

    def read(self) -> tuple[int, str]:
        """Its generation and its text."""
        with locations.explained("read", self.path), contextlib.suppress(*self._outrun):
            if blob := self._bucket.get_blob(self._name):
                return int(blob.generation), blob.download_as_text()
        return 0, ""

    def write(self, text: str, generation: int) -> None:
        with locations.explained("write", self.path), contextlib.suppress(self._outrun[0]):
            self._bucket.blob(self._name).upload_from_string(text, if_generation_match=generation)

    def remove(self, generation: int) -> None:
        with locations.explained("write", self.path), contextlib.suppress(*self._outrun):
            self._bucket.blob(self._name).delete(if_generation_match=generation)


class Lease:
    """A bucket has no locks, so the holder keeps rewriting an object, and one that stops changing is free.

    Judging by change, and not by a time in the object, needs no two clocks to agree.
    """

    RENEW_SECONDS, STALE_SECONDS, POLL_SECONDS = 10.0, 60.0, 2.0

    def __init__(self, stored: BucketObject) -> None:
        self._stored = stored
        self._token = uuid.uuid4().hex
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def _write(self, generation: int) -> None:
        self._stored.write(f"{self._token} {time.monotonic()}", generation)

    def acquire(self) -> bool:
        generation, deadline = self._stored.read()[0], time.monotonic() + self.STALE_SECONDS
        if generation:
            where = self._stored.path
            _log.info("Watching %s for up to %.0f s, to see whether its holder lives.", where, self.STALE_SECONDS)
        while generation and time.monotonic() < deadline:
            time.sleep(self.POLL_SECONDS)
            before, generation = generation, self._stored.read()[0]
            if generation not in (before, 0):
                return False
        # Of two that write at once, the bucket refuses one. Reading tells which, even if an answer was lost.
        self._write(generation)
        if not self._stored.read()[1].startswith(self._token):
            return False
        self._renewer.start()
        return True

    def _renew(self) -> None:
        while not self._released.wait(self.RENEW_SECONDS):
            with contextlib.suppress(Exception):  # The bucket may answer at the next turn.
                generation, holder = self._stored.read()
                if generation and not holder.startswith(self._token):
                    _log.error("Another run has taken %s while this one was cut off. Stopping.", self._stored.path)
                    os._exit(2)  # Even tidying up would write into the other's folder.
                self._write(generation)

    def release(self) -> None:
        if self._renewer.is_alive():
            self._released.set()
            self._renewer.join()
            with contextlib.suppress(Exception):  # Left behind, it goes stale.
                generation, holder = self._stored.read()
                if holder.startswith(self._token):
                    self._stored.remove(generation)


@contextlib.contextmanager
def held(path: Path, when_busy: Callable[[], None]) -> Iterator[None]:
    """The leader holds it for all hosts. If it is taken, `when_busy` is called once: it may raise, or we wait."""
    lock = hosts.everywhere(lambda: Lease(BucketObject(path)) if locations.is_remote(path) else _SystemLock(path))
    with stopping.undone(lock.release):
        if not hosts.on_leader(lock.acquire):
            when_busy()
            # Asked again and again, since the other hosts cannot sit in one collective for hours.
            while not hosts.on_leader(lock.acquire):
                time.sleep(1)
        yield
