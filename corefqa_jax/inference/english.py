"""As much English grammar as it takes to put a name in a pronoun's place. It goes by the neighbouring words."""

import re
from typing import NamedTuple

from data_prep.common import cleaning


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = _words("a an the")
DETERMINERS = ARTICLES | _words("this that these those my your his her its our their some any no another each")
NUMBERS = _words("one two three four five six seven eight nine ten many several both few")
QUANTIFIERS = _words(
    "any no another each every either neither whoever whatever what which who one none nobody nothing anyone anybody "
    "anything everyone everybody everything someone somebody something"
)
PREPOSITIONS = _words(
    "about above across after against along among amongst around as at before behind below beneath beside besides "
    "between beyond by despite down during except for from in inside into like near of off on onto out outside over "
    "since than through throughout till to toward towards under until unto up upon via with within without"
)
LINKS = _words(
    "and or but nor yet so if because although though unless whether while whilst when whenever where wherever why "
    "how who whom whose which what whatever that"
)
MODALS = _words("can cannot could may might must shall should will would ought had did wo ca")
AUXILIARIES = MODALS | _words("am is are was were be been has have do does")
PLURAL_AUXILIARIES = _words("are were have do")
_PERSONAL = _words("i you he she it we they me him us them myself yourself himself herself itself themselves")
_ADVERBS = _words(
    "again ago alone aloud already also altogether always anymore anyway anywhere apart aside asleep away enough even "
    "ever everywhere forever forth here however indeed instead just later never not now often once perhaps quite "
    "rather sometimes somehow somewhat somewhere soon still then there therefore thus today together tomorrow tonight "
    "too twice yesterday afterwards all both"
)
_ADJECTIVES_IN_LY = _words(
    "only early elderly family daily weekly monthly yearly lovely lonely friendly holy silly ugly belly ally reply "
    "supply assembly folly lively lowly manly womanly motherly sisterly queenly stately costly curly likely deadly "
    "earthly heavenly worldly bodily kindly sickly timely scholarly melancholy lily jelly rally monopoly butterfly"
)
_PLACES = _words("back home forward upstairs downstairs round past right well")
_BEFORE_A_PLACE = re.compile(
    r"(?:bring|brought|take|taking|took|sen[dt]|dr[iao]ve|driving|walk|carr[yi]|call|w[aeio]n|get|got|le[a]?d|pull|push|"
    r"dr[ae]w|help|follow|see|saw|escort|welcom|invit|pa[yi]|kiss|text|kn[eo]w|treat|suit|serv|wish|hold|held|put)\w*"
)
_TWO_OBJECTS = _words("give gives gave given giving tell tells told telling offer offers offered lend lent hand handed")
_EITHER_HER = re.compile(
    r"g[ia]v(?:e|es|en|ing)|[ls]en[dt]s?|[ls]ending|(?:offer|hand|elect|appoint|grant|promis|award)(?:e|e?s|ed|ing)?|"
    r"taught|teach(?:es|ing)?|ma[kd]es?|making|lets?|letting"
)
_AMOUNTS = NUMBERS | _words("much more less most good money time permission everything")
_CAUSING = _words("let lets letting make makes made making bade help helps helped helping saw see hear heard watched")
_VERBS = _words(
    "go come feel get see know think understand become seem take make say tell find keep give leave want believe "
    "forget remember stay sit speak sing die learn realize realise appear wait write eat choose wonder happy sad "
    "angry sick uneasy"
)
_BOTH_FORMS = "bought brought built caught felt found got heard held kept left lost made meant met paid said sat sent "
_BOTH_FORMS += "slept sold spent stood taught thought told understood won led"
_PARTICIPLES = _words(
    f"{_BOTH_FORMS} been become begun broken chosen done drawn driven eaten fallen flown forgotten given gone gotten "
    "grown hidden known risen seen shown spoken stolen sung sunk taken thrown worn written better"
)
_PASTS = _words(
    f"{_BOTH_FORMS} ate became began broke came chose drank drew drove fell flew forgot gave grew knew ran rose sang "
    "saw spoke stole threw took went wore wrote"
)
_UNCHANGING = _words("come run put set let cut hit hurt read shut quit cost")
_PLURALS = _words("people men women children police folk cattle feet teeth mice geese")

_NEXT = re.compile(r" ?([^\W_]+(?:-[^\W_]+)*(?:['’]t\b)?|\S)")
_REACH = 80


def _plain(word: str) -> str:
    return re.sub(r"^(can)['’]t$|n['’]t$", r"\1", word.lower())


def following(text: str, at: int) -> list[str]:
    """The next few words and signs, in small letters and without "n't". Empty strings stand for the text's end."""
    return [*map(_plain, _NEXT.findall(text, at, at + _REACH)[:4]), "", "", ""]


