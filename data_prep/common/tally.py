"""Counts of whatever was skipped, cut or repaired."""

import collections
import logging

from data_prep.common import terminal

_DETAILS_KEPT = 3


class Tally:
    """Counts events by reason, and keeps the first few of each for the message."""

    def __init__(self) -> None:
        self._counts: collections.Counter[str] = collections.Counter()
        self._details: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, reason: str, detail: str = "", count: int = 1) -> None:
        if not count:
            return
        self._counts[reason] += count
        if detail and len(self._details[reason]) < _DETAILS_KEPT:
            self._details[reason].append(detail)

    @property
    def counts(self) -> dict[str, int]:
        """Counts by reason, the commonest first. The reasons are JSON fields, so they never change."""
        return dict(self._counts.most_common())

    def lines(self) -> list[str]:
        lines = []
        for reason, count in self.counts.items():
            details = self._details[reason]
            lines.append(f"{reason.replace('_', ' ')}: {count:,}")
            lines.extend(f"    {detail}" for detail in details)
            if details and count > len(details):
                lines.append(f"    and {count - len(details):,} more")
        return lines

    def warn(self, subject: str) -> None:
        if self._counts:
            logging.getLogger(__name__).warning("%s", terminal.inert("\n  ".join([f"{subject}:", *self.lines()])))
