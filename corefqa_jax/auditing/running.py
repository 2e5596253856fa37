"""How much of a QA set can be answered by shortcuts: running the probes, and writing what they found."""

import dataclasses
import logging
import random
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

import data_prep
from corefqa_jax.auditing import probes as untrained
from corefqa_jax.auditing import trained_probes
from corefqa_jax.auditing.probes import Outcome
from corefqa_jax.reporting import audit_page, paper
from corefqa_jax.reporting.paper import PROBES
from corefqa_jax.runtime import hosts
from corefqa_jax.scoring import bootstrap, breakdown, predictions, scores
from corefqa_jax.training.settings import load_config
from data_prep.common import extras, locations, writing
from data_prep.common.locations import Path, PathLike
from data_prep.common.tally import Tally
from data_prep.datasets import catalog
from data_prep.errors import InputError
from data_prep.example import AnswerMode, QASet
from data_prep.qa import squad
from data_prep.shortcuts import alterations, similarity

_TRAINED = ("wh-word", "empty-question", "short-distance")
_KIND = "an audit"

_log = logging.getLogger(__name__)


def _chosen(names: str | Sequence[str] | None, can_train: bool) -> list[str]:
    if names is None:
        return [probe for probe in PROBES if can_train or probe not in _TRAINED]
    names = names.split(",") if isinstance(names, str) else names
    asked = [name.strip().replace("_", "-") for name in names if name.strip()]
    for name in asked or [""]:
        if name not in PROBES:
            raise InputError(f"There is no probe {name!r}. The probes are {', '.join(PROBES)}.")
        if name in _TRAINED and not can_train:
            raise InputError(f"The probe {name} trains a reader. Name its training set with --train.")
    return [probe for probe in PROBES if probe in asked]


def _run_probes(
    names: Sequence[str], qa_set: QASet, train: QASet | None, config: Any, home: Any, sentence_model: str, seed: int
) -> dict[str, Outcome]:
    # All that can be missing is loaded before hours of training.
    model = similarity.SentenceModel(sentence_model) if {"semantic-overlap", "short-distance"} & {*names} else None
    if "random-entity" in names:
        extras.english_pipeline()
    outcomes = {}
    for name in sorted(names, key=lambda name: name in _TRAINED):
        tally = Tally()
        if name == "random-entity":
            outcomes[name] = untrained.random_entity(qa_set, seed)
        elif name == "semantic-overlap":
            assert model
            outcomes[name] = untrained.semantic_overlap(qa_set, model.closest(qa_set, tally), sentence_model, tally)
            tally.warn(qa_set.name)
        else:
            assert train
            if name == "short-distance":
                assert model
                altered = alterations.short_distance(train, model.closest(train, tally), tally)
            else:
                altered = alterations.wh_word(train) if name == "wh-word" else alterations.empty_question(train)
            tally.warn(train.name)
            outcomes[name] = outcome = trained_probes.run(name, altered, qa_set, config, home)
            outcome.about["notes"] |= tally.counts
            outcome.about.update({"sentence_model": sentence_model} if name == "short-distance" else {})
    return {name: outcomes[name] for name in names}


def _rows(qa_set: QASet, outcomes: dict[str, Outcome]) -> list[dict[str, Any]]:
    rows = []
    for index, example in enumerate(qa_set):
        found = {name: outcome.findings[index] for name, outcome in outcomes.items()}
        rows.append(
            {
                "id": example.id,
                "question": example.question,
                "gold": example.answer_texts,
                "flags": {name: finding.solved for name, finding in found.items()},
                "chances": {name: finding.chance for name, finding in found.items()},
                "chose": {
                    name: [{"text": example.passage[a:b], "start": a, "end": b} for a, b in finding.spans]
                    for name, finding in found.items()
                },
                "fingerprint": predictions.fingerprint(example.question, example.passage),
                "cluster": bootstrap.cluster_of(example),
            }
        )
    return rows


