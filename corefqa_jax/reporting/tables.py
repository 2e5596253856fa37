"""The table of results: a cell for each system and set, and that table in words."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from corefqa_jax.reporting import paper
from corefqa_jax.reporting.results import Run, Scored, SetKey, System
from corefqa_jax.scoring import bootstrap, pooling
from corefqa_jax.scoring.systems import OTHER_READER
from data_prep.errors import InputError

METHOD = (
    "F1 with 95% intervals, by a bootstrap over passages and, where there are several, seeds. "
    "A difference is from the row that it names, paired by question. "
    "A star marks p < 0.05 after Holm's correction over all the differences in the table."
)
ONE_SEED = "Where a row or its baseline has one seed, their difference does not cover the luck of training."


class Cell(TypedDict):
    """One system on one set. The fields, in this order, are the CSV's columns.

    Those from `baseline` to `detectable` are None where there is no baseline to compare with. `subset` is set where an
    audit divides the set. `percent` is None in every cell: its column is for the audits' lines of the CSV.
    `f1_sd` is the sample standard deviation of `f1_by_seed`, which is empty for a system that was not trained here.
    """

    system: str
    reader: str
    set: str
    seeds: int
    questions: int
    em: float
    f1: float
    low: float | None
    high: float | None
    paper_f1: float | None
    baseline: str | None
    difference: float | None
    difference_low: float | None
    difference_high: float | None
    p: float | None
    p_holm: float | None
    detectable: float | None
    consistency: float | None
    notes: list[str]
    subset: str | None
    percent: None
    f1_by_seed: dict[str, float]
    f1_sd: float | None


@dataclasses.dataclass(frozen=True)
class Table:
    """`cells[i][j]` is system i on set j, or None. Each note says how a system or a cell must be read.

    `baseline` is the one that the user chose for all rows, if any.
    """

    systems: list[System]
    sets: dict[SetKey, str]
    cells: list[list[Cell | None]]
    remarks: list[str]
    baseline: System | None = None

    @property
    def flat(self) -> list[Cell]:
        return [cell for row in self.cells for cell in row if cell]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for cell in self.flat for note in cell["notes"]))

    @property
    def compares_one_seed(self) -> bool:
        """A single run shows no spread between seeds, whichever side of a difference it is on."""
        compared = [cell for cell in self.flat if cell["p"] is not None]
        baselines = {(cell["baseline"], cell["set"]) for cell in compared}
        others = [cell for cell in self.flat if (cell["system"], cell["set"]) in baselines]
        return any(cell["seeds"] == 1 for cell in compared + others)

    def marks(self, notes: Sequence[str]) -> str:
        return ",".join(str(number) for number, note in enumerate(self.notes, 1) if note in notes)


@dataclasses.dataclass(frozen=True)
class TextTable:
    """Any table, in words. The first row is its header, and the first footnote says what its figures are."""

    title: str
    rows: list[list[str]]
    footnotes: list[str]


def _set_labels(systems: Sequence[System]) -> dict[SetKey, str]:
    """A label for each set that has scores, the paper's first."""
    found = {key: s.summary for system in systems for run in system.runs for key, s in run.sets.items() if s.rows}
    for run in (run for system in systems for run in system.runs):
        for key in run.sets.keys() & found.keys():
            if (own := run.sets[key].summary["metric"]) != found[key]["metric"]:
                raise InputError(
                    f"{run.path} scores {key[0]} by the metric {own}, and another system by {found[key]['metric']}."
                )
    rank = {name: index for index, name in enumerate(paper.SETS)}
    keys = sorted(found, key=lambda key: (rank.get(found[key]["paper_set"] or key[0], len(rank)), key))
    names = [name for name, _ in keys]
    return {(name, checksum): f"{name} ({checksum[:6]})" if names.count(name) > 1 else name for name, checksum in keys}


def _f1_by_seed(system: System, key: SetKey) -> np.ndarray:
    return np.array([pooling.f1_values(run.sets[key].rows) for run in system.runs if key in run.sets])


def _mismatches(run: Run, baseline: Run) -> list[str]:
    """The settings that differ, other than the data that a setup adds."""

    def comparable(each: Run) -> dict[str, Any]:
        # A later stage overwrites an earlier, so the last stages are compared.
        return {re.sub(r"^stages\[\d+\]\.", "", key): value for key, value in each.experiment.items()}

    own, theirs = comparable(run), comparable(baseline)
    return [key for key in own if key in theirs and own[key] != theirs[key] and key not in ("datasets", "dev")]


