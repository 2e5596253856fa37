"""What kind of expression a mention is: a pronoun, a description or a name."""

import enum
import functools
import re
from collections.abc import Sequence

from data_prep.coref.document import Document, Span
from data_prep.errors import InputError

_PERSONAL = """
    i me my mine myself we us our ours ourself ourselves you your yours yourself yourselves
    he him his himself she her hers herself it its itself
    they them their theirs themself themselves theirself theirselves thou thee thy thine thyself ye
"""
_OTHERS = """
    this that these those there yon yonder nobody nothing none all another any as aught both each either enough
    few idem many most naught neither nought one other others ought several some somewhat such suchlike
    what whatever whatnot whatsoever whence whether which whichever whichsoever who whoever whom whomever whomso
    whomsoever whose whosesoever whosever whoso whosoever where wherever wheresoever
"""
# The 121 of the paper's code.
PRONOUNS = frozenset(
    [
        *_PERSONAL.split(),
        *_OTHERS.split(),
        *(a + b for a in ("any", "every", "some") for b in ("body", "one", "thing")),
        *("where" + b for b in ("by", "from", "in", "into", "of", "on", "to", "unto", "with", "withal")),
        *("no one", "each other", "one another"),
    ]
)
# What their list lacks, and would otherwise be taken for an answer.
_MORE_PRONOUNS = frozenset(["here", "'s", "’s", "'em", "’em", "em", "ya", "yer", "y'all", "oneself", "one's", "one’s"])
_ACRONYMS = ("US", "IT", "WHO")
# Universal Dependencies, the Penn and Chinese Treebanks, and German's STTS.
_PRONOUN_TAGS = ("PRON", "DET", "PRP", "WP", "PN", "PPER", "PPOS", "PRF", "PDS", "PREL", "PIS")
_NAME_TAGS = ("PROPN", "NNP", "NR", "NE")
_COMMON_ENGLISH = frozenset([*_PERSONAL.split(), "the", "of", "and", "to", "that", "with", "for", "is", "was", "at"])


class Kind(enum.IntEnum):
    """From least informative to most."""

    PRONOUN = 0
    DESCRIPTION = 1
    NAME = 2


def is_english_pronoun(text: str) -> bool:
    return text not in _ACRONYMS and (text.casefold() in PRONOUNS or text.casefold() in _MORE_PRONOUNS)


def looks_english(documents: Sequence[Document]) -> bool:
    """These words are a quarter of English prose, and at most 5% of its neighbours'."""
    words = [word.lower() for document in documents for word in document.words]
    return len(words) < 8 or sum(word in _COMMON_ENGLISH for word in words) > 0.07 * len(words)


def without_possessive(text: str) -> str:
    return re.sub(r"(?<=\w)['’]s?$", "", text)


class Classifier:
    """Tells the kinds of one document's mentions."""

    def __init__(self, document: Document) -> None:
        self._document = document
        if not document.english and not any(document.tags):
            raise InputError(
                f"{document.place}: this corpus does not look like English, and has no part-of-speech column. "
                "Only English pronouns are known, so other languages need that column. For English, pass --english."
            )

    @functools.cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(self._document.words)

    def kind(self, span: Span) -> Kind:
        document = self._document
        words, tags = document.words[slice(*span)], document.tags[slice(*span)]
        if document.english and is_english_pronoun(document.text_of(span)):
            return Kind.PRONOUN
        if len(words) == 1 and tags[0].startswith(_PRONOUN_TAGS):
            return Kind.PRONOUN
        # Articles, particles and possessive endings say nothing either way.
        main = [
            (w, t) for w, t in zip(words, tags, strict=True) if w[0].isalpha() and w.lower() not in ("the", "of", "de")
        ]
        if any(tags):
            is_name = bool(main) and main[-1][1].startswith(_NAME_TAGS) and main[0][0][0].isupper()
        else:
            # A capital that only opens a sentence makes no name of a word that is also written without one.
            opens = len(words) == 1 and span[0] == document.words_of(document.sentences_of(span))[0]
            is_name = (
                bool(main) and all(w[0].isupper() for w, _ in main) and not (opens and words[0].lower() in self._words)
            )
        return Kind.NAME if is_name else Kind.DESCRIPTION
