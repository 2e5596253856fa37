"""SIGTERM and Ctrl-C."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


class Stopped(KeyboardInterrupt):
    """Not an Exception, so that nothing takes it for a fault to report and carry on from."""

    def __init__(self, number: int, detail: str = "") -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}. {detail}".strip())
        self.status = 128 + number
        self.saved = bool(detail)


@contextlib.contextmanager
def _handled(handler: Callable[[int], None]) -> Iterator[None]:
    # Python lets the main thread alone set handlers.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: handler(number)) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)


def raised() -> contextlib.AbstractContextManager[None]:
    """Makes both an exception, so that drafts are removed and locks given up."""

    def stop(number: int) -> None:
        raise Stopped(number)

    return _handled(stop)


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Yields the list of signals so far, for the block to act on when it can. A second Ctrl-C does not wait."""
    caught: list[int] = []

    def note(number: int) -> None:
        if number == signal.SIGINT and number in caught:
            raise Stopped(number)
        caught.append(number)

    with _handled(note):
        yield caught
