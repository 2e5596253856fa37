"""What a text's words alone say of each token: where a mention may lie, and what makes two mentions look alike."""

import functools
import zlib

import numpy as np

from corefqa_jax.core.batching.passage import Passage

_PRONOUN_FORMS = (
    "he him his himself",
    "she her hers herself",
    "it its itself",
    "they them their theirs themself themselves",
    "i me my mine myself",
    "we us our ours ourselves",
    "you your yours yourself yourselves thou thee thy thine thyself ye",
)
NO_PRONOUN, HE, SHE, IT, THEY = range(5)
"""A pronoun's number is that of its line above, from 1."""
_PRONOUNS = {form: number for number, forms in enumerate(_PRONOUN_FORMS, 1) for form in forms.split()}
_ACRONYMS = ("US", "IT")
_IGNORED = frozenset("the a an this that these those s 's mr mrs ms miss dr sir".split())
"""In matching, so that "the Lees" is like "Lees", and "Mr. Lee's" like "Lee"."""


@functools.lru_cache(maxsize=2**16)
def _traits(word: str) -> tuple[int, int, bool, bool]:
    """Its hash or 0 if it is ignored, its number as a pronoun, and whether it has a quotation mark, and a stop."""
    folded = word.casefold()
    pronoun = NO_PRONOUN if word in _ACRONYMS else _PRONOUNS.get(folded, NO_PRONOUN)
    counts = folded not in _IGNORED and any(map(str.isalnum, word))
    hashed = pronoun or counts * (zlib.crc32(folded.encode()) >> 1)
    return hashed, pronoun, any(mark in word for mark in '"“”'), any(mark in word for mark in ".!?:")


def features(passage: Passage) -> dict[str, np.ndarray]:
    """One value a token.

    Returns:
        `opens` and `closes` a word; its number as a `pronoun`; its `position` and `sentence`; its `turn`,
        which counts quotation marks; the hashes of the `first_word` from it on and of the `last_word` up to it; and
        the sums of all hashes `before` it and `through` it, whose difference is the hash of a span.
    """
    numbers = passage.words - 1
    opens, closes = np.diff(numbers, prepend=-1) != 0, np.diff(numbers, append=-1) != 0
    starts, ends = passage.starts[opens].tolist(), passage.ends[closes].tolist()
    traits = [_traits(passage.text[start:end]) for start, end in zip(starts, ends, strict=True)]
    hashes, pronouns, quotes, stops = np.array(traits, np.int32).reshape(-1, 4).T

    counted = np.flatnonzero(hashes)
    padded = np.concatenate([[0], hashes[counted], [0]])
    word_numbers = np.arange(len(hashes))
    through = np.cumsum(hashes, dtype=np.int32)  # It wraps around, which leaves the differences as they are.
    by_word = {
        "pronoun": pronouns,
        "sentence": np.cumsum(stops) - stops,
        "turn": np.cumsum(quotes),
        "first_word": padded[np.searchsorted(counted, word_numbers) + 1],
        "last_word": padded[np.searchsorted(counted, word_numbers, "right")],
        "before": through - hashes,
        "through": through,
    }
    by_token = {name: values[numbers] for name, values in by_word.items()}
    by_token["position"] = np.arange(len(passage))
    edges = {"opens": opens & passage.visible, "closes": closes & passage.visible}
    return edges | {name: values.astype(np.int32) for name, values in by_token.items()}
