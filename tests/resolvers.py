"""Stand-ins for a resolver."""

import collections
import re

from corefqa_jax.core.resolver.clusters import Cluster
from corefqa_jax.inference import resolving

PRONOUNS = {"Ada": "she|her|herself", "Bo": "he|him|his"}


class AdaAndBo:
    """Takes every "she" for the first Ada of its text, and every "he" for Bo."""

    def __init__(self):
        self.calls = []

    def clusterings(self, texts, on_progress=None):
        self.calls.append(read := [])
        for text in texts:
            read.append(text)
            on_progress(len(text))
            yield [
                Cluster(places, (0.9,) * len(places), named.span())
                for name, forms in PRONOUNS.items()
                if (named := re.search(rf"\b{name}\b", text))
                and (places := tuple(each.span() for each in re.finditer(rf"(?i)\b({name}|{forms})\b", text)))
            ]


def resolved(marked, members=None, score=0.9, members_score=1.0):
    """In "{0=Ada} lost {0 her} key", a number is a cluster, and "=" marks its name."""
    text, opened, places, names = "", [], collections.defaultdict(list), {}
    for piece in re.split(r"(\{\d[ =]|\})", marked):
        if piece == "}":
            number, is_name, start = opened.pop()
            places[number].append((start, len(text)))
            names |= {number: (start, len(text))} if is_name else {}
        elif piece.startswith("{"):
            opened.append((int(piece[1]), piece[2] == "=", len(text)))
        else:
            text += piece
    clusters = [
        Cluster(tuple(sorted(own)), (score,) * len(own), names.get(n), (members or {}).get(n, ()), members_score)
        for n, own in sorted(places.items())
    ]

    class Marked:
        def clusterings(self, texts, on_progress=None):
            assert list(texts) == [text]
            yield clusters

    return resolving.resolve_many(Marked(), [text])[0]
