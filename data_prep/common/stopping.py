"""What must be tidied if another thread ends the process, as the command does when it gets a signal."""

import contextlib
import threading
from collections.abc import Callable, Iterator

unbroken = threading.RLock()
"""The process is not ended while this is held."""

_undos: list[Callable[[], object]] = []


@contextlib.contextmanager
def undone(undo: Callable[[], object]) -> Iterator[None]:
    """Calls `undo` after the block, or as the process is ended inside it."""
    with unbroken:
        _undos.append(undo)
    try:
        yield
    finally:
        with unbroken:
            _undos.remove(undo)
            undo()


def tidy_for_good() -> None:
    """Undoes all that is under way, and holds every other writer up for ever. The caller must end the process."""
    unbroken.acquire()
    for undo in reversed(_undos):
        with contextlib.suppress(Exception):  # The others are still worth trying.
            undo()
