"""Prodigy's exports. Their `answer` is the annotator's verdict on the row, and the answer is under `spans`."""

from collections.abc import Sequence
from typing import Any

from data_prep.common.tally import Tally
from data_prep.example import Parsed
from data_prep.parsing.fields import Fields, whole_number
from data_prep.qa import question

NAME = "Prodigy"

_SKIPPED = {"reject": "rejected_rows_skipped", "ignore": "ignored_rows_skipped"}
_VERDICTS = ("accept", *_SKIPPED)


def matches(first: Fields) -> bool:
    return first.get("answer") in _VERDICTS and any(map(first.key, ("spans", "_task_hash", "_input_hash")))


def _with_text(span: Any, row: Fields) -> Any:
    """Its offsets may count an emoji as one character or as two, but its tokens' own count alike, and have text."""
    if not isinstance(span, dict) or "text" in span or not isinstance(row.get("tokens"), list):
        return span
    passage, starts, ends, at = question.passage_of(row), {}, {}, 0
    for token in row.objects("tokens"):
        if (found := passage.find(token.text("text"), at)) < 0:
            return span
        at = found + len(token.text("text"))
        starts[token.integer("start")], ends[token.integer("end")] = found, at
    start, end = starts.get(whole_number(span.get("start"))), ends.get(whole_number(span.get("end")))
    return span if start is None or end is None or start >= end else span | {"text": passage[start:end], "start": start}


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    examples = []
    for row in entries:
        if row.get("answer") not in _VERDICTS:
            raise row.wrong("answer", "accept, reject or ignore")
        if reason := _SKIPPED.get(row.get("answer")):
            tally.add(reason, row.place)
            continue
        as_qa = {key: value for key, value in row.value.items() if key != row.key("answer")}
        spans = row.nested("spans") or []
        as_qa["answers"] = [_with_text(span, row) for span in spans] if isinstance(spans, list) else spans
        examples.append(question.read(Fields(as_qa, row.place), question.passage_of(row), "", tally))
    return examples, "parts"
