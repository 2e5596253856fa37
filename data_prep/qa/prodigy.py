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


def _token_places(row: Fields) -> dict[int | None, tuple[int, int]]:
    """Where each token stands, by its number. Some, such as [CLS], stand nowhere."""
    tokens, passage, at = row.get("tokens"), question.passage_of(row), 0
    places: dict[int | None, tuple[int, int]] = {}
    for number, token in enumerate(tokens if isinstance(tokens, list) else ()):
        text = token.get("text") if isinstance(token, dict) else token
        if isinstance(text, str) and (start := passage.find(text, at)) >= 0:
            at = start + len(text)
            places[number] = start, at
    return places


def _with_text(span: Any, row: Fields) -> Any:
    """Its offsets may count an emoji as one character or as two, so there its tokens say what it is."""
    if (
        not isinstance(span, dict)
        or span.get("text")
        or (span.get("end") and max(question.passage_of(row), default="") <= "\uffff")
    ):
        return span
    places = _token_places(row)
    first, last = (places.get(whole_number(span.get(key))) for key in ("token_start", "token_end"))
    if not first or not last or first > last:
        return span
    return span | {"text": question.passage_of(row)[first[0] : last[1]], "start": first[0]}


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
