"""Words that a corpus hides because it may not publish them, as GUM does its Reddit texts."""

import collections
import re
from collections.abc import Sequence

_MASK = re.compile(r"\W*+_[\W_]*|█[\W_]*|\*{3,}|[xX]{4,}|(?i:[\[<](?:word|mask|masked|redacted)[\]>])")
_LEAST_REPEATS = 5


def masked_words(words: Sequence[str]) -> frozenset[int]:
    """An underscore with no other mask beside it is left out, since that is how Project Gutenberg marks italics."""
    found = {at for at, word in enumerate(words) if _MASK.fullmatch(word)}
    # Whatever it looks like, a word that is most of a text is a mask.
    for word, count in collections.Counter(words).most_common(1):
        if count >= _LEAST_REPEATS and 2 * count > len(words):
            found |= {at for at, each in enumerate(words) if each == word}
    return frozenset(at for at in found if words[at] != "_" or at - 1 in found or at + 1 in found)


def is_mostly_masked(words: Sequence[str], masked: frozenset[int]) -> bool:
    readable = (at not in masked and any(map(str.isalnum, word)) for at, word in enumerate(words))
    return bool(masked) and len(masked) > sum(readable)
