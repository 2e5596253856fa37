"""Progress bars on stderr."""

import sys
from typing import Any

import tqdm

from data_prep.common import terminal

_hidden = False


def hide() -> None:
    """For a process that works in step with another, which shows the bars."""
    global _hidden
    _hidden = True


def bar(description: str, total: int, unit: str, initial: int = 0, **options: Any) -> tqdm.tqdm:
    """In a log file, where every redraw stays, it redraws twice a minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm.tqdm(
        desc=terminal.inert(description),
        total=total,
        initial=initial,
        unit=unit,
        mininterval=interval,
        maxinterval=interval * 10,
        dynamic_ncols=True,
        disable=_hidden,
        **options,
    )
