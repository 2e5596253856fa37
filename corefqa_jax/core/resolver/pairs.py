"""How well one mention suits another as its antecedent. It runs on JAX's arrays in training, and on NumPy's after.

A score is the product of what the anaphor seeks and what the antecedent offers, both made from a mention's first and
last tokens (Kirstain et al. 2021), plus how alike their states are, plus features that the anaphor weighs. Pronouns
have a scorer of their own (Otmazgin et al. 2023), and a third finds the members of a group.
"""

from typing import Any, NamedTuple

import numpy as np

from corefqa_jax.core.batching.rows import Array, PerToken

SCORERS = PRONOUN, NOMINAL, MEMBER = range(3)

FEATURES = {
    "any": (3.0, 0.0, 1.0),
    "log distance": (-1.0, -0.5, -1.0),
    "later": (-2.0, 0.0, 0.0),
    "nested": (-2.0, -3.0, 2.0),
    "same words": (1.0, 3.0, 0.0),
    "same first word": (0.0, 1.0, 0.0),
    "same last word": (0.0, 2.0, 0.0),
    "same sentence": (0.0, 0.0, 0.0),
    "same turn": (0.0, 0.0, 0.0),
    "next turn": (0.0, 0.0, 0.0),
    "turn after next": (0.0, 0.0, 0.0),
}
"""Each with the weight that it starts with in each scorer."""
_PRIORS = np.array(list(FEATURES.values()), np.float32).T
_PRODUCT_SCALE = 0.2


class Mentions(NamedTuple):
    """Arrays with an entry a mention. `first` and `last` count tokens, and `words.features` explains the rest."""

    first: Array
    last: Array
    log_probability: Array
    pronoun: Array
    words: Array
    first_word: Array
    last_word: Array
    sentence: Array
    turn: Array
    vectors: Array
    state: Array
    group: Array

    def take(self, chosen: Any) -> "Mentions":
        return Mentions(*(values[chosen] for values in self))

    def followed_by(self, others: "Mentions") -> "Mentions":
        xp = self.first.__array_namespace__()
        return Mentions(*(xp.concat(both) for both in zip(self, others, strict=True)))


def mentions(outputs: PerToken, features: PerToken, first: Array, last: Array) -> Mentions:
    """Those from each `first` to each `last` token of one row or window."""
    xp = first.__array_namespace__()
    is_one_word = features["through"][first] == features["through"][last]
    return Mentions(
        first=features["position"][first],
        last=features["position"][last],
        log_probability=-xp.logaddexp(0, -outputs["mention"][first, last - first]),
        pronoun=features["pronoun"][first] * is_one_word,
        words=features["through"][last] - features["before"][first],
        first_word=features["first_word"][first],
        last_word=features["last_word"][last],
        sentence=features["sentence"][first],
        turn=features["turn"][first],
        vectors=outputs["as_first"][first] + outputs["as_last"][last],
        state=(outputs["state"][first] + outputs["state"][last]) / 2,
        group=outputs["group"][last],
    )


def _columns(anaphors: Mentions) -> Mentions:
    return Mentions(*(values[:, None] for values in anaphors))


def is_earlier(anaphors: Mentions, others: Mentions) -> Array:
    """[A, B]. Of two that start together, the longer comes first."""
    own = _columns(anaphors)
    return (others.first < own.first) | ((others.first == own.first) & (others.last > own.last))


def may_be_antecedent(anaphors: Mentions, others: Mentions) -> Array:
    """[A, B]. A pronoun may also point ahead at a name or a description, as in '"I will," said Ada'."""
    own = _columns(anaphors)
    return is_earlier(anaphors, others) | ((own.pronoun > 0) & (others.pronoun == 0) & (others.first > own.last))


def may_be_member(groups: Mentions, others: Mentions) -> Array:
    """[A, B]: the earlier mentions, and those inside it, as "Ada" is in "Ada and Bo"."""
    own = _columns(groups)
    return (others.first <= own.last) & ((others.first != own.first) | (others.last != own.last))


def scores(scorer: int, anaphors: Mentions, others: Mentions) -> Array:
    """[A, B] logits, against 0 for having no antecedent."""
    xp, own = anaphors.first.__array_namespace__(), _columns(anaphors)
    size = (anaphors.vectors.shape[-1] - len(FEATURES)) // 2
    seeks, offers = anaphors.vectors[:, scorer, :size], others.vectors[:, scorer, size : 2 * size]
    weights = anaphors.vectors[:, scorer, 2 * size :] + _PRIORS[scorer]
    turns = xp.abs(own.turn - others.turn)
    features = {
        "any": 1,
        "log distance": xp.log1p(xp.astype(xp.abs(own.first - others.last), xp.float32)),
        "later": others.first > own.last,
        "nested": (others.first <= own.last) & (own.first <= others.last),
        "same words": own.words == others.words,
        "same first word": own.first_word == others.first_word,
        "same last word": own.last_word == others.last_word,
        "same sentence": own.sentence == others.sentence,
        "same turn": turns == 0,
        "next turn": turns == 1,
        "turn after next": turns == 2,
    }
    found = _PRODUCT_SCALE * seeks @ offers.T + own.log_probability + others.log_probability
    if scorer != MEMBER:
        found += anaphors.state @ others.state.T
    for column, name in enumerate(FEATURES):
        found += weights[:, column, None] * features[name]
    return found
