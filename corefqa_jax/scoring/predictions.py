"""Prediction files: `{id: [strings]}`, as the Quoref leaderboard takes them.

That layout has no room for anything else, so ours have a second file beside them. It fingerprints the
question behind each id, because different sets reuse ids.
"""

import functools
import itertools
import logging
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from corefqa_jax.scoring import prediction_rows, responses
from data_prep.common import hashing, locations, reading, stopping, writing
from data_prep.common.locations import Path, PathLike
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import QASet
from data_prep.parsing import entries, inputs
from data_prep.parsing.fields import Fields, checked_text
from data_prep.qa import columns as named_columns
from data_prep.qa.columns import Columns

FORMAT_VERSION = 1
_GAP_COLUMNS = ("ID", "A-coref", "B-coref")

_log = logging.getLogger(__name__)

Predictions = dict[str, list[str]]
Source = PathLike | Mapping[str, str | Sequence[str]]


class Leaks(TypedDict):
    """What a system had seen of a set before it answered. Either makes its score too good."""

    chose_the_checkpoint: bool
    passages_trained_on: int


def leaks_in(stored: Mapping[str, Any]) -> Leaks:
    """Nothing is known of a system that did not run here."""
    return {
        "chose_the_checkpoint": bool(stored.get("chose_the_checkpoint")),
        "passages_trained_on": stored.get("passages_trained_on", 0),
    }


def _companion(path: PathLike) -> Path:
    return Path(f"{path}.meta")


@functools.lru_cache(maxsize=64)
def _squeezed(text: str) -> str:
    # White space is left out, so that a copy with other line endings is still the same question.
    return hashing.digest("".join(text.split()))


def fingerprint(question: str, passage: str) -> str:
    return hashing.digest([_squeezed(question), _squeezed(passage)])[:12]


def fingerprints(qa_set: QASet) -> dict[str, str]:
    return {example.id: fingerprint(example.question, example.passage) for example in qa_set}


def write(path: PathLike, qa_set: QASet, answers: Sequence[list[str] | None], leaks: Leaks | None = None) -> None:
    """`answers` has an entry for each example. Of a repeated id the last wins, as in the official scorer."""
    predictions = {example.id: answer for example, answer in zip(qa_set, answers, strict=True) if answer is not None}
    companion = {
        "format_version": FORMAT_VERSION,
        "set": Path(qa_set.name).name,
        "predictions_checksum": hashing.digest(predictions),
        "questions": fingerprints(qa_set),
        **(leaks or {}),
    }
    with stopping.unbroken:
        if not locations.is_stream(path):
            writing.write_json(_companion(path), companion)
        writing.write_json(path, predictions)


def _checked(value: Mapping[str, Any], name: str) -> Predictions:
    if not value:
        raise InputError(f'{name} holds no predictions, such as {{"id": ["span", "span"]}}.')
    predictions = {}
    for key, answer in value.items():
        # A whole number is a year or a count. Any other is more likely a score, from the wrong file.
        spans = [str(answer)] if type(answer) is int else [answer] if isinstance(answer, str) else answer
        place = f"{name}, id {key!a}"
        if not isinstance(spans, list | tuple) or not all(isinstance(span, str) for span in spans):
            raise InputError(
                f"{place}: expected a string or a list of strings, found {answer!r:.60}. "
                'Give the best answer alone, not an n-best list, and "" for no answer.'
            )
        predictions[str(key).strip()] = [checked_text(span, place) for span in spans]
    return predictions


def _read_companion(path: PathLike, predictions: Predictions) -> dict[str, Any]:
    """Empty unless it was written with these very answers."""
    companion = reading.read_versioned(_companion(path), FORMAT_VERSION) if _companion(path).exists() else {}
    return companion if companion.get("predictions_checksum") == hashing.digest(predictions) else {}


