"""A plain text whose mentions are [start, end) in characters, as fastcoref writes them."""

import bisect
import itertools
import re
from collections.abc import Sequence

from data_prep.common import sentences
from data_prep.coref import spacing
from data_prep.coref.document import Builder
from data_prep.errors import InputError
from data_prep.parsing.fields import Fields
from data_prep.qa import offsets

_ABBREVIATION = "|".join(map(re.escape, sorted(sentences.ABBREVIATIONS)))
_WORD = re.compile(rf"(?:{_ABBREVIATION}|[A-Z])\.|\w+(?:[-.,'’]\w+)*|\S")


def _splits_word(text: str, at: int) -> bool:
    return offsets.splits_word(text, at) and not spacing.is_unspaced([text[at - 1 : at + 1]])


def add(builder: Builder, fields: Fields, clusters: Sequence[Sequence[Sequence[int]]]) -> None:
    """Words are parted wherever a mention starts or ends."""
    text, spans = fields.text("text"), [span for cluster in clusters for span in cluster]
    for start, end in spans:
        if not 0 <= start < end <= len(text) or text[start:end].isspace():
            raise InputError(f"{fields.place}: {[start, end]} is no span of a text of {len(text):,} characters.")
    for key in filter(fields.get, ("clusters_strings", "clusters_str")):
        if fields.get(key) != [[text[start:end] for start, end in cluster] for cluster in clusters]:
            raise InputError(
                f"{fields.place}: {key} is not what the offsets give. They must count the text's characters."
            )
    inside = [span for span in spans if any(_splits_word(text, at) for at in span)]
    if len(inside) > len(spans) / 10:
        raise InputError(
            f"{fields.place}: {len(inside)} of its {len(spans)} mentions start or end inside a word, such as "
            f"{text[slice(*inside[0])]!r:.40}. Beside a text, a mention is its first character and the one after its "
            "last. If these count words, give the words as `sentences`."
        )
    builder.given_text = text
    edges = itertools.pairwise(sorted({0, len(text), *itertools.chain(*spans)}))
    words = [word for start, end in edges for word in _WORD.finditer(text, start, end)]
    for word in words:
        builder.add_word(word[0], space_after=text[word.end() : word.end() + 1].isspace())
    starts = [word.start() for word in words]
    for entity, cluster in enumerate(clusters):
        for start, end in cluster:
            span = bisect.bisect_left(starts, start), bisect.bisect_left(starts, end)
            builder.add_mention(str(entity), span, fields.place)
