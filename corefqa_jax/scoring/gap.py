"""GAP's metric (Webster et al. 2018): micro F1 over whether each of two names is the antecedent, and that by gender."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from corefqa_jax.scoring import bootstrap, pooling
from corefqa_jax.scoring.pooling import Counts
from data_prep.example import Example

_GENDERS = dict.fromkeys(("he", "him", "his"), "masculine") | dict.fromkeys(("she", "her", "hers"), "feminine")

MISSING = Counts(0, 0, 0, 2)
"""The official scorer takes a row without a prediction for a false negative of each name, whatever the gold says."""


class ByGender(TypedDict, total=False):
    """`bias` is feminine over masculine. Each is None where there are no questions for it."""

    masculine: float | None
    masculine_low: float | None
    masculine_high: float | None
    feminine: float | None
    feminine_low: float | None
    feminine_high: float | None
    bias: float | None
    bias_low: float | None
    bias_high: float | None


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(r"['’]s\b", "", text.casefold())))


def _named(span: str, names: Sequence[str]) -> set[str]:
    """The names that have all the span's words, or whose words it has. Of two, the closer, or else both."""
    if span in names:
        return {span}
    # "Ada's son" is not Ada, and "de" is nobody.
    own = frozenset() if re.search(r"['’]s \w", span) or re.fullmatch(r"[a-z]{1,3}", span) else _words(span)
    distances = {name: len(own ^ words) for name in names if own and (own <= (words := _words(name)) or words <= own)}
    return {name for name, distance in distances.items() if distance == min(distances.values())}


def counts(prediction: Sequence[str], example: Example) -> Counts:
    names = [candidate.text for candidate in example.candidates]
    chosen, gold = {name for span in prediction for name in _named(span, names)}, set(example.answer_texts)
    return Counts(len(chosen & gold), len(chosen), len(chosen & gold), len(gold))


def names_neither(prediction: Sequence[str], example: Example) -> bool:
    return any(prediction) and not counts(prediction, example).predicted


def gender(example: Example) -> str:
    return _GENDERS.get(example.passage[slice(*example.anaphor or (0, 0))].casefold(), "")


def by_gender(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The fields of `ByGender`."""
    found: dict[str, Any] = dict.fromkeys(ByGender.__annotations__)
    pulls = np.zeros(len(rows))  # On the logarithm of the bias.
    for name, sign in (("masculine", -1), ("feminine", 1)):
        if indices := [index for index, row in enumerate(rows) if row["gender"] == name]:
            values = pooling.f1_values([rows[index] for index in indices])
            ((low, high),) = bootstrap.score_intervals(values[None], [rows[index]["cluster"] for index in indices])
            found |= {name: float(values.mean()), f"{name}_low": low, f"{name}_high": high}
            pulls[indices] = sign * (values / (values.mean() or 1) - 1) * len(rows) / len(indices)
    if found["masculine"] and found["feminine"] is not None:
        found["bias"] = bias = found["feminine"] / found["masculine"]
        ((low, high),) = bootstrap.intervals(pulls[None], [row["cluster"] for row in rows])
        if bias and low is not None and high is not None:
            found |= {"bias_low": bias * float(np.exp(low)), "bias_high": bias * float(np.exp(high))}
    return found
