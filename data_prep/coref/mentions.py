"""What kind of expression a mention is: a pronoun, a description or a name."""

import collections
import enum
import functools
import re
from collections.abc import Iterable, Sequence

from data_prep.coref import tagsets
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
_ANY_PERSON = frozenset(_PERSONAL.split())
_FORMS = [
    forms.split()
    for forms in (
        "he him his himself",
        "she her hers herself",
        "it its itself",
        "they them their theirs themself themselves",
    )
]
THIRD_PERSON, PLURAL = frozenset(form for forms in _FORMS for form in forms), "they"
_TITLES = dict.fromkeys("mr sir lord uncle".split(), "he") | dict.fromkeys(
    "mrs ms miss lady madame aunt".split(), "she"
)
_NOUNS = {
    **dict.fromkeys("man boy gentleman father son brother husband uncle nephew king".split(), "he"),
    **dict.fromkeys("woman girl lady mother daughter sister wife aunt niece queen".split(), "she"),
}
_ADDRESS = re.compile(
    r"(?i)((my|your|oh?|dear|dearest|good|kind|poor|young|old|little) )*"
    r"(sirs?|sire|sirrah|madam|madame|ma['’]am|mum|miss|missus|mister|master|mistress|mademoiselle|monsieur|sah|"
    r"gentlemen|dear|dearest|dearie|deary|darling|sweetheart|mate|guv['’]?nor|milord|milady)"
    r"|my ((dear|dearest|good|poor|young|old|little) )*(fellow|chap|lord|lady|love|boy|lad|pet)|my (dear|dearest) \w+"
    r"|your (honou?r|majesty|highness|grace|excellency|lordship|ladyship|worship|reverence)"
)
_EMPTY_PRONOUNS = ("*pro*", "*PRO*", "*")
"""How treebanks write a pronoun that is left unsaid."""
_ACRONYMS = ("US", "IT", "WHO")
_IN_NAMES = ("the", "of", "de", "and", "van", "von")
_COMMON_ENGLISH = frozenset([*_ANY_PERSON, "the", "of", "and", "to", "that", "with", "for", "is", "was", "at"])


class Kind(enum.IntEnum):
    """From least informative to most."""

    PRONOUN = 0
    DESCRIPTION = 1
    NAME = 2


def is_english_pronoun(text: str) -> bool:
    return text not in _ACRONYMS and (text.casefold() in PRONOUNS or text.casefold() in _MORE_PRONOUNS)


def is_third_person(text: str) -> bool:
    return text not in _ACRONYMS and text.casefold() in THIRD_PERSON


def gender_of(pronoun: str) -> str:
    """That of a third-person pronoun, as its subject form: he, she, it or they."""
    return next(forms[0] for forms in _FORMS if pronoun.casefold() in forms)


def stated_gender(text: str) -> str | None:
    """That of a mention which opens with a title, or is short and ends in such a noun as "girl"."""
    words = re.findall(r"\w+", text.casefold())
    if not words or "and" in words:
        return None
    if words[0] in _TITLES and "s" not in words:  # The title of "Mr. Lee's wife" is not hers.
        return _TITLES[words[0]]
    return _NOUNS.get(words[-1]) if len(words) <= 3 and kind_of_text(text) != Kind.NAME else None


def personal_places(text: str) -> list[tuple[int, int]]:
    """The characters of each such pronoun: that of "he'd" and of "_her_", but not of "she-wolf" or of an address."""
    words = re.finditer(r"[^\W_]+(?:(?:[-@]|\.(?=[a-z]))[^\W_]+)*", text)
    return [word.span() for word in words if word[0].casefold() in _ANY_PERSON and word[0] not in _ACRONYMS]


def third_person_places(text: str) -> list[tuple[int, int]]:
    return [(start, end) for start, end in personal_places(text) if is_third_person(text[start:end])]


def is_form_of_address(text: str) -> bool:
    """Such as "sir" or "my dear fellow", which say no more of who is meant than "you" does."""
    return bool(_ADDRESS.fullmatch(text))


