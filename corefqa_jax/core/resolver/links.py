"""What each mention is called: its own words, or a better name that it surely stands for.

A cluster's name would do, but one wrong merge then renames every later pronoun, which in novels costs a tenth of them.
So a pronoun goes straight to a name or a description, and that takes a better name only by a sure link of its own.
"""

from collections.abc import Sequence

import numpy as np

from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.resolver import naming

_THROUGH_A_PRONOUN = 0.01
"""The weight of an antecedent that is itself a pronoun, and passes on its name. It counts where no other is near."""
_SURE, _SURE_OF_A_SHORT_FORM = 0.95, 0.8
_LEAST_SHARE = 1e-3
"""Of the likeliest name's probability, for another to be listed."""

Votes = dict[Range, float]


def _is_sure(text: str, mention: Range, name: Range, probability: float) -> bool:
    rank = naming.rank(text, mention)
    if naming.rank(text, name) < rank:
        return False
    if naming.is_short_for(text[slice(*mention)], text[slice(*name)]):
        return probability > _SURE_OF_A_SHORT_FORM
    return probability > _SURE and rank < naming.MAIN_NAME


def named(
    text: str, known: Sequence[Range | None], new: Sequence[Range], ranks: np.ndarray, probabilities: np.ndarray
) -> tuple[list[Range | None], list[Votes]]:
    """The name of each mention, known or new, and for each new one the probabilities of its likeliest names.

    `ranks` are those of the known mentions and the new, and so are the columns of `probabilities`, but for the last,
    which is that of no antecedent.
    """
    is_pronoun = ranks == naming.PRONOUN
    own = [None if no_name else naming.bare(text, m) for m, no_name in zip(new, is_pronoun[len(known) :], strict=True)]
    names = list(dict.fromkeys([None, *known, *own]))
    numbers = np.array(list(map({name: number for number, name in enumerate(names)}.get, [*known, *own])))
    weights, none = probabilities[:, :-1] * np.where(is_pronoun, _THROUGH_A_PRONOUN, 1), probabilities[:, -1]
    weights *= ((1 - none) / weights.sum(-1).clip(1e-9))[:, None]

    found: list[Votes] = [{} for _ in new]
    # Pronouns come last, since they may point ahead.
    for index in sorted(range(len(new)), key=lambda index: own[index] is None):
        mention, votes = own[index], np.bincount(numbers, weights[index])
        votes[0] = 0
        if not (name := names[best := int(votes.argmax())]):
            continue
        likely = np.flatnonzero(votes >= _LEAST_SHARE * votes[best]).tolist()
        found[index] = {each: float(votes[number]) for number in likely if (each := names[number])}
        if _is_sure(text, mention, name, votes[best]) if mention else none[index] < 0.5:
            numbers[len(known) + index] = best
    return [names[number] for number in numbers], found
