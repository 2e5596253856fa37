"""Natural text from a corpus's bare words.

A detokeniser from a library returns a string and may rewrite words. Mentions need exact offsets, so this
only decides, for each word, whether a space follows.
"""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from data_prep.common import sentences

_ESCAPES = {
    **{"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"},
    **{"/.": ".", "/?": "?", "/-": "-", "``": "“", "''": "”", "`": "‘"},
}
_CLINGS_LEFT = re.compile(r"(?i)[.,;:!?%)\]}”’»…。，、！？]+|n['’]t|['’](s|m|d|re|ve|ll)")
_CLINGS_RIGHT = re.compile(r"(?i)[(\[{“‘«$£€]|(qu|[cdjlmnst])['’]")
_SPLIT_WORDS = {("gon", "na"), ("wan", "na"), ("got", "ta"), ("'t", "is"), ("'t", "was"), ("’t", "is"), ("’t", "was")}
_BEFORE_APOSTROPHE = ("O", "o", "D", "L", "Qu", "qu", *"cdjlmn")
_AFTER_APOSTROPHE = ("s", "t", "m", "d", "re", "ve", "ll")
# Chinese characters and kana, with their punctuation. Korean has spaces.
_UNSPACED = re.compile("[\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]")


def is_unspaced(words: Sequence[str]) -> bool:
    """Whether most are in a script that puts no spaces between words."""
    return 2 * sum(not word.isascii() and bool(_UNSPACED.search(word)) for word in words) > len(words)


def unescaped(word: str) -> str:
    """The word without the Penn Treebank's and OntoNotes' escapes."""
    return word[1:] if word[0] == "%" and word[1:].isalpha() else _ESCAPES.get(word, word)


def spaces_after(words: Sequence[str]) -> list[bool]:
    if is_unspaced(words):
        pairs = itertools.zip_longest(words, words[1:], fillvalue="")
        return [all(edge.isascii() and edge.isalnum() for edge in (word[-1:], after[:1])) for word, after in pairs]
    spaces = [True] * len(words)
    open_quotes: set[str] = set()
    for at, word in enumerate(words):
        before, after = words[at - 1] if at else "", words[at + 1] if at + 1 < len(words) else ""
        left, right = bool(_CLINGS_LEFT.fullmatch(word)), bool(_CLINGS_RIGHT.fullmatch(word))
        is_elided = before in _BEFORE_APOSTROPHE and after[:1].isalpha()
        if word in ("'", "’") and (is_elided or (before[-1:].isalnum() and after.lower() in _AFTER_APOSTROPHE)):
            left = right = True
        elif word == "‘":
            open_quotes.add("'")
        elif word in ('"', "'"):
            # Speech over several paragraphs reopens its quotes, so the neighbours overrule the count.
            possessive = word == "'" and word not in open_quotes and before.endswith("s")
            left = possessive or not after or after in ".,;:)" or (word in open_quotes and before != ":")
            right = not left
            (open_quotes.discard if left else open_quotes.add)(word)
        elif word in ("-", "/"):
            left = right = before[-1:].isalnum() and after[:1].isalnum()
        if at and (left or (before.lower(), word.lower()) in _SPLIT_WORDS):
            spaces[at - 1] = False
        if right:
            spaces[at] = False
    return spaces


def mover(source: str, target: str) -> Callable[[tuple[int, int]], tuple[int, int]]:
    """Takes a [start, end) of one text to the same characters in another, which differs only in its spacing."""
    old, new = ([found.start() for found in re.finditer(r"\S", text)] for text in (source, target))

    def move(span: tuple[int, int]) -> tuple[int, int]:
        return new[bisect.bisect_left(old, span[0])], new[bisect.bisect_left(old, span[1]) - 1] + 1

    return move


def sentence_starts(words: Sequence[str], spaces: Sequence[bool]) -> Iterator[int]:
    """For a corpus with no sentence breaks. Most abbreviations keep their dot, so a lone one ends a sentence."""
    ended, unspaced = False, is_unspaced(words)
    for at, word in enumerate(words[:-1]):
        ended = not word.strip(".!?。！？") or (ended and word in "\"'”’)]」』）")
        if at and word == "." and words[at - 1] in sentences.ABBREVIATIONS:
            ended = False
        is_parted = words[at + 1] not in "”’」』）" if unspaced else spaces[at]
        if ended and is_parted and not words[at + 1][0].islower():
            yield at + 1
