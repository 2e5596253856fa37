"""MultiRC's original layout (Khashabi et al. 2018), whose answers are options to be judged true or false.

As in the paper, a question's answer is its true options that the passage holds word for word.
"""

from collections.abc import Iterator
from typing import Any

from data_prep.example import Answer, Example
from data_prep.fields import Fields
from data_prep.tally import Tally


def matches(value: Any) -> bool:
    data = value.get("data") if isinstance(value, dict) else None
    return isinstance(data, list) and any(isinstance(each, dict) and "paragraph" in each for each in data[:1])


def parse(value: Any, path: str, tally: Tally) -> Iterator[Example]:
    for entry in Fields(value, path).objects("data"):
        paragraph = Fields(entry.get("paragraph"), f"{entry.place}, paragraph")
        passage, document = paragraph.text("text"), entry.text("id")
        for index, qa in enumerate(paragraph.objects("questions")):
            true = [option.text("text") for option in qa.objects("answers") if option.get("isAnswer") is True]
            found = tuple(Answer(text) for text in true if text.strip() and text in passage)
            if found:
                tally.add("true_options_not_in_passage", count=len(true) - len(found))
                yield Example(
                    f"{document}=={qa.text('idx', str(index))}", qa.text("question"), passage, found, document
                )
            else:
                tally.add("questions_without_a_span_skipped")
