"""Which of an entity's mentions names it best."""

import collections
import re
from collections.abc import Sequence

from corefqa_jax.core.batching.passage import Range
from data_prep.coref import mentions
from data_prep.coref.mentions import Kind

PRONOUN, DESCRIPTION, BRACKETED_NAME, MAIN_NAME = range(4)
"""The ranks of mentions, as names."""

_TITLES = frozenset("mr mrs ms miss dr prof sir lady lord madame master uncle aunt".split())
_DETERMINERS = frozenset("the this that these those".split())
_OFFICES = frozenset(
    """
    admiral ambassador bishop captain ceo chair chairman chairwoman chancellor chief coach colonel commander
    commissioner dean director doctor emperor executive founder general governor inspector judge justice king
    lieutenant manager mayor minister officer president prince princess professor queen secretary senator sergeant
    """.split()
)
_INTRODUCED = re.compile(r"(?:(?!who |that |which )[\w-]+ ){1,4}(?:named|called) ([^\W\d_][\w.'’ -]*)")
_OPENS_A_BRACKET = re.compile(r"""[(\[]["'“‘]?$""")


def bare(text: str, mention: Range) -> Range:
    """The "Bram" of "Bram's", and of "a fisherman named Bram"."""
    words = mentions.without_possessive(text[slice(*mention)])
    called = _INTRODUCED.fullmatch(words)
    is_introduced = called and mentions.kind_of_text(called[1]) == Kind.NAME
    return mention[0] + (called.start(1) if called and is_introduced else 0), mention[0] + len(words)


def rank(text: str, mention: Range) -> int:
    """An office, such as "the President", counts as a description."""
    words = text[slice(*bare(text, mention))]
    kind = mentions.kind_of_text(words)
    if kind == Kind.PRONOUN:
        return PRONOUN
    if kind == Kind.DESCRIPTION or words.split()[-1].casefold() in _OFFICES:
        return DESCRIPTION
    return BRACKETED_NAME if _OPENS_A_BRACKET.search(text, max(mention[0] - 2, 0), mention[0]) else MAIN_NAME


def is_short_for(mention: str, name: str) -> bool:
    """As "Ms. Lee" is for "Ada Lee" and for itself, but not for "Mr. Lee"."""
    short, full = (set(re.findall(r"\w+", each.casefold())) for each in (mention, name))
    titles = short & _TITLES, full & _TITLES
    own = short - _TITLES - _OFFICES - _DETERMINERS
    return bool(own) and own <= full and (not all(titles) or titles[0] == titles[1])


def best_name(text: str, cluster: Sequence[Range]) -> Range | None:
    """The first of the best rank, of those that share a word with the commonest.

    The first is mostly the fullest. But in a long text, it may be a stray mention of someone else.
    """
    ranks = [rank(text, mention) for mention in cluster]
    if not (best := max(ranks)):
        return None
    names = [bare(text, mention) for mention, own in zip(cluster, ranks, strict=True) if own == best]
    if best == DESCRIPTION:
        return names[0]
    last_words = collections.Counter(text[slice(*name)].split()[-1].casefold() for name in names)
    commonest = last_words.most_common(1)[0][0]
    return next(name for name in names if commonest in text[slice(*name)].casefold().split())
