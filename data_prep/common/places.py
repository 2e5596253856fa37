"""Where in its passage a page marks an answer that has no offset. Ranges count characters, as [start, end)."""

import functools
import re

Range = tuple[int, int]

_ALIKE = {each: f"[{kind}]" for kind in ("'‘’ʼ", '"“”„', "-‐‑–—") for each in kind}


def is_whole(passage: str, place: Range) -> bool:
    """Whether it cuts no word. Scripts without capitals often put no space between words, and so are not judged."""
    edges = (passage[at - 1 : at + 1] for at in place if 0 < at < len(passage))
    return not any(all(each.isdigit() or each.lower() != each.upper() for each in edge) for edge in edges)


@functools.lru_cache(maxsize=1024)
def _pattern(text: str) -> re.Pattern[str]:
    words = ("".join(_ALIKE.get(each) or re.escape(each) for each in word) for word in text.split())
    return re.compile(r"\s+".join(words), re.IGNORECASE)


def find(text: str, passage: str, within: Range | None = None) -> Range | None:
    """Its first place as whole words, in any case and spacing, and with any kind of quotation mark or dash."""
    start, end = within or (0, len(passage))
    while text.strip() and (match := _pattern(text).search(passage, start, end)):
        if is_whole(passage, match.span()):
            return match.span()
        start = match.start() + 1
    return None


def of_answer(text: str, start: int | None, passage: str) -> Range | None:
    return find(text, passage) if start is None else (start, start + len(text))
