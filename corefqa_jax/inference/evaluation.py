"""Offline evaluation: the files that hold a model's answers to whole sets, and their scores."""

import contextlib
import dataclasses
import functools
import logging
import re
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, cast

import data_prep
from corefqa_jax.inference import clusters, loading
from corefqa_jax.inference.answers import (
    AnswerCounts,
    Answered,
    AnswerSpan,
    ScoredSummary,
    answer_set,
    leaks,
    score_set,
)
from corefqa_jax.inference.model import Model
from corefqa_jax.runtime import devices, hosts
from corefqa_jax.scoring import conll, conll_results, consistency, predictions, results_folder, scores
from corefqa_jax.storage import run_folder
from corefqa_jax.storage.run_folder import Unfinished
from data_prep.common import writing
from data_prep.common.locations import Path, PathLike
from data_prep.coref.annotated import Corpus
from data_prep.datasets import abstention, catalog, corpora, ids
from data_prep.datasets.abstention import Abstention
from data_prep.errors import InputError
from data_prep.example import AnswerMode, QASet
from data_prep.qa import in_memory
from data_prep.qa.in_memory import Source

Sets = Source | Sequence[Source] | Mapping[str, Source]
Named = dict[str, QASet | Corpus]

_RENAME = "Rename one or, in Python, give a dictionary of sets by name."

_log = logging.getLogger(__name__)


class _Scored(ScoredSummary):
    paper_set: str | None


class _Unscored(AnswerCounts):
    paper_set: str | None


SetSummary = _Scored | _Unscored | clusters.Summary
"""A set whose answers are hidden gets no scores."""


class Evaluated(TypedDict):
    devices: int
    unfinished: Unfinished | None
    sets: dict[str, SetSummary]


class Predicted(AnswerCounts):
    unfinished: Unfinished | None
    answers: dict[str, list[AnswerSpan]]


def _named(sources: Sets) -> list[tuple[str, Source]]:
    if not isinstance(sources, Mapping):
        distinct = {str(each) if in_memory.is_path(each) else id(each): each for each in in_memory.several(sources)}
        return [(in_memory.folder_name(source), source) for source in distinct.values()]
    if {"question", "context", "passage"} & sources.keys():
        raise InputError("Give a list of rows. A dictionary is taken for several sets, by their names.")
    for name in sources:
        if not re.fullmatch(r"\w[\w .-]*", str(name)):
            raise InputError(f"{name!r} cannot name a folder of results. Use letters, digits, - and _.")
    return [(str(name), source) for name, source in sources.items()]


def _read(source: Source, data_dir: PathLike | None, answers: AnswerMode | None) -> QASet | Corpus:
    if corpora.is_corpus(source, data_dir):
        conll.check_scorable(corpus := corpora.read(cast(PathLike, source), data_dir))
        return corpus
    qa_set = data_prep.read(source, data_dir=data_dir, answers=answers)
    if any(example.answers is not None for example in qa_set):
        scores.check_labelled(qa_set)
    ids.check_distinct(qa_set)
    return qa_set


def read_sets(sources: Sets, out: PathLike, data_dir: PathLike | None, answers: AnswerMode | None) -> Named:
    """The sets by the name of their output folder, with all that can be checked before any model runs."""
    sets: Named = {}
    for name, source in _named(sources):
        qa_set = _read(source, data_dir, answers)
        if name in sets:
            raise InputError(f"{sets[name].name} and {qa_set.name} would both be written to {name}. {_RENAME}")
        writing.check_replaceable(Path(out) / name, results_folder.KIND)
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
    try:
        earlier = results_folder.read_scores(folder) or {}
    except InputError as error:
        _log.warning("The set is evaluated again, since its earlier results cannot be used. %s", error)
        return None
    same = all(earlier.get(key) == about[key] for key in ("gold_checksum", "originals_checksum", "settings", "weights"))
    return {key: value for key, value in earlier.items() if key not in about} if same else None


def _write(
    folder: Path, model: Model, qa_set: QASet, answered: Answered, about: dict[str, Any], originals: str | None
) -> SetSummary:
    """Scores the answers, and writes them. A contrast set's `originals` have been written beside it."""
    lines: list[dict[str, Any]] = [dict(row) for row in answered.rows]
    summary: SetSummary = _Unscored(**answered.counts, paper_set=catalog.paper_set(qa_set))
    if qa_set.labelled:
        scored, found = score_set(model, qa_set, answered)
        for line, row, example in zip(lines, scored, qa_set, strict=True):
            line.update(row, gold=[dataclasses.asdict(answer) for answer in example.answers or ()])
        if originals:
            original_rows: list[Any] = list(results_folder.read_rows(folder.parent / originals))
            found["consistency"] = consistency.measure(qa_set, scored, original_rows)
        summary = _Scored(**found, paper_set=catalog.paper_set(qa_set))
    results_folder.write(folder, qa_set, answered.texts, lines, {**about, **summary})
    return summary


