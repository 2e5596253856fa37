"""Offline evaluation: a model's answers to whole sets, their scores, and the files that hold them."""

import collections
import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import data_prep
from corefqa_jax.inference import loading
from corefqa_jax.inference.model import Model
from corefqa_jax.runtime import devices
from corefqa_jax.scoring import predictions, scores
from data_prep import files
from data_prep.errors import InputError
from data_prep.example import AnswerMode, QASet
from data_prep.tally import Tally

FORMAT_VERSION = 1
MARKER = "scores.json"


def _answer(model: Model, qa_set: QASet) -> tuple[list[scores.Row], dict[str, Any]]:
    """A row for each question with the model's answer, and counts over them."""
    tally = Tally()
    cut = model.tokenizer.windows(qa_set, tally)
    tally.warn(qa_set.name)
    answers = model.predict(cut, files.Path(qa_set.name).name, qa_set.has_unanswerable)
    rows: list[scores.Row] = [
        {
            "id": example.id,
            "question": example.question,
            "answers": [dataclasses.asdict(span) for span in answer.spans],
            "head": answer.head,
            "windows": len(windows),
            "past_first_window": not all(windows[0].holds(gold.pieces) for gold in windows[0].question.gold),
        }
        for example, windows, answer in zip(qa_set, cut, answers, strict=True)
    ]
    counted = scores.by_id(rows)
    heads = dict(sorted(collections.Counter(row["head"] for row in counted).items()))
    return rows, {"questions": len(counted), "heads": heads, "notes": tally.counts}


def _texts(rows: Sequence[scores.Row]) -> list[list[str]]:
    return [[span["text"] for span in row["answers"]] for row in rows]


def evaluate_set(model: Model, qa_set: QASet) -> tuple[list[scores.Row], dict[str, Any]]:
    """The rows and the summary of one set. A set whose answers are hidden gets no scores."""
    rows, summary = _answer(model, qa_set)
    if not qa_set.labelled:
        return rows, summary
    metric = scores.choose_metric(qa_set)
    for row, scored, example in zip(rows, scores.score_rows(qa_set, _texts(rows), metric), qa_set, strict=True):
        row.update(scored, gold=[dataclasses.asdict(answer) for answer in example.answers or ()])
    counted = scores.by_id(rows)
    summary["by_window"] = {
        name: scores.means([row for row in counted if row["past_first_window"] == past])
        for name, past in (("first", False), ("later", True))
    }
    return rows, scores.summarize(rows, qa_set, metric) | summary


def read_sets(
    sources: Sequence[files.PathLike], out: files.PathLike, data_dir: files.PathLike | None, answers: AnswerMode | None
) -> dict[str, QASet]:
    """The sets by the name of their output folder, with all that can be checked before any model runs."""
    sets: dict[str, QASet] = {}
    for source in dict.fromkeys(map(str, sources)):
        qa_set = data_prep.read(source, data_dir=data_dir, answers=answers)
        if any(example.answers is not None for example in qa_set):
            scores.check_labelled(qa_set)
        name = files.Path(source).stem
        if name in sets:
            raise InputError(f"{sets[name].name} and {source} would both be written to {name}. Rename one.")
        files.check_replaceable(files.Path(out) / name, MARKER)
        sets[name] = qa_set
    return sets


def evaluate_sets(model: Model, sets: dict[str, QASet], out: files.PathLike) -> dict[str, Any]:
    summaries = {}
    for name, qa_set in sets.items():
        with files.whole_folder(files.Path(out) / name, MARKER) as folder:
            rows, summaries[name] = evaluate_set(model, qa_set)
            predictions.write(folder / "predictions.json", qa_set, _texts(rows))
            lines = (row | {"passage": example.passage} for row, example in zip(rows, qa_set, strict=True))
            files.write_json_lines(folder / "rows.jsonl", lines)
            about = {"format_version": FORMAT_VERSION, "gold_checksum": qa_set.checksum, "unfinished": model.unfinished}
            files.write_json(folder / MARKER, about | summaries[name])
    return summaries


def evaluate(
    model: files.PathLike,
    sets: files.PathLike | Sequence[files.PathLike],
    out: files.PathLike,
    *,
    data_dir: files.PathLike | None = None,
    answers: AnswerMode | None = None,
) -> dict[str, Any]:
    """Evaluates a model, and returns what `corefqa evaluate --json` prints.

    Args:
        model: A run folder, or a Hugging Face extractive-QA model.
        sets: Prepared sets' names, or QA files.
        out: Gets a folder for each set, with predictions.json, rows.jsonl and scores.json.
        data_dir: Where prepared sets are.
        answers: Whether several gold answers are "parts" or "alternatives".
    """
    named = read_sets([sets] if isinstance(sets, str | os.PathLike) else sets, out, data_dir, answers)
    loaded = loading.load(model)
    devices.announce(loaded.mesh)
    return {"devices": loaded.mesh.size, "unfinished": loaded.unfinished, "sets": evaluate_sets(loaded, named, out)}


def predict(
    model: files.PathLike, source: files.PathLike, out: files.PathLike, *, data_dir: files.PathLike | None = None
) -> dict[str, Any]:
    """Writes a model's answers to a QA file or set as `{id: [strings]}`, and returns them with their offsets."""
    files.check_output(out, [source])
    # The mode only affects scoring, so an ambiguous file need not be asked about.
    qa_set = data_prep.read(source, data_dir=data_dir, answers="parts")
    loaded = loading.load(model)
    devices.announce(loaded.mesh)
    rows, summary = _answer(loaded, qa_set)
    predictions.write(out, qa_set, _texts(rows))
    return summary | {"unfinished": loaded.unfinished, "answers": {row["id"]: row["answers"] for row in rows}}
