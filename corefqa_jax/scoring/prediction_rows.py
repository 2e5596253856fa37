"""Other systems' predictions as rows: JSON Lines, a JSON list, Parquet or a table."""

import collections
import re
from collections.abc import Sequence
from typing import Any

from corefqa_jax.scoring import responses
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import Example, QASet
from data_prep.parsing import tables
from data_prep.parsing.fields import Fields, plain
from data_prep.qa import question

COLUMNS = "an id or a question column, and a prediction column (for another name, pass --columns prediction=NAME)"

_PREDICTION = (
    *("prediction", "predictions", "prediction_text", "prediction_string", "pred"),
    *("predicted", "predicted_answer", "predicted_answers", "predicted_text"),
)
_RESPONSE = "response"
"""A language model's free text."""
_NUMBERED = re.compile(rf"(?:{'|'.join(map(plain, _PREDICTION))})\d+")
_ONE_ANSWER = 'Keep one "prediction": the best answer, with any several spans as ["Ada", "Bo"], and no scores.'
# A file may hold the gold answer under one of these, and scoring that would give 100.
_OR_PREDICTION = ("answer", "answers", "answer_text", "text", "spans")
_HARMLESS = {
    *map(plain, (*question.ID, *question.QUESTION, *question.PASSAGE, *question.START)),
    *map(plain, ("title", "end", "answer_end", "score", "probability", "confidence", "no_answer_probability")),
    *map(plain, ("index", "Unnamed: 0", "__index_level_0__")),
}


def matches(first: Fields) -> bool:
    return bool(first.key(*question.ID, *question.QUESTION) and first.key(*_PREDICTION, _RESPONSE, *_OR_PREDICTION))


def is_row(first: Fields) -> bool:
    """As against an object from id to answer."""
    return bool(first.key(*question.ID, *question.QUESTION, *_PREDICTION, _RESPONSE, *_OR_PREDICTION))


def _column(row: Fields) -> str:
    if other := next((name for name in row.value if _NUMBERED.fullmatch(plain(name))), None):
        raise InputError(f"{row.place}: {other!a} could be another span or another guess. {_ONE_ANSWER}")
    if key := row.only(*_PREDICTION) or row.key(*_PREDICTION, _RESPONSE):
        return key
    if not (key := row.key(*_OR_PREDICTION)):
        raise row.wrong("prediction", "a string or a list of strings")
    if other := next((name for name in row.value if name != key and plain(name) not in _HARMLESS), None):
        raise InputError(
            f"{row.place}: either {key!a} or {other!a} could be the prediction. "
            'Name it "prediction", or pass --columns prediction=NAME.'
        )
    return key


def _answer(row: Fields, passage: str, tally: Tally) -> Any:
    if isinstance(tase := row.get("answer"), dict) and "value" in tase and not row.key(*_PREDICTION, _RESPONSE):
        return tase["value"]  # As TASE's own code writes it.
    column = _column(row)
    if plain(column) == _RESPONSE:
        if isinstance(row.get(column), list) and len(row.get(column)) > 1:
            raise InputError(f"{row.place}: {column!a} holds several texts. Keep one, or score each sample by itself.")
        return row.get(column)
    answer, ranks = row.nested(column), row.nested(row.key("scores", "probabilities", "confidences", "score"))
    if isinstance(ranks, list) and len(ranks) > 1:
        raise InputError(f"{row.place}: with a list of scores, these could be spans or an n-best list. {_ONE_ANSWER}")
    if isinstance(answer, dict) and isinstance(answer.get("text"), list):
        return answer["text"]
    if isinstance(answer, dict) and isinstance(row, tables.TableRow):
        return row.get(column)  # A language model's JSON, for --extract.
    if answer and isinstance(answer, list) and all(isinstance(each, int | float) for each in answer):
        return row.get(column)  # A cell such as [1] is a span, and no list.
    if (
        isinstance(row, tables.TableRow)
        and isinstance(answer, str)
        and (spans := question.pieces_of_cell(answer, passage))
    ):
        tally.add("cells_split_into_several_answers", f"{row.place}: {spans!r:.80}")
        return spans
    return answer


def _is_absent(response: Any, row: Fields) -> bool:
    """As JSON, pandas and a table each write a missing text."""
    return response is None or isinstance(response, float) or (response == "" and isinstance(row, tables.TableRow))


def _wording(text: str) -> str:
    return "".join(text.casefold().split())


def _id_by_wording(row: Fields, asked: Sequence[Example]) -> str:
    if (key := row.only(*question.PASSAGE)) and len(asked) > 1:
        passage = _wording(row.text(key))
        asked = [example for example in asked if _wording(example.passage) == passage]
    if len(ids := {example.id for example in asked}) > 1:
        raise InputError(f"{row.place}: it has no id, and {len(ids)} questions have its wording. Add an id or context.")
    return ids.pop() if ids else question.text_of(row)


def by_id(rows: Sequence[Fields], gold: QASet, tally: Tally) -> dict[str, Any]:
    """A row is matched by its id or, if it has none, by its question. The values are not checked."""
    by_wording: dict[str, list[Example]] = collections.defaultdict(list)
    wordings: dict[str, list[str]] = collections.defaultdict(list)
    for example in gold:
        by_wording[_wording(example.question)].append(example)
        wordings[example.id].append(_wording(example.question))
    passages = {example.id: example.passage for example in gold}
    found: dict[str, Any] = {}
    seen: collections.Counter[str] = collections.Counter()
    for row in rows:
        key, wording = question.id_of(row), _wording(row.text(row.key(*question.QUESTION) or "question", ""))
        if not key and not wording:
            raise InputError(f"{row.place}: it has neither an id nor a question. Add one, or remove the row.")
        key = key or _id_by_wording(row, by_wording[wording])
        if wording and wordings[key] and wording not in wordings[key]:
            raise InputError(
                f"{row.place}: id {key!a} stands for another question in {gold.name}. "
                "Score it against its own set, or remove its question column."
            )
        answer = _answer(row, passages.get(key, ""), tally)
        if _is_absent(answer, row) and row.key(_RESPONSE) and plain(_column(row)) == _RESPONSE:
            tally.add(responses.FAILED, row.place)
            continue
        seen[key] += 1
        # Where the set itself repeats an id, the last row counts, as in the official scorer.
        if seen[key] > max(len(wordings[key]), 1) and answer != found[key]:
            raise InputError(
                f'{row.place}: id {key!a} has another prediction above. Keep one, with its spans as ["Ada", "Bo"].'
            )
        found[key] = answer
    return found
