"""A new name for each person of a passage: given names keep their gender, and surnames stay surnames."""

import collections
import functools
import importlib
import random
import re
from collections.abc import Iterable, Sequence
from typing import Any

from data_prep.shortcuts import aliases, people

_UNKNOWN = "unknown"
"""The role of a word that may be a given name, of a gender that no list has."""
_BEFORE_A_SURNAME = r"\b(?:Mr|Mrs|Ms|Miss|Dr|Professor|Captain|Colonel|General|Lieutenant|Sergeant|Detective)\.? "
_OTHER_LOCALES = ("de_DE", "fr_FR", "it_IT", "es_ES", "pt_BR", "nl_NL", "sv_SE", "pl_PL", "hu_HU", "tr_TR", "en_IN")


def _genders(*locales: str) -> dict[str, str]:
    lists = [importlib.import_module(f"faker.providers.person.{locale}").Provider for locale in locales]
    male = {name for each in lists for name in each.first_names_male}
    female = {name for each in lists for name in each.first_names_female}
    return dict.fromkeys(male, "male") | dict.fromkeys(female, "female") | dict.fromkeys(male & female, "either")


@functools.cache
def _lists() -> tuple[dict[str, str], dict[str, list[str]]]:
    """The role of each known given name, and the names to draw from for each role."""
    from faker.providers.person import en_US

    common, surnames = _genders("en_US"), set(en_US.Provider.last_names)
    given = _genders(*_OTHER_LOCALES) | _genders("en") | common
    pools = {role: sorted(n for n in common if common[n] == role and n not in surnames) for role in ("male", "female")}
    pools["either"] = sorted(name for name in common if common[name] == "either")
    # The list has lost the capitals and apostrophes inside names.
    pools["surname"] = sorted(name for name in surnames - given.keys() if not name.startswith(("Mc", "Mac", "O")))
    return given, pools


def are_alike(a: str, b: str) -> bool:
    """Whether a reader might take one word for a form of the other, as with Sam, Samuel and Sammy."""
    size = 4 if min(len(a), len(b)) > 3 else 3
    return a[:size] == b[:size] or any({a, b} <= group for group in aliases.NICKNAMES)


def _roles(document: Any, named: Sequence[tuple[str, ...]]) -> dict[str, set[str]]:
    """For each word of a person's name, what it is taken for in its various occurrences."""
    given, found = _lists()[0], collections.defaultdict(set)
    for words in (words for words in named if len(words) > 1):
        for word in words[:-1]:
            found[word].add(given.get(word, _UNKNOWN))
        found[words[-1]].add("surname")
    for (word,) in (words for words in named if len(words) == 1):
        has_title = re.search(rf"{_BEFORE_A_SURNAME}{word}\b(?! [A-Z])", document.text)
        found[word].add(
            "surname" if has_title else given.get(word, "surname" if word in _lists()[1]["surname"] else _UNKNOWN)
        )
    return found


def _unsafe(document: Any, roles: dict[str, set[str]]) -> set[str]:
    """Words that may not be a name everywhere, or whose person also goes by a word that would stay."""
    text = document.text
    words = collections.Counter(re.findall(r"[^\W\d_]+", text))
    others = set(people.name_words(text))
    return {
        word
        for word, own in roles.items()
        if len(own) > 1
        or word.lower() in words
        or word.upper() in words
        or _UNKNOWN in own
        or f"{word}s" in roles
        or re.search(rf"\b(?:[Tt]he|[Aa]n?) {word}\b(?! [a-z]*(?:family|brothers|sisters))", text)
        or any(are_alike(word, other) for other in others - {word, f"{word}s"} if other.lower() not in words)
    }


def _companions(document: Any, word: str) -> set[str]:
    """The capitalised words that stand right beside it, other than one that only opens a sentence."""
    beside = re.findall(rf"(?<=[a-z,] )(\w+)[ -]{word}\b|\b{word}[ -](\w+)", document.text)
    return {each for each in people.name_words(" ".join(map("".join, beside))) if not document.vocab[each].is_stop}


def new_names(document: Any, avoided: Iterable[str], generator: random.Random) -> dict[str, str]:
    """A replacement for each word that can safely have one. It is unlike every word of the `avoided` texts."""
    named = [person.words for person in people.of_document(document)]
    roles = _roles(document, named)
    safe = roles.keys() - _unsafe(document, roles)
    together = {word: _companions(document, word) for word in safe}
    for words in named:
        for word in safe.intersection(words):
            together[word].update(words)
    # A name changes whole or not at all, and so do those of all who share a word of it.
    while partial := {word for word in safe if not together[word] <= safe}:
        safe -= partial
    taken, found = {word.title() for text in avoided for word in re.findall(r"[^\W\d_]{3,}", text)}, {}
    for word in sorted(safe):
        pool = _lists()[1][min(roles[word])]
        unused = (new for new in generator.sample(pool, len(pool)) if not any(are_alike(new, old) for old in taken))
        if not (new := next(unused, None)):
            return {}
        found[word] = new
        taken.add(new)
    return found
