"""SIGTERM and Ctrl-C.

No handler here raises. Python runs a handler wherever the main thread happens to be, and inside a callback of the
garbage collector an exception is dropped.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator
from typing import Any

from data_prep.common import stopping

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_TIDYING_SECONDS = 5
"""A bucket could hold it up for minutes. What is left then is what a kill would leave."""

_deferring: list[int] | None = None
"""The signals so far, while a block that acts on them by itself is running."""
_deciding = threading.Lock()


class Stopped(KeyboardInterrupt):
    """Not an Exception, so that nothing takes it for a fault to report and carry on from."""

    def __init__(self, number: int, detail: str = "") -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}. {detail}".strip())
        self.status = 128 + number


def _watch(reader: socket.socket, _writer: socket.socket) -> None:
    """It holds the writer, which would otherwise be closed."""
    interrupts = 0
    while number := reader.recv(1)[0]:
        if number not in _SIGNALS:
            continue
        interrupts += number == signal.SIGINT
        with _deciding:
            if _deferring is not None and interrupts < 2:
                _deferring.append(number)
                continue
            tidying = threading.Thread(target=stopping.tidy_for_good, daemon=True)
            tidying.start()
            tidying.join(_TIDYING_SECONDS)
            stop = Stopped(number)
            with contextlib.suppress(OSError):
                os.write(2, f"\n{stop}\n".encode())
            os._exit(stop.status)


def end_the_process_from_now_on() -> None:
    """For a command's own process. A thread ends it, since the main one may be compiling for minutes."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())
    for number in _SIGNALS:
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_watch, args=(reader, writer), daemon=True).start()


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Yields the list of signals so far, for the block to act on when it can. A second Ctrl-C does not wait.

    If the block ends as usual, a signal that came too late for it is sent again.
    """
    global _deferring
    caught: list[int] = []
    if threading.current_thread() is not threading.main_thread():  # Python lets no other set handlers.
        yield caught
        return
    before = {number: signal.getsignal(number) or signal.SIG_DFL for number in _SIGNALS}

    def note(number: int, _: Any) -> None:
        caught.append(number)
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, before[signal.SIGINT])

    with _deciding:
        _deferring = caught
    try:
        for number in _SIGNALS:
            signal.signal(number, note)
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        with _deciding:
            _deferring = None
    if caught:
        signal.raise_signal(caught[0])
