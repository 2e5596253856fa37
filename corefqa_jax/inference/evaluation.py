"""Offline evaluation: a model's answers to whole sets, their scores, and the files that hold them."""

import collections
import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import data_prep
from corefqa_jax.core import readers
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.inference import loading
from corefqa_jax.inference.model import Model
from corefqa_jax.runtime import devices, hosts
from corefqa_jax.scoring import consistency, predictions, scores
from corefqa_jax.storage import run_folder
from data_prep.common import reading, writing
from data_prep.common.locations import Path, PathLike
from data_prep.common.tally import Tally
from data_prep.datasets import catalog
from data_prep.errors import InputError
from data_prep.example import AnswerMode, QASet
from data_prep.parsing import inputs


def _answer(model: Model, qa_set: QASet) -> tuple[list[scores.Row], dict[str, Any], list[list[Window]]]:
    """A row for each question with the model's answer; counts over them; and each question's windows."""
    tally = Tally()
    cut = model.tokenizer.windows(qa_set, tally)
    tally.warn(qa_set.name)
    # Hidden answers cannot say whether a set has unanswerable questions, so then the training data does.
    may_abstain = qa_set.has_unanswerable if qa_set.labelled else model.origin.abstains
    answers = model.predict(cut, Path(qa_set.name).name, may_abstain)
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
    return rows, {"questions": len(counted), "heads": heads, "may_abstain": may_abstain, "notes": tally.counts}, cut


def _ceiling(model: Model, qa_set: QASet, cut: Sequence[Sequence[Window]], metric: str) -> float:
    """The F1 of a model that had learnt every label: what pieces, windows and the reader's form allow."""
    reader, abstain = readers.get(model.spec.reader), qa_set.has_unanswerable
    ideal = [reader.decode(ws, list(map(reader.ideal_outputs, ws)), model.spec.decoding, abstain) for ws in cut]
    rows = scores.by_id(scores.score_rows(qa_set, [answer.texts for answer in ideal], metric))
    return 100 * sum(row["f1"] for row in rows) / len(rows)


def _texts(rows: Sequence[scores.Row]) -> list[list[str]]:
    return [[span["text"] for span in row["answers"]] for row in rows]


def evaluate_set(model: Model, qa_set: QASet) -> tuple[list[scores.Row], dict[str, Any]]:
    """The rows and the summary of one set. A set whose answers are hidden gets no scores."""
    rows, summary, cut = _answer(model, qa_set)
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
    summary["ceiling"] = _ceiling(model, qa_set, cut, metric)
    summary["chose_the_checkpoint"] = qa_set.checksum == model.origin.dev_checksum
    summary["passages_trained_on"] = len(qa_set.passage_marks() & model.origin.training_passages)
    return rows, scores.summarize(rows, qa_set, metric) | summary


def read_sets(
    sources: Sequence[PathLike], out: PathLike, data_dir: PathLike | None, answers: AnswerMode | None
) -> dict[str, QASet]:
    """The sets by the name of their output folder, with all that can be checked before any model runs."""
    sets: dict[str, QASet] = {}
    for source in dict.fromkeys(map(str, sources)):
        qa_set = data_prep.read(source, data_dir=data_dir, answers=answers)
        if any(example.answers is not None for example in qa_set):
            scores.check_labelled(qa_set)
        name = inputs.stem(source)
        if name in sets:
            raise InputError(f"{sets[name].name} and {source} would both be written to {name}. Rename one.")
        writing.check_replaceable(Path(out) / name, "results")
        sets[name] = qa_set
    return sets


def _originals(contrast: QASet, sets: dict[str, QASet]) -> str | None:
    """The other set that has all the questions which this one perturbs."""
    wanted = consistency.original_ids(contrast)
    holding = (
        name
        for name, other in sets.items()
        if other.labelled and not consistency.original_ids(other) and wanted <= {e.id for e in other}
    )
    return next(holding, None) if wanted and contrast.labelled else None


def _earlier_summary(folder: Path, about: dict[str, Any]) -> dict[str, Any] | None:
    path = folder / run_folder.SCORES
    earlier = reading.read_versioned(path, run_folder.FORMAT_VERSION) if path.exists() else {}
    same = all(earlier.get(key) == about[key] for key in ("gold_checksum", "originals_checksum", "settings", "weights"))
    return {key: value for key, value in earlier.items() if key not in about} if same else None