def _write_clusters(folder: Path, corpus: Corpus, found: clusters.Clustered, about: dict[str, Any]) -> SetSummary:
    return {**conll_results.write(folder, corpus, found["clusters"], about | dict(found["about"])), **found["about"]}


def _about(model: Model, gold: QASet | Corpus, originals: QASet | None) -> dict[str, Any]:
    return {
        "format_version": results_folder.FORMAT_VERSION,
        "gold_checksum": gold.checksum,
        "originals_checksum": originals.checksum if originals else None,
        "model": model.origin.name,
        "weights": model.origin.weights,
        "unfinished": model.origin.unfinished,
        "settings": model.description,
        "dtype": model.dtype,
        "versions": run_folder.versions(),
    }


def evaluate_sets(
    model: Model,
    sets: Named,
    out: PathLike,
    reuse: bool = False,
    asked_for: Abstention | None = None,
    mentions: str | None = None,
) -> dict[str, SetSummary]:
    """Writes each set's results. With `reuse`, those that are already there for these weights are kept."""
    questions = {name: each for name, each in sets.items() if isinstance(each, QASet)}
    originals = {name: _originals(each, questions) for name, each in questions.items()}
    summaries = {}
    # A contrast set comes after its originals, whose rows its consistency needs.
    for name in sorted(sets, key=lambda name: bool(originals.get(name))):
        gold, folder, original = sets[name], Path(out) / name, originals.get(name)
        about = _about(model, gold, questions[original] if original else None)
        if reuse and (earlier := hosts.on_leader(functools.partial(_earlier_summary, folder, about))):
            summaries[name] = earlier
        elif isinstance(gold, Corpus):
            found = clusters.clustered(model, gold, mentions)
            summaries[name] = hosts.on_leader(functools.partial(_write_clusters, folder, gold, found, about))
        else:
            answered = answer_set(model, gold, asked_for)
            summaries[name] = hosts.on_leader(functools.partial(_write, folder, model, gold, answered, about, original))
    return {name: summaries[name] for name in sets}


def evaluate(
    model: PathLike | Model,
    sets: Sets,
    out: PathLike | None = None,
    *,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    always: bool = False,
    may_abstain: bool = False,
    mentions: str | None = None,
    reader: str | None = None,
) -> Evaluated:
    """Evaluates a model, and returns what `corefqa evaluate --json` prints.

    Args:
        model: What `load` takes, or what it returns.
        sets: A set, a list of sets, or a dictionary of them by name. Each is a prepared set's name, a QA file, a
            coreference corpus, or a sequence of `Example`s or of rows.
        out: Gets a folder for each set, with predictions.json, rows.jsonl and scores.json. Without it, none is kept.
        data_dir: Where prepared sets are.
        answers: Whether several gold answers are "parts" or "alternatives".
        always: Every question gets an answer.
        may_abstain: The model may give none. With neither, the set or its layout decides, or else the model.
        mentions: The training corpus whose idea of a mention a resolver uses. By default, the closest to each corpus's.
        reader: Allows a model's own reader to be imported, by the name of that module.
    """
    asked_for = abstention.of_flags(always, may_abstain)
    with tempfile.TemporaryDirectory() if out is None else contextlib.nullcontext(out) as folder:
        named = hosts.everywhere(lambda: read_sets(sets, folder, data_dir, answers))
        if not named:
            raise InputError("There is no set to evaluate.")
        called = model.origin.name if isinstance(model, Model) else str(model)
        hosts.check_same({f"the set {name}": each.checksum for name, each in named.items()} | {"the model": called})
        loaded = model if isinstance(model, Model) else loading.load(model, reader=reader)
        devices.announce(loaded.mesh)
        summaries = evaluate_sets(loaded, named, folder, asked_for=asked_for, mentions=mentions)
    return {"devices": loaded.mesh.size, "unfinished": loaded.origin.unfinished, "sets": summaries}


def predict(
    model: PathLike,
    source: PathLike,
    out: PathLike,
    *,
    data_dir: PathLike | None = None,
    always: bool = False,
    may_abstain: bool = False,
    reader: str | None = None,
) -> Predicted:
    """Writes a model's answers to a QA file or set as `{id: [strings]}`, and returns them with their offsets."""
    writing.check_output(out, [source])
    asked_for = abstention.of_flags(always, may_abstain)
    # The mode only affects scoring, so an ambiguous file need not be asked about.
    qa_set = hosts.everywhere(lambda: data_prep.read(source, data_dir=data_dir, answers="parts"))
    ids.check_distinct(qa_set)
    hosts.check_same({"the questions": qa_set.checksum, "the model": str(model)})
    loaded = loading.load(model, reader=reader)
    devices.announce(loaded.mesh)
    answered = answer_set(loaded, qa_set, asked_for)
    seen = leaks(loaded, qa_set, answered)
    hosts.on_leader(lambda: predictions.write(out, qa_set, answered.texts, seen))
    spans = {row["id"]: row["answers"] for row in answered.rows}
    return {**answered.counts, "unfinished": loaded.origin.unfinished, "answers": spans}