def preceding(text: str, at: int) -> list[str]:
    """Likewise the last few, the nearest first."""
    return [*map(_plain, _NEXT.findall(text, max(at - _REACH // 2, 0), at)[:-3:-1]), "", ""]


def _is_adverb(word: str) -> bool:
    return word in _ADVERBS or (word.endswith("ly") and word not in _ADJECTIVES_IN_LY)


def _ends_in_ed(word: str) -> bool:
    return len(word) > 3 and word.endswith("ed") and (not word.endswith("eed") or word in ("agreed", "freed"))


def _starts_no_noun(word: str) -> bool:
    closed = DETERMINERS, PREPOSITIONS, LINKS, AUXILIARIES, _PERSONAL, _ADVERBS
    return not word[:1].isalnum() or any(word in each for each in closed) or word.endswith(("thing", "body"))


def owns_what_follows(text: str, start: int, end: int) -> bool:
    """Whether the word there is as "her" in "her boat", and not as in "saw her"."""
    (before, *_), (first, second, *_) = preceding(text, start), following(text, end)
    if first in ("$", "£", "€") or re.match(r" ['\"‘“]\w", text[end : end + 3]):
        return before not in _TWO_OBJECTS and not before.startswith(("call", "ask", "nam"))
    ends_there = _starts_no_noun(second)
    is_governed = before in PREPOSITIONS or before in LINKS or not before.isalpha()
    if first in ("will", "might", "being"):  # These are also nouns,
        return is_governed and ends_there
    if first in ("then", "once", "still", "later"):  # and these adjectives.
        return is_governed and not ends_there
    if first in ("thing", "body", "clothing", "breathing", "own"):
        return True
    if _starts_no_noun(first):
        return False
    if first in _PLACES:
        return not _BEFORE_A_PLACE.fullmatch(before) or (first in ("right", "round", "past") and not ends_there)
    if _is_adverb(first) or first in ("very", "more", "most", "less", "much", "every", "last", "next"):
        return not (ends_there or second in ("much", "well", "day", "night", "week", "year", "time", "morning"))
    if before in _TWO_OBJECTS and first in _AMOUNTS:
        return False
    if first in _VERBS and (before in _CAUSING or ends_there):
        return False
    return not (ends_there and (_ends_in_ed(first) or first in _PASTS) and first not in ("beloved", "thought", "left"))


def may_be_an_object_too(text: str, start: int, end: int) -> bool:
    """As "her" is in "gave her flowers" and "made her laugh", but not in "gave her key to Bo"."""
    first, second, *_ = following(text, end)
    has_another_object = second == "to" or second in ARTICLES
    return bool(_EITHER_HER.fullmatch(preceding(text, start)[0])) and first != "own" and not has_another_object


def verb_after(text: str, at: int) -> str:
    return next(word for word in following(text, at) if not _is_adverb(word))


def suits_any_subject(verb: str) -> bool:
    return verb in MODALS or verb in _PASTS or _ends_in_ed(verb)


def in_full(contracted: str, verb: str) -> str | None:
    """What the "s" of "he's" or the "d" of "she'd" stands for before that verb, or None if it cannot be told."""
    is_participle = verb in _PARTICIPLES or _ends_in_ed(verb)
    if contracted == "s":
        if verb in ("been", "got", "had", "become"):
            return "has"
        return None if (is_participle and verb != "better") or verb in _UNCHANGING else "is"
    if contracted == "d":
        return None if verb in _UNCHANGING or verb == "become" else "had" if is_participle or verb == "had" else "would"
    return {"re": "are", "ve": "have", "ll": "will"}[contracted]


class Shape(NamedTuple):
    """Of a noun phrase. It `is_plural` only if it surely is, and `has_a_tail` as "the man in the boat" has."""

    is_plural: bool
    has_a_tail: bool


def shape_of(name: str) -> Shape:
    words = name.split()
    tails = (at for at, word in enumerate(words) if at and word != "and" and (word in PREPOSITIONS or word in LINKS))
    head = words[: next(tails, len(words))]
    noun = head[-1].lower()
    # "James" and "Orrin Systems" are not plural, and "the Smiths" and "Dogs" are.
    is_a_noun = head[-1].islower() or head[0].lower() in ("the", *NUMBERS) or is_a_common_plural(name)
    ends_in_s = noun.endswith("s") and not noun.endswith(("ss", "us", "is", "news"))
    is_plural = "and" in head or noun in _PLURALS or (is_a_noun and ends_in_s)
    return Shape(is_plural, len(head) < len(words) and words[-1].islower())


def is_a_common_plural(word: str) -> bool:
    word = word.lower()
    return word in _PLURALS or (word.endswith("s") and word[:-1] in cleaning.common_words())
