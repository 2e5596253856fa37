"""A system's results on one set: predictions.json, rows.jsonl, passages.jsonl and scores.json."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from corefqa_jax.older import formats
from corefqa_jax.scoring import predictions
from data_prep.common import checksums, locations, reading, writing
from data_prep.common.locations import Path
from data_prep.errors import InputError
from data_prep.example import QASet

FORMAT_VERSION = 2
"""In version 1 each row held its passage."""
KIND = "results"
PREDICTIONS, ROWS, PASSAGES, SCORES = "predictions.json", "rows.jsonl", "passages.jsonl", "scores.json"
IN_A_RUN = "eval"
"""The folder of a run that holds one for each set."""

_REMEDY = "Evaluate or score the set again."


def write(
    folder: Path,
    qa_set: QASet,
    texts: Sequence[list[str] | None],
    rows: Iterable[Mapping[str, Any]],
    summary: Mapping[str, Any],
) -> None:
    """`texts` and `rows` have an entry for each example."""
    with writing.whole_folder(folder, KIND, last=SCORES) as draft:
        predictions.write(draft / PREDICTIONS, qa_set, texts)
        numbers = {passage: number for number, passage in enumerate(dict.fromkeys(e.passage for e in qa_set))}
        writing.write_json_lines(draft / PASSAGES, ({"passage_number": n, "passage": p} for p, n in numbers.items()))
        placed = (
            {**row, "anaphor": example.anaphor, "passage_number": numbers[example.passage]}
            for row, example in zip(rows, qa_set, strict=True)
        )
        writing.write_json_lines(draft / ROWS, placed)
        files = checksums.of_files(draft, [PREDICTIONS, ROWS, PASSAGES])
        writing.write_json(draft / SCORES, checksums.added({**summary, checksums.FILES: files}))


def read_rows(folder: Path) -> Iterator[dict[str, Any]]:
    """Each with its `passage`."""
    stored = reading.json_lines(folder / PASSAGES) if (folder / PASSAGES).exists() else ()
    passages = [line["passage"] for line in stored]
    for row in reading.json_lines(folder / ROWS):
        yield row | {"passage": passages[row["passage_number"]]} if "passage_number" in row else row


def read_scores(folder: Path) -> dict[str, Any] | None:
    """Its scores.json, if it and the files beside it are as they were written. None for any other folder."""
    if not (folder / SCORES).exists():
        if writing.kind_of(folder) == KIND:
            raise InputError(f"{folder / SCORES} is missing. {_REMEDY}")
        return None
    summary = checksums.read(folder / SCORES, _REMEDY, FORMAT_VERSION)
    checksums.check_files(summary, folder, _REMEDY)
    summary.pop(checksums.FILES, None)
    return summary | {"settings": formats.model(summary["settings"])}


def predictions_in(folder: Path, gold: QASet) -> Path:
    """The answers to `gold` in a run folder, an --out of `evaluate` or `score`, or one set's folder in those."""
    holder = folder / IN_A_RUN if (folder / IN_A_RUN).is_dir() and not (folder / IN_A_RUN / SCORES).exists() else folder
    places = [folder, *(path for path in locations.children(holder) if path.is_dir() and path.name[0] != ".")]
    found = {place: summary for place in places if (summary := read_scores(place))}
    for place, summary in found.items():
        if summary["gold_checksum"] == gold.checksum:
            if summary["unfinished"]:
                logging.getLogger(__name__).warning("%s holds the answers of an UNFINISHED run.", place)
            return place / PREDICTIONS
    if any(place.name == gold.name for place in found):
        raise InputError(f"{folder} has results on other questions or answers than {gold.name} holds now. {_REMEDY}")
    raise InputError(
        f"{folder} holds no results on {gold.name} (it has {', '.join(place.name for place in found) or 'none'}). "
        f"Evaluate it on that set, or name a {PREDICTIONS}."
    )
