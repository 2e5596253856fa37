"""A passage as tokens, and the way between tokens and characters. Ranges are [start, end)."""

import dataclasses
import functools
import unicodedata

import numpy as np

Range = tuple[int, int]


def _joins_word(character: str) -> bool:
    # Chinese and Japanese put no spaces between words, so a run of their letters would be a whole clause.
    return unicodedata.category(character)[0] in "LNM" and unicodedata.east_asian_width(character) != "W"


@dataclasses.dataclass(frozen=True, eq=False)
class Passage:
    """Token i is `text[starts[i]:ends[i]]`, without its spaces. The tokens of one character share a range."""

    text: str
    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def from_offsets(cls, text: str, ids: list[int], offsets: list[Range]) -> "Passage":
        starts, ends = np.array(offsets, np.int32).reshape(-1, 2).T
        characters = np.frombuffer(text.encode("utf-32-le"), "<U1")
        visible = np.flatnonzero(~np.strings.isspace(characters))
        first, after = np.searchsorted(visible, starts), np.searchsorted(visible, ends)
        padded = np.append(visible, 0)
        starts = np.where(after > first, padded[first], ends).astype(np.int32)
        ends = np.where(after > first, padded[after - 1] + 1, ends).astype(np.int32)
        return cls(text, np.array(ids, np.int32), starts, ends)

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def visible(self) -> np.ndarray:
        """Which tokens hold more than white space. Only these may start or end an answer."""
        return self.ends > self.starts

    @functools.cached_property
    def words(self) -> np.ndarray:
        """Each token's word number. A word is a run of letters and digits; words that share a token merge."""
        continues = np.zeros(len(self), bool)
        continues[1:] = self.visible[1:] & self.visible[:-1] & (self.starts[1:] <= self.ends[:-1])
        for i in np.flatnonzero(continues):
            at = self.starts[i]
            continues[i] = at < self.ends[i - 1] or all(map(_joins_word, self.text[at - 1 : at + 1]))
        return np.cumsum(~continues)

    def tokens_of(self, characters: Range) -> Range | None:
        """The tokens that overlap the characters; None if the tokenizer dropped them all."""
        found = np.flatnonzero(self.visible & (self.ends > characters[0]) & (self.starts < characters[1]))
        return (int(found[0]), int(found[-1]) + 1) if len(found) else None

    def characters_of(self, tokens: Range) -> Range:
        return int(self.starts[tokens[0]]), int(self.ends[tokens[1] - 1])

    def whole_words_of(self, tokens: Range) -> Range:
        """The characters of the words that the tokens are part of."""
        first, after = np.searchsorted(self.words, [self.words[tokens[0]], self.words[tokens[1] - 1] + 1]).tolist()
        return self.characters_of((first, after))

    def part(self, tokens: Range) -> "Passage":
        """Those tokens alone. Their characters still count from the start of the whole text."""
        return Passage(self.text, *(each[slice(*tokens)] for each in (self.ids, self.starts, self.ends)))

    def occurrences(self, text: str, within: Range) -> list[Range]:
        """The tokens of each occurrence of `text` as whole words, `within` a range of tokens."""
        found = []
        at, stop = self.characters_of(within)
        while text and (at := self.text.find(text, at, stop)) >= 0:
            characters = at, at + len(text)
            if (tokens := self.tokens_of(characters)) and self.characters_of(tokens) == characters:
                first, after = tokens
                starts_a_word = first == 0 or self.words[first - 1] != self.words[first]
                if starts_a_word and (after == len(self) or self.words[after] != self.words[after - 1]):
                    found.append(tokens)
            at += 1
        return found
