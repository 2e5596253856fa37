"""Natural text from a corpus's bare words.

A detokeniser from a library returns a string and may rewrite words. Mentions need exact offsets, so this
only decides, for each word, whether a space follows.
"""

import re
from collections.abc import Iterator, Sequence

_ESCAPES = {
    **{"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"},
    **{"/.": ".", "/?": "?", "/-": "-", "``": "“", "''": "”", "`": "‘"},
}
_CLINGS_LEFT = re.compile(r"(?i)[.,;:!?%)\]}”’»…。，、！？]+|n['’]t|['’](s|m|d|re|ve|ll)")
_CLINGS_RIGHT = re.compile(r"(?i)[(\[{“‘«$£€]|(qu|[cdjlmnst])['’]")
_SPLIT_WORDS = {("gon", "na"), ("wan", "na"), ("got", "ta"), ("'t", "is"), ("'t", "was"), ("’t", "is"), ("’t", "was")}


def unescaped(word: str) -> str:
    """The word without the Penn Treebank's and OntoNotes' escapes."""
    return word[1:] if word[0] == "%" and word[1:].isalpha() else _ESCAPES.get(word, word)


def spaces_after(words: Sequence[str]) -> list[bool]:
    spaces = [True] * len(words)
    open_quotes: set[str] = set()
    for at, word in enumerate(words):
        before, after = words[at - 1] if at else "", words[at + 1] if at + 1 < len(words) else ""
        left, right = bool(_CLINGS_LEFT.fullmatch(word)), bool(_CLINGS_RIGHT.fullmatch(word))
        if word == "‘":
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


def sentence_starts(words: Sequence[str], spaces: Sequence[bool]) -> Iterator[int]:
    """For a corpus with no sentence breaks. An abbreviation keeps its dot, so a lone one ends a sentence."""
    ended = False
    for at, word in enumerate(words[:-1]):
        ended = not word.strip(".!?。！？") or (ended and word in "\"'”’)]")
        if ended and spaces[at] and not words[at + 1][0].islower():
            yield at + 1