def _unlike(system: System, baseline: System) -> Iterator[str]:
    """Notes on what else than its data may explain a row's difference from the baseline."""
    own, theirs, name = system.runs[0], baseline.runs[0], baseline.name
    # The last stage's length says little of a run with several, so the updates of all stages are compared.
    if others := [key for key in _mismatches(own, theirs) if key not in ("folder", "epochs", "max_steps")]:
        yield f"this row and {name} also differ in {', '.join(others)}"
    if own.updates and theirs.updates and own.updates != theirs.updates:
        yield f"this row had {own.updates:,} updates in all, and {name} had {theirs.updates:,}"
    # A row that mixes precisions has a note of its own.
    if "dtype" not in others and len(system.dtypes) == len(baseline.dtypes) == 1 and system.dtypes != baseline.dtypes:
        yield f"this row trained in {system.dtypes[0]}, and {name} in {baseline.dtypes[0]}"


def _baseline(system: System, systems: Sequence[System]) -> System | None:
    """Of the reader's trained baselines, the one that differs least. Further baselines are set against the one
    whose folder comes first in the alphabet. So is a system that was only scored here, whatever the reader.
    """
    own = system.runs[0]
    found = [
        s
        for s in sorted(systems, key=lambda each: str(each.runs[0].path))
        if s.runs[0].setup == "baseline"
        and own.reader in (s.runs[0].reader, OTHER_READER)
        and s.runs[0].seed is not None
    ]
    if system in found:
        return None if found[0] is system else found[0]
    return min(found, key=lambda other: len(_mismatches(own, other.runs[0])), default=None)


def _cell(system: System, baseline: System | None, key: SetKey, label: str) -> Cell | None:
    scored = [run.sets[key] for run in system.runs if key in run.sets]
    if not scored:
        return None
    first, summary = system.runs[0], scored[0].summary
    clusters = [row["cluster"] for row in scored[0].rows]
    notes = list(first.departures)
    if len(system.dtypes) > 1:
        precisions = (f"seed {run.seed} in {' and '.join(run.dtypes)}" for run in system.runs if run.dtypes)
        notes.append(f"this row trained in more than one precision: {', '.join(precisions)}")
    if summary["chose_the_checkpoint"]:
        notes.append("the best epoch was picked by its score on this set, so that score is optimistic")
    if summary["passages_trained_on"]:
        notes.append(f"{label} shares {summary['passages_trained_on']:,} passages with the training data")
    if summary["metric"] not in ("quoref", "squad"):
        notes.append(f"{label} is scored by the metric {summary['metric']}")
    if "extracted" in summary:
        notes.append("its answers were extracted from free text")
    if summary["missing"]:
        notes.append(f"{summary['missing']:,} questions of {label} have no answer from {system.name}, and score 0")
    if len(scored) < len(system.runs):
        notes.append("not every seed was evaluated on this set")
    consistency = [each.summary["consistency"]["percent"] for each in scored if "consistency" in each.summary]
    seeds = [run.seed for run in system.runs if key in run.sets]
    by_seed = _f1_by_seed(system, key).mean(1).tolist()
    cell: Cell = {
        "system": system.name,
        "reader": first.reader,
        "set": label,
        "seeds": len(scored),
        "questions": len(clusters),
        "em": float(np.mean([each.summary["em"] for each in scored])),
        **bootstrap.seed_average(_f1_by_seed(system, key), clusters),
        "paper_f1": None if first.seed is None else paper.f1(first.setup, first.reader, summary["paper_set"]),
        "baseline": None,
        "difference": None,
        "difference_low": None,
        "difference_high": None,
        "p": None,
        "p_holm": None,
        "detectable": None,
        "consistency": float(np.mean(consistency)) if consistency else None,
        "notes": notes,
        "subset": None,
        "percent": None,
        "f1_by_seed": {str(seed): f1 for seed, f1 in zip(seeds, by_seed, strict=True) if seed is not None},
        "f1_sd": float(np.std(by_seed, ddof=1)) if len(by_seed) > 1 else None,
    }
    if baseline and any(key in run.sets for run in baseline.runs):
        notes += _unlike(system, baseline)
        found = bootstrap.difference(_f1_by_seed(baseline, key), _f1_by_seed(system, key), clusters)
        cell["baseline"], cell["difference"] = baseline.name, found["difference"]
        cell["difference_low"], cell["difference_high"] = found["low"], found["high"]
        cell["p"], cell["detectable"] = found["p"], found["detectable"]
    return cell


