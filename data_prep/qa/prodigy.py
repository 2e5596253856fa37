"""Prodigy's exports. Their `answer` is the annotator's verdict on the row, and the answer is under `spans`."""

from collections.abc import Sequence

from data_prep.common.tally import Tally
from data_prep.example import Parsed
from data_prep.parsing.fields import Fields
from data_prep.qa import question

NAME = "Prodigy"

_SKIPPED = {"reject": "rejected_rows_skipped", "ignore": "ignored_rows_skipped"}
_VERDICTS = ("accept", *_SKIPPED)


def matches(first: Fields) -> bool:
    return first.get("answer") in _VERDICTS and any(map(first.key, ("spans", "_task_hash", "_input_hash")))


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    examples = []
    for row in entries:
        if row.get("answer") not in _VERDICTS:
            raise row.wrong("answer", "accept, reject or ignore")
        if reason := _SKIPPED.get(row.get("answer")):
            tally.add(reason, row.place)
            continue
        as_qa = {key: value for key, value in row.value.items() if key != row.key("answer")}
        as_qa["answers"] = row.nested("spans") or []
        examples.append(question.read(Fields(as_qa, row.place), question.passage_of(row), "", tally))
    return examples, "parts"
