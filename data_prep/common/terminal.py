"""Text that a terminal shows, and does not obey."""

import re

# All control characters but the tab and the newline, and those that turn the rest of a line around.
_COMMANDS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    return _COMMANDS.sub(lambda found: ascii(found[0])[1:-1], text)