def build(
    systems: list[System], remarks: list[str], baseline: System | None = None, sets: dict[SetKey, str] | None = None
) -> Table:
    sets = sets or _set_labels(systems)
    baselines = {each: None if each is baseline else baseline or _baseline(each, systems) for each in systems}
    cells = [[_cell(s, baselines[s], key, label) for key, label in sets.items()] for s in systems]
    if baseline:
        lacking = [label for key, label in sets.items() if not any(key in run.sets for run in baseline.runs)]
        remarks = remarks + [
            f"{label} has no differences, since {baseline.name} has no score on it." for label in lacking
        ]
    table = Table(systems, sets, cells, remarks, baseline)
    tested = [(cell, p) for cell in table.flat if (p := cell["p"]) is not None]
    for (cell, _), corrected in zip(tested, bootstrap.holm([p for _, p in tested]), strict=True):
        cell["p_holm"] = corrected
    return table


def divided(table: Table, key: SetKey, places_by_label: Mapping[str, Sequence[int]]) -> Table:
    """One set's column as a table of its own, with a column for each part of the set."""
    parts = {(label, key[1]): places for label, places in places_by_label.items()}

    def part(whole: Scored, places: Sequence[int]) -> Scored:
        rows = [whole.rows[place] for place in places]
        summary = {name: value for name, value in whole.summary.items() if name != "consistency"}
        own = {"em": 100 * float(np.mean([row["em"] for row in rows])), "paper_set": "", "passages_trained_on": 0}
        return Scored(summary | own, rows)

    def cut(run: Run) -> Run:
        sets = {name: part(run.sets[key], places) for name, places in parts.items() if places and key in run.sets}
        return dataclasses.replace(run, sets=sets)

    cuts = {system: System(system.name, list(map(cut, system.runs))) for system in table.systems}
    systems = [system for system in cuts.values() if any(run.sets for run in system.runs)]
    return build(systems, [], table.baseline and cuts[table.baseline], {name: name[0] for name in parts})


def is_significant(cell: Cell) -> bool:
    return cell["p_holm"] is not None and cell["p_holm"] < 0.05


def interval(low: float | None, high: float | None, sign: str = "") -> str:
    return "" if low is None else f"[{low:{sign}.1f}, {high:{sign}.1f}]"


def _text_rows(table: Table) -> Iterator[list[str]]:
    """Under each system's scores are each seed's, the differences from the baseline and the paper's, if any."""

    def score(cell: Cell) -> str:
        marks = f" ({table.marks(cell['notes'])})" if cell["notes"] else ""
        return f"{cell['f1']:.2f} {interval(cell['low'], cell['high'])}{marks}"

    def difference(cell: Cell) -> str:
        if cell["difference"] is None:
            return ""
        star = "*" if is_significant(cell) else ""
        return f"{cell['difference']:+.2f}{star} {interval(cell['difference_low'], cell['difference_high'], '+')}"

    def seeds(cell: Cell) -> str:
        each = ", ".join(f"{f1:.1f}" for f1 in cell["f1_by_seed"].values())
        return "" if cell["f1_sd"] is None else f"{each} (sd {cell['f1_sd']:.1f})"

    def papers(cell: Cell) -> str:
        return "" if cell["paper_f1"] is None else f"{cell['paper_f1']:.2f}"

    yield ["reader", "system", "seeds", *table.sets.values()]
    for system, cells in zip(table.systems, table.cells, strict=True):
        lines: list[tuple[list[str], Callable[[Cell], str]]] = [
            ([system.runs[0].reader, system.name, str(len(system.runs))], score),
            (["", "each seed", ""], seeds),
            (
                ["", f"difference from {next((c['baseline'] for c in cells if c and c['baseline']), '')}", ""],
                difference,
            ),
            (["", "the paper", ""], papers),
        ]
        for head, show in lines:
            texts = [show(cell).strip() if cell else "" for cell in cells]
            if any(texts):
                yield head + [text or ("n/a" if show is score else "") for text in texts]
    # A slice may hold a handful of questions, and its interval alone does not always show that.
    sizes = {cell["set"]: cell["questions"] for cell in table.flat}
    yield ["questions", "", "", *(f"{sizes.get(label, 0):,}" for label in table.sets.values())]


def as_text(table: Table, title: str) -> TextTable:
    notes = [f"({number}) {note}." for number, note in enumerate(table.notes, 1)]
    method = f"{METHOD} {ONE_SEED}" if table.compares_one_seed else METHOD
    return TextTable(title, list(_text_rows(table)), [method, *notes, *table.remarks])
