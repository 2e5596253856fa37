"""Progress on stderr: a bar in a terminal, and in a log a line now and then."""

import sys
import time
from typing import Any

import tqdm

from data_prep.common import terminal

_SECONDS_A_LINE = 30
_LINE = "{desc}: {n:,} of {total:,} {unit}s, {remaining} left{postfix}"
_SMOOTHING = 0.02
"""Batches differ in size, so the time left goes by the last fifty or so. By tqdm's three, it swings by a quarter."""

_hidden = False


def hide() -> None:
    """For a process that works in step with another, which shows the bars."""
    global _hidden
    _hidden = True


class _Lines(tqdm.tqdm):
    """A file keeps every redraw, and its carriage returns."""

    def __init__(self, **options: Any) -> None:
        self._shown_at = time.monotonic()
        super().__init__(**options, bar_format=_LINE, leave=False, miniters=1)

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None and time.monotonic() - self._shown_at >= _SECONDS_A_LINE:
            self._shown_at = time.monotonic()
            print(self, file=sys.stderr, flush=True)
        return False

    def clear(self, nolock: bool = False) -> None:
        pass


def bar(description: str, total: int, unit: str, initial: int = 0, **options: Any) -> tqdm.tqdm:
    options |= {"desc": terminal.inert(description), "total": total, "initial": initial, "unit": unit}
    options |= {"disable": _hidden, "smoothing": _SMOOTHING}
    return tqdm.tqdm(**options, mininterval=0.2, dynamic_ncols=True) if sys.stderr.isatty() else _Lines(**options)


def advance_untimed(shown: tqdm.tqdm) -> None:
    """For a step whose time says nothing of the others', such as one that compiles."""
    if not shown.disable:
        shown.unpause()
        shown.initial = shown.last_print_n = shown.n = shown.n + 1
        shown.refresh()
