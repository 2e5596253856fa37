"""Starting a training passage at one of its sentences, with what came before that moved to its end.

Under 1% of Quoref's answers first come past the first window. A reader that trains on the passages as they are learns
that, and then misses plain answers for standing late.
"""

import dataclasses
import random
import re

from data_prep.example import ANAPHOR_OPEN, Answer, Example

# A short word with a capital before the dot may be a title or an initial.
_SENTENCE_START = re.compile(r"(?<!\b[A-Z])(?<!\b[A-Z]\w)(?<!\b[A-Z]\w\w)[.!?][\"”')]*(\s+)(?=[\"“]?[A-Z])")


def rotated(example: Example, share: float, seed: str) -> Example:
    """With probability `share`. Where a question has an anaphor, the order of the text is the point, and stays."""
    chance, text = random.Random(seed), example.passage
    if chance.random() >= share or example.anaphor or ANAPHOR_OPEN in example.question:
        return example
    if not (gaps := [found.span(1) for found in _SENTENCE_START.finditer(text)]):
        return example
    end, start = chance.choice(gaps)
    answers = example.answers or ()
    if any(each.start is not None and each.start < start and end < each.start + len(each.text) for each in answers):
        return example

    def moved(answer: Answer) -> Answer:
        if answer.start is None:
            return answer
        return Answer(answer.text, answer.start - start if answer.start >= start else answer.start + len(text) - end)

    passage = text[start:] + text[end:start] + text[:end]
    return dataclasses.replace(example, passage=passage, answers=example.answers and tuple(map(moved, answers)))
