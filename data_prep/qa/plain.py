"""A bare list of paragraphs whose questions have one `answer` string each, and no offset or id."""

from typing import Any

from data_prep.example import Answer, Example
from data_prep.fields import Fields


def parse(value: list[Any], path: str) -> list[Example]:
    paragraphs = (Fields(each, f"{path}, [{index}]") for index, each in enumerate(value))
    return [
        Example(qa.text("id", ""), qa.text("question"), paragraph.text("context"), (Answer(qa.text("answer")),))
        for paragraph in paragraphs
        for qa in paragraph.objects("qas")
    ]
