"""One question's scores: by Quoref's (DROP's), SQuAD's or MultiSpanQA's metric, quirks included, or by characters."""

import collections
import difflib
import re
import string
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from corefqa_jax.scoring.pooling import Counts

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")

Scores = tuple[float, float]
"""Exact match and F1, each from 0 to 1."""


def _is_number(token: str) -> bool:
    try:
        float(token)
    except ValueError:
        return False
    return True


def _quoref_words(span: str) -> tuple[str, ...]:
    words = []
    for token in re.split("[ -]", span.lower()):
        if not _is_number(token):
            token = token.translate(_NO_PUNCTUATION)
        words += _ARTICLES.sub(" ", str(float(token)) if _is_number(token) else token).split()
    return tuple(words)


def _bag_f1(predicted: set[str], gold: set[str]) -> float:
    numbers = set(filter(_is_number, gold))
    if numbers and not numbers & predicted:
        return 0.0
    precision = len(predicted & gold) / len(predicted) if predicted else 1.0
    recall = len(predicted & gold) / len(gold) if gold else 1.0
    return 2 * precision * recall / (precision + recall) if precision or recall else 0.0


def _best_matching(scores: np.ndarray) -> np.ndarray:
    """Each gold span's score under the best one-to-one matching, padded to the longer side."""
    matched = np.zeros(max(scores.shape))
    if min(scores.shape) == 1:
        matched[0] = scores.max()
    elif scores.size:
        # SciPy takes half a second to load, and most predictions have one span.
        from scipy.optimize import linear_sum_assignment

        rows, columns = linear_sum_assignment(-scores)
        matched[rows] = scores[rows, columns]
    return matched


def quoref(prediction: Sequence[str], gold: Sequence[str]) -> Scores:
    """`gold` holds the parts of one answer."""
    if not gold[0].strip():
        return 0.0, 0.0
    predicted_words, gold_words = list(map(_quoref_words, prediction)), list(map(_quoref_words, gold))
    exact = set(predicted_words) == set(gold_words) and len(prediction) == len(gold)
    pairs = np.array([[_bag_f1(set(p), set(g)) for p in predicted_words] for g in gold_words])
    # NumPy's rounding, not Python's: they differ at 0.175, and the official scorer uses this one.
    return float(exact), float(np.round(_best_matching(pairs).mean(), 2))


def _squad_words(span: str) -> list[str]:
    return _ARTICLES.sub(" ", span.lower().translate(_NO_PUNCTUATION)).split()


def _squad(prediction: Sequence[str], gold: str) -> Scores:
    predicted_words, gold_words = _squad_words(" ".join(prediction)), _squad_words(gold)
    shared = (collections.Counter(predicted_words) & collections.Counter(gold_words)).total()
    f1 = 2 * shared / (len(predicted_words) + len(gold_words)) if shared else 0.0
    return float(predicted_words == gold_words), f1


def _characters(span: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKC", span).casefold() if unicodedata.category(c)[0] not in "PZC")


def _character_f1(predicted: str, gold: str) -> float:
    shared = (collections.Counter(predicted) & collections.Counter(gold)).total()
    return 2 * shared / (len(predicted) + len(gold)) if shared else float(predicted == gold)


def characters(prediction: Sequence[str], gold: Sequence[str]) -> Scores:
    """For scripts with no spaces. Spaces and punctuation do not count, and parts are matched as in Quoref's."""
    predicted, right = list(map(_characters, prediction)), list(map(_characters, gold))
    pairs = np.array([[_character_f1(p, g) for p in predicted] for g in right])
    return float(sorted(predicted) == sorted(right)), float(_best_matching(pairs).mean())


def multispanqa(prediction: Sequence[str], gold: Sequence[str]) -> tuple[Counts, Counts]:
    """For exact matches, and for partial ones. As in the official scorer, an empty side counts as one span.

    So does an empty string among others, which matches nothing.
    """
    predicted, right = ({" ".join(_squad_words(span)) for span in side} for side in (prediction, gold))
    if predicted == {""} and not right:
        predicted = set()
    sizes = max(len(predicted), 1), max(len(right), 1)
    if not predicted or not right:
        both_empty = Counts(float(predicted == right), sizes[0], float(predicted == right), sizes[1])
        return both_empty, both_empty
    common = {(g, p): difflib.SequenceMatcher(None, g, p).find_longest_match().size for g in right for p in predicted}
    of_predicted = sum(max(common[g, p] for g in right) / max(len(p), 1) for p in sorted(predicted))
    of_gold = sum(max(common[g, p] for p in predicted) / max(len(g), 1) for g in sorted(right))
    exact = len(predicted & right)
    return Counts(exact, sizes[0], exact, sizes[1]), Counts(of_predicted, sizes[0], of_gold, sizes[1])


def _best_of(golds: Sequence[str], metric: Callable[[str], Scores]) -> Scores:
    exact, f1 = zip(*map(metric, golds), strict=True)
    return max(exact), max(f1)


def score_question(prediction: Sequence[str], gold: Sequence[str], metric: str, alternatives: bool) -> Scores:
    """Empty `gold` is an unanswerable question, which only an empty prediction gets right."""
    if not gold:
        right = float(not "".join(prediction).strip())
        return right, right
    if metric == "squad":
        return _best_of(gold, lambda each: _squad(prediction, each))
    of_parts = characters if metric == "characters" else quoref
    return _best_of(gold, lambda each: of_parts(prediction, [each])) if alternatives else of_parts(prediction, gold)
