"""The paper's declarative queries: the sentence itself, with the anaphor marked."""

from collections.abc import Sequence

from data_prep.conversion.pairs import Pair
from data_prep.example import ANAPHOR_CLOSE, ANAPHOR_OPEN


def write(pairs: Sequence[Pair]) -> list[str]:
    sentences = (pair.document.around(pair.anaphor) for pair in pairs)
    return [f"{before}{ANAPHOR_OPEN} {anaphor} {ANAPHOR_CLOSE}{after}" for before, anaphor, after in sentences]
