"""The sentence around a place in plain English text."""

import re

# A dot after an initial or a title ends no sentence.
_END = re.compile(r"(?<!\b[A-Z])(?<!\b[DJMS]r)(?<!\bSt)(?<!\bMrs)[.!?]['\"”’)]*\s+(?![a-z])|\n\s*\n")


def around(text: str, start: int, end: int, reach: int | None = None) -> tuple[int, int]:
    """The whole sentences that hold the characters, or as much of them as is within `reach` on either side."""
    first, last = (0, len(text)) if reach is None else (max(start - reach, 0), min(end + reach, len(text)))
    for found in _END.finditer(text, first, last):
        if found.end() >= end:
            return first, found.end()
        if found.end() <= start:
            first = found.end()
    return first, last