def _write(
    folder: Path,
    qa_set: QASet,
    rows: list[scores.Row],
    summary: dict[str, Any],
    about: dict[str, Any],
    originals: str | None,
) -> dict[str, Any]:
    """Returns the summary, with what only the written results of other sets can add to it."""
    if originals:
        original_rows = reading.read_json_lines(folder.parent / originals / "rows.jsonl")
        summary = summary | {"consistency": consistency.measure(qa_set, rows, original_rows)}
    with writing.whole_folder(folder, "results", last=run_folder.SCORES) as draft:
        predictions.write(draft / "predictions.json", qa_set, _texts(rows))
        lines = (row | {"passage": example.passage} for row, example in zip(rows, qa_set, strict=True))
        writing.write_json_lines(draft / "rows.jsonl", lines)
        writing.write_json(draft / run_folder.SCORES, about | summary)
    return summary


def evaluate_sets(model: Model, sets: dict[str, QASet], out: PathLike, reuse: bool = False) -> dict[str, Any]:
    """Writes each set's results. With `reuse`, those that are already there for these weights are kept."""
    summaries = {}
    # A contrast set comes after its originals, whose rows its consistency needs.
    for name in sorted(sets, key=lambda name: bool(consistency.original_ids(sets[name]))):
        qa_set, originals = sets[name], _originals(sets[name], sets)
        about = {
            "format_version": run_folder.FORMAT_VERSION,
            "gold_checksum": qa_set.checksum,
            "originals_checksum": sets[originals].checksum if originals else None,
            "model": model.origin.name,
            "weights": model.origin.weights,
            "unfinished": model.origin.unfinished,
            "settings": dataclasses.asdict(model.spec),
            "versions": run_folder.versions(),
        }
        folder = Path(out) / name
        if reuse and (earlier := hosts.on_leader(functools.partial(_earlier_summary, folder, about))):
            summaries[name] = earlier
            continue
        rows, summary = evaluate_set(model, qa_set)
        summary["paper_set"] = catalog.paper_set(qa_set)
        summaries[name] = hosts.on_leader(functools.partial(_write, folder, qa_set, rows, summary, about, originals))
    return {name: summaries[name] for name in sets}


def evaluate(
    model: PathLike,
    sets: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
) -> dict[str, Any]:
    """Evaluates a model, and returns what `corefqa evaluate --json` prints.

    Args:
        model: A run folder, an exported folder, or a Hugging Face extractive-QA model.
        sets: Prepared sets' names, or QA files.
        out: Gets a folder for each set, with predictions.json, rows.jsonl and scores.json.
        data_dir: Where prepared sets are.
        answers: Whether several gold answers are "parts" or "alternatives".
    """
    sources = [sets] if isinstance(sets, str | os.PathLike) else sets
    named = hosts.everywhere(lambda: read_sets(sources, out, data_dir, answers))
    hosts.check_same({f"the set {name}": qa_set.checksum for name, qa_set in named.items()} | {"the model": str(model)})
    loaded = loading.load(model)
    devices.announce(loaded.mesh)
    return {
        "devices": loaded.mesh.size,
        "unfinished": loaded.origin.unfinished,
        "sets": evaluate_sets(loaded, named, out),
    }


def predict(model: PathLike, source: PathLike, out: PathLike, *, data_dir: PathLike | None = None) -> dict[str, Any]:
    """Writes a model's answers to a QA file or set as `{id: [strings]}`, and returns them with their offsets."""
    writing.check_output(out, [source])
    # The mode only affects scoring, so an ambiguous file need not be asked about.
    qa_set = hosts.everywhere(lambda: data_prep.read(source, data_dir=data_dir, answers="parts"))
    hosts.check_same({"the questions": qa_set.checksum, "the model": str(model)})
    loaded = loading.load(model)
    devices.announce(loaded.mesh)
    rows, summary, _ = _answer(loaded, qa_set)
    hosts.on_leader(lambda: predictions.write(out, qa_set, _texts(rows)))
    return summary | {"unfinished": loaded.origin.unfinished, "answers": {row["id"]: row["answers"] for row in rows}}
