"""Finding a text in a passage, however it was typed. Ranges count characters, as [start, end)."""

import functools
import re
import unicodedata

Range = tuple[int, int]

_ALIKE = {each: f"[{kind}]" for kind in ("'‘’ʼ", '"“”„', "-‐‑–—") for each in kind}


def is_whole(passage: str, span: Range) -> bool:
    """Whether it cuts no word. Scripts without capitals often put no space between words, and so are not judged."""
    edges = (passage[at - 1 : at + 1] for at in span if 0 < at < len(passage))
    return not any(all(each.isdigit() or each.lower() != each.upper() for each in edge) for edge in edges)


def _forms(character: str) -> str:
    decomposed = unicodedata.normalize("NFD", character)
    if decomposed != character:
        return f"(?:{re.escape(character)}|{re.escape(decomposed)})"
    return _ALIKE.get(character) or re.escape(character)


@functools.lru_cache(maxsize=1024)
def pattern(text: str) -> re.Pattern[str]:
    """For the text in any case and spacing, and with any form of its quotation marks, dashes and accents."""
    words = ("".join(map(_forms, word)) for word in text.split())
    return re.compile(r"\s+".join(words), re.IGNORECASE)


def find(text: str, passage: str, within: Range | None = None) -> Range | None:
    """The first occurrence of its `pattern` as whole words."""
    start, end = within or (0, len(passage))
    while text.strip() and (match := pattern(text).search(passage, start, end)):
        if is_whole(passage, match.span()):
            return match.span()
        start = match.start() + 1
    return None


def of_answer(text: str, start: int | None, passage: str) -> Range | None:
    return find(text, passage) if start is None else (start, start + len(text))
