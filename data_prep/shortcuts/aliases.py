"""Names that look different and stand for one person."""

import itertools
import re
from collections.abc import Iterator, Sequence

from anyascii import anyascii

from data_prep.shortcuts.people import Person

NICKNAMES = [
    set(group.split())
    for group in """Robert Bob Bobby,William Bill Billy,Richard Dick Rick,John Jack,James Jim Jimmy,Edward Ted Ned Ed
    Eddie,Henry Harry Hank,Thomas Tom Tommy,Michael Mike Mick,Joseph Joe Joey,Anthony Tony,Andrew Andy,Charles Chuck,
    David Dave,Nicholas Nick,Margaret Peggy Maggie Meg,Elizabeth Liz Beth Betty Lizzie,Katherine Catherine Kate Kitty
    Katie,Sarah Sally,Mary Molly Polly,Rebecca Becky,Susan Sue,Lawrence Larry,Stephen Steve""".split(",")
]
_BETWEEN_ALIASES = re.compile(
    r""",? \(?(?:also |better |later )?(?:known as|aka|a\.k\.a\.|alias|born|née|nicknamed) ["“]?| ["“]|["”] """
)


def _is_form_of(word: str, full: str) -> bool:
    """As Sam and Sammy are of Samuel. Paul is none of Paula, since a short form drops more than an ending."""
    word, full = anyascii(word), anyascii(full)
    stem = re.sub(r"(?<=...)(.)\1?(?:y|ie)$|(.)\2(?:y|ie)$", r"\1\2", word)  # Sammy and Frankie, but not Mary.
    is_short = len(stem) > 2 and full.startswith(stem) and (len(full) > len(stem) + 2 or full == stem)
    return word == full or is_short or any({word, full} <= group for group in NICKNAMES)


def _same(passage: str, named: Sequence[Person]) -> Iterator[tuple[int, int]]:
    for own, person in enumerate(named):
        given, *rest = person.words
        # Those whose words are another's own were kept apart for a reason, as Mr. and Mrs. Lee are.
        fuller = (
            number
            for number, other in enumerate(named)
            if not set(person.words) <= set(other.words)
            and _is_form_of(given, other.words[0])
            and set(map(anyascii, rest)) <= set(map(anyascii, other.words))
        )
        yield own, next(fuller, own)
    mentions = sorted((span, number) for number, person in enumerate(named) for span in person.mentions)
    for (first, one), (second, other) in itertools.pairwise(mentions):
        if _BETWEEN_ALIASES.fullmatch(passage, first[1], second[0]):
            yield one, other


def count_people(passage: str, named: Sequence[Person]) -> int:
    """A nickname, a spelling without accents, and an alias that the passage states, are nobody new."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(named)))
    for one, other in _same(passage, named):
        groups.merge(one, other)
    return groups.n_subsets
