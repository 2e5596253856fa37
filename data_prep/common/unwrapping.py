"""Plain text without the marks of its layout. A tokenizer takes a word that starts a line for another word."""

import re

import numpy as np

_LAYOUT = re.compile(
    r"""
    ^\s+ | (?<=\s)\s+                  # All white space but the first after a word,
    | (?<=\w-)\n\s*                    # the break after a hyphen at a line's end,
    | \xad\s*                          # a soft hyphen,
    | (?<![^\W_])_+ | _+(?![^\W_])     # and underscores around italics.
    """,
    re.VERBOSE,
)


class Unwrapped:
    """`text` is on one line, with one space between words. `places` has where each character stood."""

    def __init__(self, original: str) -> None:
        is_kept = np.ones(len(original), bool)
        for found in _LAYOUT.finditer(original):
            is_kept[found.start() : found.end()] = False
        self.places = np.append(np.flatnonzero(is_kept), len(original))
        self.text = re.sub(r"\s", " ", _LAYOUT.sub("", original))

    def original(self, start: int, end: int) -> tuple[int, int]:
        """Where those characters of `text` stood."""
        first = int(self.places[start])
        return first, int(self.places[end - 1]) + 1 if end > start else first
