"""When two passages are the same one: if they are equal, or if one is a near copy of the other.

Copies differ in spacing, case, quotation marks and accents, and often by a few words. So passages are compared by
their runs of eight letters, of which about 70% must be shared. A fingerprint is a MinHash of those (Broder 1997).
A copy that is cut short shares fewer, so a fingerprint also has a checksum of each end, and either is enough.
What many passages have, such as a footer, is no evidence.
"""

import base64
import functools
import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from data_prep.common import hashing

_RUN = 8
_HASHES, _LEAST_SHARED = 64, 0.7
_END_LETTERS = 150
_MANY, _MANY_SHARE = 20, 0.02
"""Passages: more than both this number and this share."""
_RUNS_AT_ONCE = 10_000
_NO_LETTER = re.compile(r"[\W_]+")
_EXACT_LENGTH = 12
"""That of a fingerprint in format 2 and before, which is a checksum and finds only equal passages."""

# Stored fingerprints depend on these, so they never change.
_MULTIPLIERS = np.array([int(hashing.digest(number)[:16], 16) | 1 for number in range(_HASHES)], np.uint64)
_BASE = np.uint64(0x9E3779B97F4A7C15)


def _runs(letters: str) -> np.ndarray:
    """A hash of each."""
    codes = np.frombuffer(letters.encode("utf-32-le"), "<u4").astype(np.uint64)
    hashes = np.zeros(len(codes) - _RUN + 1, np.uint64)
    for offset in range(_RUN):
        hashes = (hashes + codes[offset : offset + len(hashes)]) * _BASE
    return hashes ^ (hashes >> np.uint64(32))


@functools.lru_cache(maxsize=4096)
def fingerprint(passage: str) -> str:
    letters = _NO_LETTER.sub("", unicodedata.normalize("NFKD", passage).casefold()).ljust(_RUN)
    runs = _runs(letters)
    blocks = (runs[start : start + _RUNS_AT_ONCE, None] for start in range(0, len(runs), _RUNS_AT_ONCE))
    least = np.min([(block * _MULTIPLIERS).min(0) for block in blocks], 0)
    # A byte of each is enough. The highest ones of a minimum are nearly always 0.
    hashes = (least >> np.uint64(24)).astype(np.uint8).tobytes()
    ends = (
        hashlib.blake2b(end.encode(), digest_size=8).digest()
        for end in (letters[:_END_LETTERS], letters[-_END_LETTERS:])
    )
    return base64.b64encode(hashes + b"".join(ends)).decode()


def fingerprints(passages: Iterable[str]) -> set[str]:
    return set(map(fingerprint, set(passages)))


def _is_common(values: np.ndarray) -> np.ndarray:
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[index] > max(_MANY, _MANY_SHARE * len(values))


def _copies(hashes: np.ndarray, ends: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs [2, n]. Copies have some hashes in common, and so are neighbours in some order: few pairs are compared."""
    is_common, bands = np.apply_along_axis(_is_common, 0, hashes), hashes.view("<u4").T
    for band in range(len(bands)):
        order = np.lexsort(np.roll(bands, band, 0))
        first, second = pairs = np.stack([order[:-1], order[1:]])
        agree = hashes[first] == hashes[second]
        shared, differing = (agree & ~is_common[first]).sum(-1), (~agree).sum(-1)
        yield pairs[:, shared >= _LEAST_SHARED * (shared + differing)]
    for end in ends.T:
        order = np.argsort(end, kind="stable")
        first, second = pairs = np.stack([order[:-1], order[1:]])
        yield pairs[:, (end[first] == end[second]) & ~_is_common(end)[first]]


def _groups(given: Iterable[str]) -> dict[str, int]:
    """A number for each fingerprint, which copies share."""
    if len(prints := sorted(set(given))) < 2:
        return dict.fromkeys(prints, 0)
    from scipy.sparse import coo_array, csgraph

    decoded = np.frombuffer(b"".join(map(base64.b64decode, prints)), np.uint8).reshape(len(prints), -1)
    first, second = np.concatenate([*_copies(decoded[:, :_HASHES].copy(), decoded[:, _HASHES:].copy().view("<u8"))], 1)
    links = coo_array((np.ones(len(first)), (first, second)), shape=(len(prints), len(prints)))
    return dict(zip(prints, csgraph.connected_components(links, directed=False)[1].tolist(), strict=True))


def originals(passages: Iterable[str]) -> dict[str, str]:
    """For each passage, the one that stands for it and for all its copies, whatever their order."""
    print_of = {passage: fingerprint(passage) for passage in sorted(set(passages))}
    group_of = _groups(print_of.values())
    first_of: dict[int, str] = {}
    return {passage: first_of.setdefault(group_of[each], passage) for passage, each in print_of.items()}


def among(passages: Iterable[str], others: Collection[str]) -> set[str]:
    """Those of the passages that are the same as any of the `others`, which are given by their fingerprints."""
    if not others:
        return set()
    print_of = {passage: fingerprint(passage) for passage in set(passages)}
    sketches = [each for each in others if len(each) != _EXACT_LENGTH]
    group_of = _groups([*print_of.values(), *sketches])
    known = {group_of[each] for each in sketches}
    return {
        passage
        for passage, each in print_of.items()
        if group_of[each] in known or hashing.digest("".join(passage.split()))[:_EXACT_LENGTH] in others
    }
