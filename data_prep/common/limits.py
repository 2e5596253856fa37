"""How large an input may be. Each is far above real data, and stops a wrong or damaged file before it fills memory."""

import numbers

from data_prep.errors import InputError

FILE_BYTES = 10**9
"""Of one file, once unpacked."""
LINE_BYTES = 10**8
"""Of one line. A JSON file that is all one line has the file's limit instead."""
NESTING = 100
BRACKETS = 10**7
"""More lists and objects than this must have `CHARACTERS_A_BRACKET` each, since even an empty one takes 80 bytes."""
CHARACTERS_A_BRACKET = 8
TEXT_CHARACTERS = 10**7
"""Of a passage or a question. War and Peace has about three million."""
ANSWERS = 1000
"""Of one question."""
RECORD_BYTES = 10**8
"""Of one TFRecord: room for the longest passage, at four bytes a character."""


def check_text(text: str, what: str) -> None:
    if len(text) > TEXT_CHARACTERS:
        raise InputError(f"{what} has {len(text):,} characters, and the limit is {TEXT_CHARACTERS:,}. Divide it.")


def check_count(value: int, what: str, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise InputError(f"{what} must be a whole number of at least {least}, and is {value!r:.60}.")
