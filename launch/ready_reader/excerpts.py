"""Quoref's questions on the part of their passage that they need, which costs about a third as much to train on."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterator, Mapping, Sequence

from data_prep.example import Answer, Example
from data_prep.shortcuts import language

_MOST_WORDS = 200
_NEARLY_AS_GOOD = 0.7
"""A sentence that has this share of the best match with the question may be the one that it speaks of."""


def _stems(text: str) -> set[str]:
    """Five letters are enough to match "kills" with "killed"."""
    return {word[:5] for word in re.findall(r"\w+", text.casefold())}


def _asked_about(question: str, sentences: Sequence[str], rarity: Mapping[str, float]) -> list[int]:
    asked = _stems(question)
    matches = [math.fsum(rarity.get(stem, 0.0) for stem in asked & _stems(sentence)) for sentence in sentences]
    return [number for number, match in enumerate(matches) if match >= _NEARLY_AS_GOOD * max(matches)]


def _excerpt(example: Example, rarity: Mapping[str, float]) -> Example:
    """It runs unbroken from the answer to what the question speaks of, so that the pronouns between them still lead."""
    sentences = language.sentences(example.passage)
    places = [(answer.text, answer.start or 0) for answer in example.answers or ()]
    needed = _asked_about(example.question, [example.passage[start:end] for start, end in sentences], rarity)
    for text, at in places:
        needed += [number for number, (start, end) in enumerate(sentences) if start < at + len(text) and at < end]
    # With a sentence to spare on each side, the answer is not always in the first or the last.
    start, end = sentences[max(min(needed) - 1, 0)][0], sentences[min(max(needed) + 1, len(sentences) - 1)][1]
    answers = tuple(Answer(text, at - start) for text, at in places)
    return dataclasses.replace(example, passage=example.passage[start:end], answers=answers)


def _with_excerpts(examples: Sequence[Example]) -> Iterator[tuple[Example, Example]]:
    passages = {example.passage for example in examples}
    counts = collections.Counter(stem for passage in passages for stem in _stems(passage))
    rarity = {stem: math.log(len(passages) / count) for stem, count in counts.items()}
    return ((example, _excerpt(example, rarity)) for example in examples if example.answers)


def _is_short(excerpt: Example) -> bool:
    return len(excerpt.passage.split()) <= _MOST_WORDS


def of_the_near(examples: Sequence[Example]) -> Iterator[Example]:
    """The excerpts of the questions whose answer stands near what they speak of."""
    return (excerpt for _, excerpt in _with_excerpts(examples) if _is_short(excerpt))


def the_far(examples: Sequence[Example]) -> Iterator[Example]:
    """The other questions, whole."""
    return (example for example, excerpt in _with_excerpts(examples) if not _is_short(excerpt))
