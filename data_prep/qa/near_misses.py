"""Answers that someone typed, and that miss their passage by a little."""

import re
import unicodedata

from data_prep.common import occurrences
from data_prep.qa import question

_LONGEST = 300  # Characters. A longer answer was pasted and not typed, and its pattern would be slow to compile.


def spellings(text: str, passage: str) -> list[str]:
    """The passage's whole words that are the text but for case, spacing, or the form of quotes, dashes and accents."""
    if not text.strip() or len(text) > _LONGEST:
        return []
    pattern = occurrences.pattern(unicodedata.normalize("NFC", text)).pattern
    return list(dict.fromkeys(re.findall(rf"(?i)(?<!\w){pattern}(?![\w\u0300-\u036f])", passage)))


def respelt(text: str, passage: str) -> str:
    """As the passage spells it, if that is in one way alone. Otherwise as it is."""
    found = [] if text.strip() in passage else spellings(text, passage)
    return found[0] if len(found) == 1 else text


def cause(text: str, passage: str) -> str:
    """Why an answer is not in its passage, where that can be told."""
    if found := spellings(text, passage):
        return f"the passage has {' and '.join(map(repr, found[:2]))}"
    pieces = question.pieces(text)
    lacking = [piece for piece in pieces if respelt(piece, passage) not in passage]
    if 0 < len(lacking) < len(pieces):
        return f"of its parts, the passage lacks {', '.join(map(repr, lacking))}"
    listed = [each for each in re.split(r", (?:and )?| and ", text) if each]
    if len(listed) > 1 and all(each in passage for each in listed):
        return "if these are several answers, give them as a list or, in a table, with semicolons between them"
    return ""
