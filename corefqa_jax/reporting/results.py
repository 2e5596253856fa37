"""Finding runs on disk, and grouping those that differ only in their seed."""

import collections
import dataclasses
import importlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from corefqa_jax.reporting import paper
from corefqa_jax.scoring import breakdown, conll_results, results_folder, scores
from corefqa_jax.scoring.breakdown import Audit
from corefqa_jax.scoring.systems import OTHER_READER
from corefqa_jax.storage import run_folder, stored_config
from corefqa_jax.storage.run_folder import RunFolder
from data_prep.common import hashing, locations, reading
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError

_SETTINGS_NAMED = 4
_NAMED_FIRST = ("encoder", "init", "adapter_rank")
"""These change what the model is, and so its scores most."""
_SETTINGS_IN_A_NAME = 3
_CHECKSUMS = ("data in ", "question weights", "encoder weights")
"""How the keys of an experiment begin that are no settings."""

SetKey = tuple[str, str]
"""An evaluation set's name and checksum. One name may have stood for other data in another run."""


@dataclasses.dataclass(frozen=True)
class Scored:
    """One set's scores.json, and the rows that count. A slice names the set that it is `part_of`."""

    summary: dict[str, Any]
    rows: list[dict[str, Any]]
    part_of: str = ""

    @property
    def has_offsets(self) -> bool:
        """A system that was only scored here gave its answers as text, and their stored offsets are guesses."""
        return self.summary["settings"]["reader"] != OTHER_READER


