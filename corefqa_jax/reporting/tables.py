"""The table of results: a cell for each system and set, and that table in words."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypedDict

import numpy as np

from corefqa_jax.reporting import baselines, paper
from corefqa_jax.reporting.results import Run, Scored, SetKey, System
from corefqa_jax.scoring import bootstrap, pooling
from data_prep.common.wording import counted
from data_prep.errors import InputError

METHOD = (
    "F1 with 95% intervals, by a bootstrap over passages and, where there are several, seeds. "
    "A difference is from the row that it names, paired by question. "
    "A star marks p < 0.05 after Holm's correction over all the differences in the table. "
    "The intervals are not corrected."
)
ONE_SEED = "Where a row or its baseline has one seed, their difference does not cover the variance between seeds."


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

    `against` has each row's baseline, if it has one. `baseline` is the one that the user chose for all rows, if any.
    """

    systems: list[System]
    sets: dict[SetKey, str]
    cells: list[list[Cell | None]]
    remarks: list[str]
    against: dict[System, System | None]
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
        by_system = dict(zip(self.systems, self.cells, strict=True))
        return any(
            own and theirs and own["p"] is not None and 1 in (own["seeds"], theirs["seeds"])
            for system, baseline in self.against.items()
            if baseline in by_system
            for own, theirs in zip(by_system[system], by_system[baseline], strict=True)
        )

    def first_scored(self, key: SetKey) -> Scored:
        """For a set's questions, which every system's results hold."""
        return next(scored for system in self.systems for scored in system.scored(key))

    def baseline_of(self, system: System) -> str:
        baseline = self.against[system]
        return baselines.name_for(system, baseline) if baseline else ""

    def row_notes(self, system: System) -> list[str]:
        """Those that are about the system, whatever the set. The page marks its name with them, and not each cell."""
        return system.runs[0].departures if any(self.cells[self.systems.index(system)]) else []

    def marks(self, notes: Sequence[str]) -> str:
        return ",".join(str(number) for number, note in enumerate(self.notes, 1) if note in notes)


@dataclasses.dataclass(frozen=True)
class TextTable:
    """Any table, in words. The first row is its header, and the first footnote says what its figures are.

    The first `name_columns` of a row are text, even where they look like a number or a date.
    """

    title: str
    rows: list[list[str]]
    footnotes: list[str]
    name_columns: int = 1


def labels(keys: Collection[SetKey]) -> dict[SetKey, str]:
    """A name that stood for several sets gets the start of each one's checksum."""
    names = [name for name, _ in keys]
    return {(name, checksum): f"{name} ({checksum[:6]})" if names.count(name) > 1 else name for name, checksum in keys}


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
    return labels(sorted(found, key=lambda key: (rank.get(found[key]["paper_set"] or key[0], len(rank)), key)))


def f1_by_seed(system: System, key: SetKey) -> np.ndarray:
    return np.array([pooling.f1_values(scored.rows) for scored in system.scored(key)])


def _notes(system: System, key: SetKey, label: str) -> Iterator[str]:
    """How a system's score on a set, or on a part of one, must be read."""
    scored = system.scored(key)
    summary, rows, whole = scored[0].summary, scored[0].rows, scored[0].part_of or label
    yield from system.runs[0].departures
    if len(system.dtypes) > 1:
        precisions = (f"seed {run.seed} in {' and '.join(run.dtypes)}" for run in system.runs if run.dtypes)
        yield f"this row trained in more than one precision: {', '.join(precisions)}"
    if summary["chose_the_checkpoint"]:
        yield "the best epoch was picked by its score on this set, so that score is optimistic"
    if summary["passages_trained_on"]:
        yield f"{whole} shares {counted(summary['passages_trained_on'], 'passage')} with the training data"
    if summary["metric"] not in ("quoref", "squad"):
        yield f"{whole} is scored by the metric {summary['metric']}"
    if "extracted" in summary:
        yield "its answers were extracted from free text"
    if missing := sum(row["missing"] for row in rows):
        yield f"{system.name} has no answer to {missing:,} of these {len(rows):,} questions, which score 0"
    if len(scored) < len(system.runs):
        yield "not every seed was evaluated on this set"
    if 1 < len({row["cluster"] for row in rows}) < bootstrap.ENOUGH_CLUSTERS:
        yield f"these questions are on fewer than {bootstrap.ENOUGH_CLUSTERS} passages, too few to trust an interval"


def _cell(system: System, baseline: System | None, key: SetKey, label: str) -> Cell | None:
    scored = system.scored(key)
    if not scored:
        return None
    first, summary = system.runs[0], scored[0].summary
    clusters = [row["cluster"] for row in scored[0].rows]
    notes = list(_notes(system, key, label))
    consistency = [each.summary["consistency"]["percent"] for each in scored if "consistency" in each.summary]
    seeds = [run.seed for run in system.runs if key in run.sets]
    f1s = f1_by_seed(system, key)
    by_seed = f1s.mean(1).tolist()
    cell: Cell = {
        "system": system.name,
        "reader": first.reader,
        "set": label,
        "seeds": len(scored),
        "questions": len(clusters),
        "em": float(np.mean([each.summary["em"] for each in scored])),
        **bootstrap.seed_average(f1s, clusters),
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
    if baseline and baseline.scored(key):
        notes += baselines.notes(system, baseline)
        found = bootstrap.difference(f1_by_seed(baseline, key), f1s, clusters)
        cell["baseline"], cell["difference"] = baseline.name, found["difference"]
        cell["difference_low"], cell["difference_high"] = found["low"], found["high"]
        cell["p"], cell["detectable"] = found["p"], found["detectable"]
    return cell


def build(
    systems: list[System], remarks: list[str], baseline: System | None = None, sets: dict[SetKey, str] | None = None
) -> Table:
    sets = sets or _set_labels(systems)
    against = {each: None if each is baseline else baseline or baselines.nearest(each, systems) for each in systems}
    cells = [[_cell(s, against[s], key, label) for key, label in sets.items()] for s in systems]
    if baseline:
        lacking = [label for key, label in sets.items() if not baseline.scored(key)]
        remarks = remarks + [
            f"{label} has no differences, since {baseline.name} has no score on it." for label in lacking
        ]
    table = Table(systems, sets, cells, remarks, against, baseline)
    tested = [(cell, p) for cell in table.flat if (p := cell["p"]) is not None]
    for (cell, _), corrected in zip(tested, bootstrap.holm([p for _, p in tested]), strict=True):
        cell["p_holm"] = corrected
    return table


def divided(table: Table, key: SetKey, indices_by_label: Mapping[str, Sequence[int]]) -> Table:
    """One set's column as a table of its own, with a column for each part of the set."""
    parts = {(label, key[1]): indices for label, indices in indices_by_label.items()}

    def part(whole: Scored, indices: Sequence[int]) -> Scored:
        rows = [whole.rows[index] for index in indices]
        summary = {name: value for name, value in whole.summary.items() if name != "consistency"}
        own = {"em": 100 * float(np.mean([row["em"] for row in rows])), "paper_set": ""}
        return Scored(summary | own, rows, part_of=table.sets[key])

    def cut(run: Run) -> Run:
        sets = {name: part(run.sets[key], indices) for name, indices in parts.items() if indices and key in run.sets}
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
            (["", f"difference from {table.baseline_of(system)}", ""], difference),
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
    return TextTable(title, list(_text_rows(table)), [method, *notes, *table.remarks], name_columns=2)