def _share(values: Sequence[float], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    percents = 100 * np.array([values], float)
    ((low, high),) = bootstrap.intervals(percents, [row["cluster"] for row in rows])
    return {"percent": float(percents.mean()), "low": low, "high": high}


def _subsamples(rows: Sequence[dict[str, Any]], count: int, size: int, seed: int) -> dict[str, Any] | None:
    """The paper's Figure 3: how far the figures move between small draws."""
    if size >= len(rows):
        _log.warning("The set has only %d questions, so no subsamples of %d are drawn.", len(rows), size)
        return None
    chance = random.Random(seed)
    draws = [chance.sample(rows, size) for _ in range(count)]
    percents = {
        probe: [100 * sum(row["chances"][probe] for row in draw) / size for draw in draws] for probe in rows[0]["flags"]
    }
    return {"size": size, "percents": percents, "ids": [[row["id"] for row in draw] for draw in draws]}


def _write(out: PathLike, qa_set: QASet, rows: list[dict[str, Any]], summary: dict[str, Any]) -> None:
    last = list(zip(qa_set.counted, scores.by_id(rows), strict=True))
    unsolved = tuple(example for example, row in last if not any(row["flags"].values()))
    provenance = {"unsolved_of": summary["set"], "probes": list(summary["probes"])}
    with writing.whole_folder(out, _KIND, last=breakdown.MARKER) as folder:
        writing.write_json_lines(folder / breakdown.FLAGS, rows)
        squad.write(dataclasses.replace(qa_set, examples=unsolved, provenance=provenance), folder / "unsolved.json")
        writing.write_text(folder / "audit.html", audit_page.page(summary, last))
        if summary["subsamples"]:
            writing.write_text(folder / "subsamples.svg", audit_page.plot([(summary["set"], summary)]))
        writing.write_json(folder / breakdown.MARKER, summary)


def audit(
    source: PathLike,
    out: PathLike,
    *,
    train: PathLike | None = None,
    config: ConfigDict | None = None,
    stage_cache: PathLike | None = None,
    probes: str | Sequence[str] | None = None,
    sentence_model: str = similarity.DEFAULT_MODEL,
    subsamples: str = "10x100",
    seed: int = 0,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
) -> dict[str, Any]:
    """Runs the shortcut probes on a set, and returns what `corefqa audit --json` prints.

    Args:
        source: A QA file, or a prepared set's name.
        out: A folder, which gets the flags, the unsolved questions, a page and a plot.
        train: What the three trained probes learn from. Without it, only the other two run.
        config: Their recipe, from `load_config`; by default "baseline:tase,large".
        stage_cache: Where their runs are kept for other audits; by default, in the user's cache.
        probes: Which to run; by default, all that can.
        sentence_model: A sentence-transformers model's name or folder.
        subsamples: How many draws, and of how many questions.
        seed: For the random entity's draw and the subsamples.
        data_dir: Where prepared sets are.
        answers: Whether several gold answers are "parts" or "alternatives".
    """
    names = _chosen(probes, can_train=train is not None)
    if not (draws := re.fullmatch(r"([1-9]\d{0,3})x([1-9]\d*)", subsamples)):
        raise InputError(f"--subsamples {subsamples}: write how many draws and their size, as in 10x100.")
    if config is not None and train is None:
        raise InputError("--config is for the probes that train. Name their training set with --train.")
    writing.check_replaceable(out, _KIND)
    for each in filter(None, (stage_cache, *(name for name in (source, train) if name and locations.is_file(name)))):
        if locations.absolute(each).is_relative_to(locations.absolute(out)):
            raise InputError(f"{each} is inside {out}, which is replaced as a whole. Choose another --out.")
    with locations.explained("write", out):  # Now, and not after hours of training.
        locations.absolute(out).parent.mkdir(parents=True, exist_ok=True)
    qa_set = data_prep.read(source, data_dir=data_dir, answers=answers)
    scores.check_labelled(qa_set)
    train_set = home = None
    if train is not None and {*names} & {*_TRAINED}:
        train_set = data_prep.read(train, data_dir=data_dir, answers=answers)
        scores.check_labelled(train_set)
        config = trained_probes.adapted(load_config("baseline") if config is None else config)
        home = locations.absolute(stage_cache or locations.cache_folder("probes"))
    elif train is not None:
        _log.warning("None of these probes trains, so --train is not used.")

    outcomes = _run_probes(names, qa_set, train_set, config, home, sentence_model, seed)
    rows = _rows(qa_set, outcomes)
    counted, paper_set = scores.by_id(rows), catalog.paper_set(qa_set)
    unsolved = [not any(row["flags"].values()) for row in counted]
    summary = {
        "format_version": breakdown.FORMAT_VERSION,
        "set": Path(qa_set.name).name,
        "paper_set": paper_set,
        "gold_checksum": qa_set.checksum,
        "answer_mode": qa_set.answer_mode,
        "questions": len(counted),
        "repeated_ids": len(rows) - len(counted),
        "unanswerable": sum(example.answers == () for example in qa_set),
        "passages_trained_on": len(qa_set.passage_marks() & train_set.passage_marks()) if train_set else 0,
        "seed": seed,
        "probes": {
            name: _share([row["chances"][name] for row in counted], counted)
            | {"flagged": sum(row["flags"][name] for row in counted), "paper": paper.shortcut(name, paper_set)}
            | outcome.about
            for name, outcome in outcomes.items()
        },
        "unsolved": _share(unsolved, counted) | {"questions": sum(unsolved)},
        "not_run": [name for name in PROBES if name not in names],
        "subsamples": _subsamples(counted, int(draws[1]), int(draws[2]), seed),
    }
    hosts.on_leader(lambda: _write(out, qa_set, rows, summary))
    return summary | {"path": str(out)}