def _check_made_for(path: PathLike, predictions: Predictions, gold: QASet) -> None:
    if not (companion := _read_companion(path, predictions)):
        if _companion(path).exists():
            _log.warning("%s has changed since %s was written, which is ignored.", path, _companion(path))
        return
    made_for = companion["questions"]
    others = [key for key, mark in fingerprints(gold).items() if made_for.get(key, mark) != mark]
    if others:
        raise InputError(
            f"{path} answers {companion['set']}, where {len(others)} ids (such as {others[0]}) stand for other "
            f"questions than in {gold.name}. Score it against its own set, or remove {_companion(path)}."
        )


def leaks_beside(path: PathLike, found: Predictions, gold: QASet) -> Leaks:
    """As `predict` recorded them, if that was for these very answers and questions."""
    companion = _read_companion(path, found)
    return leaks_in(companion if companion.get("questions") == fingerprints(gold) else {})


def _joined(objects: Sequence[Fields]) -> dict[str, Any]:
    """One object from id to answer, or a line for each."""
    joined: dict[str, Any] = {}
    for each in objects:
        for key, answer in each.value.items():
            if joined.setdefault(key, answer) != answer:
                raise InputError(f"{each.place}: id {key!a} has another prediction above. Keep one.")
    return joined


def _of_gap(data: bytes, name: str, gold: QASet) -> dict[str, Any] | None:
    """GAP's own layout for systems: an id, and TRUE or FALSE for each name. None for any other file."""
    if not gold[0].candidates or entries.is_parquet(data):
        return None
    text, names = inputs.text_of(data, name), {example.id: example.candidates for example in gold}
    if not re.match(r"(?i)[^\n{\[]*?[\t,;] *(?:true|false|a-coref)\b", text):
        return None
    if re.search(r"(?i)pronoun|pred|response", text.partition("\n")[0]):
        return None  # Beside such columns, the verdicts are the gold ones.
    text = (
        text if "coref" in text.partition("\n")[0].casefold() else "ID\tA-coref\tB-coref\n" + re.sub("[,;]", "\t", text)
    )
    found = entries.of(
        text.encode(), name, lambda row: all(map(row.key, _GAP_COLUMNS)), "ID, A-coref and B-coref", Tally()
    )
    chosen = []
    for row in found.objects:
        if any(row.text(column).strip().casefold() in ("", "none") for column in _GAP_COLUMNS[1:]):
            continue  # It is no FALSE, but a prediction that is missing.
        key, verdicts = row.text("ID").strip(), [row.flag(column) for column in _GAP_COLUMNS[1:]]
        chosen.append(
            Fields({key: [each.text for each in itertools.compress(names.get(key, ()), verdicts)]}, row.place)
        )
    return _joined(chosen)


def _of_file(name: str, gold: QASet, tally: Tally, columns: Columns) -> dict[str, Any]:
    def renamed(row: Fields) -> Fields:
        return named_columns.renamed(row, columns, strict=False) if columns else row

    data = inputs.unpacked(name)
    if "prediction" not in columns and (found := _of_gap(data, name, gold)) is not None:
        return found
    objects = entries.of(
        data, name, lambda row: prediction_rows.matches(renamed(row)), prediction_rows.COLUMNS, tally
    ).objects
    if objects and "prediction" in columns:
        named_columns.renamed(objects[0], {"prediction": columns["prediction"]})
    elif objects and responses.matches(objects[0]):
        objects = responses.as_rows(objects, tally)
        if not objects:
            raise InputError(f"{name}: no request was answered.\n  " + "\n  ".join(tally.lines()))
    if objects and prediction_rows.is_row(renamed(objects[0])):
        return prediction_rows.by_id(list(map(renamed, objects)), gold, tally)
    return _joined(objects)


def read(source: Source, gold: QASet, tally: Tally | None = None, columns: Columns | None = None) -> Predictions:
    """`tally` gets whatever was left out or repaired."""
    if isinstance(source, Mapping):
        return _checked(source, "predictions")
    name, tally = os.fspath(source), tally or Tally()
    own = {role: column for role, column in (columns or {}).items() if role in ("id", "prediction")}
    predictions = _checked(_of_file(name, gold, tally, own), name)
    tally.warn(name)
    _check_made_for(source, predictions, gold)
    return predictions