@functools.lru_cache(maxsize=2**16)
def kind_of_text(text: str) -> Kind:
    """For English that has no tags and no sentence breaks. A name is whatever has a capital on each main word."""
    if is_english_pronoun(text) or is_form_of_address(text):
        return Kind.PRONOUN
    words = [word for word in text.split() if word[0].isalpha() and word.lower() not in _IN_NAMES]
    return Kind.NAME if words and all(word[0].isupper() for word in words) else Kind.DESCRIPTION


def are_english(words: Sequence[str]) -> bool:
    """The common words are a quarter of English prose, and at most 5% of its neighbours'."""
    return len(words) < 8 or sum(word.lower() in _COMMON_ENGLISH for word in words) > 0.07 * len(words)


def looks_english(documents: Sequence[Document]) -> bool:
    return are_english([word for each in documents for at, word in enumerate(each.words) if at not in each.masked])


def without_possessive(text: str) -> str:
    return re.sub(r"(?<=\w)['’]s?$", "", text)


def commonest_tags(tags: Iterable[str]) -> str:
    commonest = [tag for tag, _ in collections.Counter(filter(None, tags)).most_common(12)]
    return f"Its commonest tags are {', '.join(commonest) or 'none'}."


class Classifier:
    """Tells the kinds of one document's mentions."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._tag_set = document.tag_set if any(document.tags) else None
        if document.english or self._tag_set:
            return
        if not any(document.tags):
            raise InputError(
                f"{document.place}: this corpus does not look like English, and has no part-of-speech column. "
                "Only English pronouns are known, so other languages need that column. For English, pass --english."
            )
        raise InputError(
            f"{document.place}: this corpus does not look like English, and its tag set is not that of "
            f"{', '.join(tagsets.NAMES[:-1])} or {tagsets.NAMES[-1]}. {commonest_tags(document.tags)} "
            "Say how the tags of pronouns start, as in --pronoun-tags PRO,DET:POS."
        )

    @functools.cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(self._document.words)

    def _is_headed_by_a_pronoun(self, span: Span, tag_set: tagsets.TagSet) -> bool:
        """Without a tree, that is a mention which has a pronoun and no noun."""
        document = self._document
        tags = document.tags[slice(*span)]
        if len(tags) == 1:
            return tags[0].startswith(tag_set.pronouns + tag_set.determiners)
        heads = [at for at in range(*span) if document.parents.get(at, -1) not in range(*span)]
        if len(heads) == 1:
            return document.tags[heads[0]].startswith(tag_set.pronouns)
        has_no_noun = bool(tag_set.nouns) and not any(tag.startswith(tag_set.nouns) for tag in tags)
        return has_no_noun and any(tag.startswith(tag_set.pronouns) for tag in tags)

    def kind(self, span: Span) -> Kind:
        document, tag_set = self._document, self._tag_set
        words, tags = document.words[slice(*span)], document.tags[slice(*span)]
        if all(tag == "-NONE-" or word in _EMPTY_PRONOUNS for word, tag in zip(words, tags, strict=True)):
            return Kind.PRONOUN
        if document.english and is_english_pronoun(document.text_of(span)):
            return Kind.PRONOUN
        if tag_set and self._is_headed_by_a_pronoun(span, tag_set):
            return Kind.PRONOUN
        # Articles, particles and possessive endings say nothing either way.
        main = [
            (w, t) for w, t in zip(words, tags, strict=True) if w[0].isalpha() and w.lower() not in ("the", "of", "de")
        ]
        if tag_set and tag_set.names and any(tags):
            is_name = bool(main) and main[-1][1].startswith(tag_set.names) and not main[0][0][0].islower()
        else:
            # A capital that only opens a sentence makes no name of a word that is also written without one.
            opens = len(words) == 1 and span[0] == document.words_of(document.sentences_of(span))[0]
            is_name = (
                bool(main) and all(w[0].isupper() for w, _ in main) and not (opens and words[0].lower() in self._words)
            )
        return Kind.NAME if is_name else Kind.DESCRIPTION
