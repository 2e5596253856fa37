"""Unanswerable questions in a set's own style: each is set against another passage about the same people.

Quoref and FairytaleQA have none, so a reader would learn that a question worded like theirs always has an answer.
"""

import collections
import dataclasses
import random
import re
from collections.abc import Iterator, Sequence

from data_prep.example import Example

_COMMON_WORD, _COMMON_NAME = 0.2, 0.02
"""A word that more than this share of the passages have says little of any of them, and likewise a name."""
_SHARED_NAMES = 3
"""Passages with so many rare names in common are taken to be about the same people."""


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


class _Passages:
    """A set's passages, by their numbers."""

    def __init__(self, examples: Sequence[Example]) -> None:
        document_of = {example.passage: example.document for example in examples}
        self.texts, self._documents = list(document_of), list(document_of.values())
        self.numbers = {text: number for number, text in enumerate(self.texts)}
        self.words = [_words(text) for text in self.texts]
        counts = collections.Counter(word for words in self.words for word in words)
        self._common = {word for word, count in counts.items() if count > max(_COMMON_WORD * len(self.texts), 2)}
        lower_case = {word for text in self.texts for word in re.findall(r"\b[a-z]+\b", text)}
        most = max(_COMMON_NAME * len(self.texts), 2)
        self._names = [{w for w in words - lower_case if w.isalpha() and counts[w] <= most} for words in self.words]
        self._with_name, self._in_document = collections.defaultdict(list), collections.defaultdict(list)
        for number, names in enumerate(self._names):
            self._in_document[self._documents[number]].append(number)
            for name in names:
                self._with_name[name].append(number)

    def content_words(self, text: str) -> set[str]:
        return _words(text) - self._common

    def related(self, number: int) -> list[int]:
        """The others of its document, and those that share its names."""
        shared = collections.Counter(other for name in self._names[number] for other in self._with_name[name])
        found = {other for other, count in shared.items() if count >= _SHARED_NAMES}
        if self._documents[number]:
            found.update(self._in_document[self._documents[number]])
        return sorted(found - {number})


def _cannot_answer(example: Example, other: int, passages: _Passages) -> bool:
    """The other passage has some of what the question speaks of, but not all of it, and nothing of the answer."""
    own_words, other_words = passages.words[passages.numbers[example.passage]], passages.words[other]
    asked = passages.content_words(example.question) & own_words
    if not (asked & other_words and asked - other_words):
        return False
    for answer in example.answer_texts:
        telling = passages.content_words(answer) - asked
        if not telling or telling & other_words:
            return False
    return True


def against_other_passages(examples: Sequence[Example], seed: int) -> Iterator[Example]:
    """At most one for each answerable question."""
    passages, chooser = _Passages(examples), random.Random(seed)
    for example in examples:
        related = passages.related(passages.numbers[example.passage]) if example.answers else []
        if suitable := [other for other in related if _cannot_answer(example, other, passages)]:
            passage = passages.texts[chooser.choice(suitable)]
            yield dataclasses.replace(example, id=f"{example.id}-elsewhere", passage=passage, answers=())
