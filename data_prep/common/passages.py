"""When two passages are the same one: if they are equal, or if one is a near copy of the other.

Copies differ in spacing, case, quotation marks and accents, and often by a few words. So passages are compared by
their runs of eight letters, of which about 70% must be shared. A fingerprint is a MinHash of those (Broder 1997).
"""

import base64
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from data_prep.common import hashing

_RUN = 8
_HASHES, _LEAST_AGREEING = 64, 45
_RUNS_AT_ONCE = 10_000
_NO_LETTER = re.compile(r"[\W_]+")
_EXACT_LENGTH = 12
"""That of a fingerprint in format 2 and before, which is a checksum and finds only equal passages."""

# Stored fingerprints depend on these, so they never change.
_MULTIPLIERS = np.array([int(hashing.digest(number)[:16], 16) | 1 for number in range(_HASHES)], np.uint64)
_BASE = np.uint64(0x9E3779B97F4A7C15)


def _runs(passage: str) -> np.ndarray:
    """A hash of each run of letters and digits, read without anything that stands between them."""
    letters = _NO_LETTER.sub("", unicodedata.normalize("NFKD", passage).casefold()).ljust(_RUN)
    codes = np.frombuffer(letters.encode("utf-32-le"), "<u4").astype(np.uint64)
    hashes = np.zeros(len(codes) - _RUN + 1, np.uint64)
    for offset in range(_RUN):
        hashes = (hashes + codes[offset : offset + len(hashes)]) * _BASE
    return hashes ^ (hashes >> np.uint64(32))


def fingerprint(passage: str) -> str:
    runs = _runs(passage)
    blocks = (runs[start : start + _RUNS_AT_ONCE, None] for start in range(0, len(runs), _RUNS_AT_ONCE))
    least = np.min([(block * _MULTIPLIERS).min(0) for block in blocks], 0)
    # A byte of each is enough. The highest ones of a minimum are nearly always 0.
    return base64.b64encode((least >> np.uint64(24)).astype(np.uint8).tobytes()).decode()


def fingerprints(passages: Iterable[str]) -> set[str]:
    return set(map(fingerprint, set(passages)))


def _groups(prints: Sequence[str]) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph

    hashes = np.frombuffer(b"".join(map(base64.b64decode, prints)), np.uint8).reshape(len(prints), _HASHES)
    bands = hashes.view("<u4").T
    firsts, seconds = [], []
    # Near copies have some bands in common, and so are neighbours in some order. Not all pairs need comparing.
    for band in range(len(bands)):
        order = np.lexsort(np.roll(bands, band, 0))
        alike = (hashes[order[:-1]] == hashes[order[1:]]).sum(-1) >= _LEAST_AGREEING
        firsts.append(order[:-1][alike])
        seconds.append(order[1:][alike])
    pairs = np.concatenate(firsts), np.concatenate(seconds)
    links = coo_array((np.ones(len(pairs[0])), pairs), shape=(len(prints), len(prints)))
    return csgraph.connected_components(links, directed=False)[1]


def originals(passages: Iterable[str]) -> dict[str, str]:
    """For each passage, the one that stands for it and for all its copies, whatever their order."""
    distinct = sorted(set(passages))
    groups = _groups(list(map(fingerprint, distinct))).tolist() if distinct else []
    first_of: dict[int, str] = {}
    return {passage: first_of.setdefault(group, passage) for passage, group in zip(distinct, groups, strict=True)}


def among(passages: Iterable[str], others: Collection[str]) -> set[str]:
    """Those of the passages that are the same as any of the `others`, which are given by their fingerprints."""
    if not others or not (distinct := sorted(set(passages))):
        return set()
    sketches = sorted(each for each in others if len(each) != _EXACT_LENGTH)
    groups = _groups([*map(fingerprint, distinct), *sketches]).tolist()
    known = set(groups[len(distinct) :])
    return {
        passage
        for passage, group in zip(distinct, groups, strict=False)
        if group in known or hashing.digest("".join(passage.split()))[:_EXACT_LENGTH] in others
    }
