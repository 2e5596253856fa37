"""MultiSpanQA (Li et al. 2022): lists of words, and a label of B, I or O for each word of the passage."""

import itertools
from collections.abc import Iterator, Sequence

from data_prep.common.tally import Tally
from data_prep.example import Answer, Example, Parsed
from data_prep.parsing.fields import Fields, checked_text
from data_prep.qa import question

NAME = "MultiSpanQA"
TRAITS = {"metric": "multispanqa"}


def matches(first: Fields) -> bool:
    return isinstance(first.get("context"), list) and isinstance(first.get("question"), list)


def _words(row: Fields, key: str) -> list[str]:
    if not all(isinstance(word, str) for word in row.items(key)):
        raise row.wrong(key, "a list of words")
    return [checked_text(word, row.place) for word in row.items(key)]


def _answers(row: Fields, words: Sequence[str]) -> Iterator[Answer]:
    """An I after an O begins a span too, as the official scorer has it."""
    labels = row.items("label")
    if len(labels) != len(words) or not all(label in ("B", "I", "O") for label in labels):
        raise row.wrong("label", f'"B", "I" or "O" for each of the {len(words)} words')
    starts = list(itertools.accumulate((len(word) + 1 for word in words), initial=0))
    for first, (before, label) in enumerate(itertools.pairwise(["O", *labels])):
        if label == "B" or (before, label) == ("O", "I"):
            after = next((at for at in range(first + 1, len(labels)) if labels[at] != "I"), len(labels))
            yield Answer(" ".join(words[first:after]), starts[first])


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    examples = []
    for row in entries:
        words = _words(row, "context")
        answers = tuple(_answers(row, words)) if "label" in row else None
        examples.append(Example(question.id_of(row), " ".join(_words(row, "question")), " ".join(words), answers))
    return examples, "parts"