class Curve(NamedTuple):
    """One stage's sets, its logged steps, and each epoch's scores on a dev set."""

    sets: str
    metrics: list[dict[str, Any]]
    dev: list[dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Run:
    """A run folder, or the output of `evaluate` or `score`, which has no `seed` and no `curves`.

    Attributes:
        experiment: All that makes it the experiment that it is, the seed aside.
        departures: How its data and recipe differ from the paper's.
        dtypes: The precisions that it trained in. With `dtype=auto` they follow the hardware, and not the settings.
        outdated: The sets whose stored results are of earlier weights or decoding settings.
    """

    path: Path
    setup: str
    reader: str
    seed: int | None
    experiment: dict[str, Any]
    sets: dict[SetKey, Scored]
    departures: list[str] = dataclasses.field(default_factory=list)
    curves: list[Curve] = dataclasses.field(default_factory=list)
    unfinished: str = ""
    dtypes: list[str] = dataclasses.field(default_factory=list)
    outdated: list[str] = dataclasses.field(default_factory=list)

    @property
    def training_sets(self) -> list[str]:
        stages = (names for key, names in self.experiment.items() if key.endswith(".datasets"))
        return list(dict.fromkeys(name for names in stages for name in names))

    @property
    def updates(self) -> int:
        """Over all its stages. It is 0 for a system that was not trained here."""
        return sum(curve.metrics[-1]["step"] for curve in self.curves)


@dataclasses.dataclass(frozen=True, eq=False)
class System:
    name: str
    runs: list[Run]

    def scored(self, key: SetKey) -> list[Scored]:
        """The results of each seed that has some on the set."""
        return [run.sets[key] for run in self.runs if key in run.sets]

    @property
    def dtypes(self) -> list[str]:
        return sorted({dtype for run in self.runs for dtype in run.dtypes})


def _folders_in(folder: Path) -> list[Path]:
    children = locations.children(folder) if folder.is_dir() else []
    return [child for child in children if child.is_dir() and not child.name.startswith(".")]


def _rows(folder: Path) -> list[dict[str, Any]]:
    """Each run has the same questions and passages, so one copy of each text serves all."""
    return [
        {sys.intern(key): sys.intern(value) if isinstance(value, str) else value for key, value in row.items()}
        for row in results_folder.read_rows(folder)
    ]


def _scored_sets(folder: Path) -> dict[SetKey, Scored]:
    sets = {}
    for path in _folders_in(folder):
        if summary := results_folder.read_scores(path):
            if conll_results.is_of_a_corpus(summary):
                rows = reading.read_json_lines(path / conll_results.DOCUMENTS)
            else:
                rows = scores.by_id(_rows(path)) if "f1" in summary else []
            sets[path.name, summary["gold_checksum"]] = Scored(summary, rows)
    return sets


def _described(dataset: run_folder.TrainingSet) -> str:
    """A set called conll_bart may have been made without a generator, so its name does not say enough."""
    conversion = dataset["provenance"].get("conversion")
    unit = "documents" if dataset["answer_mode"] == "clusters" else "questions"
    return f"{dataset['questions']:,} {unit}" + (f", converted by {conversion['questions']}" if conversion else "")


def _departures(settings: stored_config.Settings, datasets: dict[str, run_folder.TrainingSet]) -> list[str]:
    stages = settings["stages"]
    trained_on = dict.fromkeys(name for stage in stages for name in stage["datasets"])
    other = [name for name in trained_on if not datasets[name]["paper_set"]]
    described = [f"{name} ({_described(datasets[name])})" for name in other]
    if settings["reader"] not in paper.F1.get(settings["setup"], ()):
        return [f"trained on {each}" for each in described]

    found = [f"trained on other data than the paper's: {each}" for each in described]
    setup = importlib.import_module(f"corefqa_jax.configs.{settings['setup']}")
    papers = stored_config.spelled_out(setup.get_config(f"{settings['reader']},published"))
    as_known = [[datasets[name]["paper_set"] or "" for name in stage["datasets"]] for stage in stages]
    if not other and as_known != [stage["datasets"] for stage in papers["stages"]]:
        found.append("other stages than the paper's: " + ", then ".join(map(" + ".join, as_known)))
    ours, theirs = (stored_config.experiment(each) for each in (settings, papers))
    changed = [key for key in ours if ours[key] != theirs.get(key) and not key.endswith((".datasets", ".dev", "seed"))]
    if (stages[-1]["dev"] and (datasets[stages[-1]["dev"]]["paper_set"] or "other")) != papers["data"]["dev"]:
        changed.append(f"stages[{len(stages) - 1}].dev")
    if changed:
        more = f", and {len(changed) - _SETTINGS_NAMED} more" if len(changed) > _SETTINGS_NAMED else ""
        shown = sorted(changed, key=lambda key: (key != "encoder", key not in _NAMED_FIRST))[:_SETTINGS_NAMED]
        found.append("other settings than the paper's: " + ", ".join(f"{key}={ours[key]!r}" for key in shown) + more)
    return found


def _dev_scores(stage: run_folder.StageFolder) -> list[dict[str, Any]]:
    return reading.read_json_lines(stage.dev_scores) if stage.dev_scores.exists() else []


def _from_run(run: RunFolder) -> Run:
    settings, manifest, stages = run.read_config(), run.manifest(), run.stages()
    datasets = manifest["datasets"]
    curves = [
        Curve(" + ".join(recipe["datasets"]), metrics, _dev_scores(stage))
        for recipe, stage in zip(settings["stages"], stages, strict=True)
        if (metrics := stage.read_metrics())
    ]
    experiment = stored_config.experiment(settings)
    experiment |= {f"data in {name}": dataset["checksum"][:8] for name, dataset in datasets.items()}
    if weighted := [each for dataset in datasets.values() if (each := dataset.get("weights_checksum"))]:
        experiment["question weights"] = hashing.digest(weighted)[:8]
    experiment["encoder weights"] = manifest["encoder_checksum"][:8]
    departures = _departures(settings, datasets)
    if init := manifest["init"]:
        experiment["init"] = experiment["encoder weights"] = init["experiment"][:8]
        departures.append(f"started from {init['name']}")
    seed = experiment.pop("seed")
    # Results from before the run ended, or under other decoding settings, are not this model's.
    current = {"weights": manifest["identity"], "settings": manifest["model"]}
    stored = _scored_sets(run.evaluation)
    sets = {key: each for key, each in stored.items() if each.summary | current == each.summary}
    outdated = [name for name, checksum in stored if (name, checksum) not in sets]
    unfinished = ""
    if not stages[-1].finished:
        step = curves[-1].metrics[-1]["step"] if curves else 0
        unfinished = f"unfinished, at step {step:,} of stage {max(len(curves), 1)} of {len(stages)}"
    elif not sets:
        unfinished = f"trained, but has no results in {run.evaluation.name}/"
    dtypes = sorted({dtype for stage in stages for dtype in stage.read_dtypes()})
    setup, reader = settings["setup"], settings["reader"]
    return Run(run.path, setup, reader, seed, experiment, sets, departures, curves, unfinished, dtypes, outdated)


def _from_evaluation(folder: Path, sets: dict[SetKey, Scored]) -> Run:
    summaries = [scored.summary for scored in sets.values()]
    if len({hashing.digest([summary[key] for key in ("model", "weights", "settings")]) for summary in summaries}) > 1:
        raise InputError(f"{folder} holds the results of several models. Evaluate each with its own --out.")
    state = next((summary["unfinished"] for summary in summaries if summary["unfinished"]), None)
    unfinished = "unfinished, at step {step:,} of stage {stage} of {stages}".format(**state) if state else ""
    experiment = {"folder": str(folder)}
    return Run(
        folder,
        folder.name,
        summaries[0]["settings"]["reader"].rpartition(".")[2],
        None,
        experiment,
        sets,
        unfinished=unfinished,
    )


def _find(folder: Path, depth: int) -> Iterator[Run | Audit]:
    if locations.is_file(folder / breakdown.MARKER):
        yield breakdown.read(folder)
    elif RunFolder(folder).exists:
        yield _from_run(RunFolder(folder))
    elif sets := _scored_sets(folder):
        yield _from_evaluation(folder, sets)
    elif depth:
        for child in _folders_in(folder):
            yield from _find(child, depth - 1)


def find(sources: Sequence[PathLike]) -> tuple[list[Run], list[Audit]]:
    runs: dict[Path, Run | Audit] = {}
    for source in sources:
        found = list(_find(locations.absolute(source), depth=3))
        if not found:
            raise InputError(
                f"{source} holds no results. Name a run folder, a folder of them, "
                "or an --out of `evaluate`, `score` or `audit`."
            )
        runs |= {run.path: run for run in found}
    return [r for r in runs.values() if isinstance(r, Run)], [r for r in runs.values() if isinstance(r, Audit)]


def _differences(experiments: Sequence[dict[str, Any]]) -> dict[str, list[str]]:
    """Each experiment's value of each setting in which they differ. What all stages share is given once."""
    found: dict[str, list[str]] = {}
    for key in dict.fromkeys(key for experiment in experiments for key in experiment):
        values = [experiment.get(key) for experiment in experiments]
        texts = [" + ".join(value) if isinstance(value, list) else str(value) for value in values]
        if len(set(texts)) > 1:
            short = re.sub(r"^stages\[\d+\]\.", "", key)
            is_as_in_other_stages = found.get(short, texts) == texts
            found[short if is_as_in_other_stages else key] = texts
    return found


def _distinguished(groups: Sequence[list[Run]]) -> Iterator[System]:
    """Groups of one setup and reader, each named by the settings that set it apart."""
    differences = _differences([group[0].experiment for group in groups])
    if "folder" in differences:
        folders = [os.fspath(group[0].path) for group in groups]
        differences = {"folder": [os.path.relpath(each, os.path.commonpath(folders)) for each in folders]}

    def told_apart(keys: Sequence[str]) -> int:
        return len(set(zip(*(differences[key] for key in keys), strict=True))) or 1

    # A checksum is named only where no setting tells the rows apart.
    settings = [key for key in differences if not key.startswith(_CHECKSUMS)]
    named = list(settings) if len(settings) <= _SETTINGS_IN_A_NAME else []
    for key in differences:
        if told_apart([*named, key]) > told_apart(named):
            named.append(key)
    more = [f"and {count} more"] if (count := len(set(settings) - set(named))) else []
    for index, group in enumerate(groups):
        own = ", ".join([*(f"{key}={differences[key][index]}" for key in named), *more])
        yield System(group[0].setup + (f" ({own})" if own else ""), sorted(group, key=lambda run: run.seed or 0))


def named(systems: Sequence[System], name: str) -> System:
    """The row that has this folder, a folder in it, or else this name."""
    folder = locations.absolute(name)
    found = [system for system in systems if any(run.path.is_relative_to(folder) for run in system.runs)]
    found = found or [system for system in systems if system.name == name]
    if len(found) != 1:
        rows = ", ".join(f"{system.runs[0].path} ({system.name})" for system in found or systems)
        matches = f"{len(found)} rows" if found else "no row"
        raise InputError(f"--baseline {name} matches {matches} of the report. Name one by its folder: {rows}.")
    return found[0]


def systems(runs: Sequence[Run]) -> list[System]:
    """The finished runs by experiment, in the order of the paper's tables."""
    groups: dict[tuple[str, str], dict[str, list[Run]]] = collections.defaultdict(dict)
    for run in runs:
        if not run.unfinished:
            group = groups[run.reader, run.setup].setdefault(hashing.digest(run.experiment), [])
            if twin := next((other for other in group if other.seed == run.seed), None):
                raise InputError(f"{twin.path} and {run.path} are one experiment with one seed. Name only one of them.")
            group.append(run)
    rank = {setup: index for index, setup in enumerate(paper.F1)}
    ordered = sorted(
        groups, key=lambda key: (key[0] != "tase", key[0] == OTHER_READER, key[0], rank.get(key[1], len(rank)), key[1])
    )
    return [system for key in ordered for system in _distinguished(list(groups[key].values()))]
