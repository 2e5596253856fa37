"""Answers that someone typed, and that miss their passage by a little."""

import re
import unicodedata

from data_prep.qa import question

_TYPED_ALIKE = ("'‘’ʼ", '"“”„', "-‐‑–—")
_LONGEST = 300  # Characters. A longer answer was pasted and not typed, and its pattern would be slow to compile.


def _pattern_of(character: str) -> str:
    if alike := next((each for each in _TYPED_ALIKE if character in each), None):
        return f"[{re.escape(alike)}]"
    decomposed = unicodedata.normalize("NFD", character)
    return re.escape(character) if decomposed == character else f"(?:{re.escape(character)}|{re.escape(decomposed)})"


def spellings(text: str, passage: str) -> list[str]:
    """The passage's whole words that are the text but for case, spacing, or the form of quotes, dashes and accents."""
    if not text.strip() or len(text) > _LONGEST:
        return []
    words = ("".join(map(_pattern_of, word)) for word in unicodedata.normalize("NFC", text).split())
    pattern = r"\s+".join(words)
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
