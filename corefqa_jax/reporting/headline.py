"""The report's first screen: its result in a few sentences, and what each system's name stands for."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from corefqa_jax.reporting import paper, tables
from corefqa_jax.reporting.results import Scored, SetKey, System
from corefqa_jax.reporting.tables import Cell, Table
from corefqa_jax.scoring import bootstrap
from corefqa_jax.scoring.systems import OTHER_READER
from data_prep.common.locations import Path

_MOST_NAMED = 3


class _Gap(NamedTuple):
    """How far the best system is ahead of the next."""

    runner_up: str
    points: float
    low: float | None
    high: float | None


class _Lead(NamedTuple):
    """One set's best system."""

    system: str
    cell: Cell
    scored: Scored
    gap: _Gap | None


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _name(system: System, table: Table) -> str:
    """Each reader may have a row of one name."""
    is_shared = sum(other.name == system.name for other in table.systems) > 1
    return f"{system.name} ({system.runs[0].reader} reader)" if is_shared else system.name


def _gap(table: Table, key: SetKey, best: System, second: System, scored: Scored) -> _Gap:
    # The draws depend on which system comes first, and the table of differences must not give another interval.
    order = (best, second) if table.against[second] is best else (second, best)
    a, b = (tables.f1_by_seed(system, key) for system in order)
    found = bootstrap.difference(a, b, [row["cluster"] for row in scored.rows])
    low, high = found["low"], found["high"]
    if order[0] is best and low is not None and high is not None:
        low, high = 0 - high, 0 - low
    return _Gap(_name(second, table), round(abs(found["difference"] or 0), 1), low, high)


def _leads(table: Table) -> Iterator[_Lead]:
    for column, key in enumerate(table.sets):
        cells = {system: cell for system, row in zip(table.systems, table.cells, strict=True) if (cell := row[column])}
        best, *others = sorted(cells, key=lambda system: -cells[system]["f1"])
        scored = best.scored(key)[0]
        yield _Lead(
            _name(best, table), cells[best], scored, _gap(table, key, best, others[0], scored) if others else None
        )


def _flattery(scored: Scored) -> str:
    if scored.summary["passages_trained_on"]:
        return ", though it trained on some of these passages"
    return ", though this set chose its checkpoint" if scored.summary["chose_the_checkpoint"] else ""


def _alone(leads: Sequence[_Lead]) -> str:
    def score(cell: Cell, scored: Scored) -> str:
        interval = "" if cell["low"] is None else f"95% interval {cell['low']:.1f} to {cell['high']:.1f}"
        remarks = (interval + _flattery(scored)).removeprefix(", ")
        return f"{cell['f1']:.1f} F1 on {cell['set']}" + (f" ({remarks})" if remarks else "")

    return f"{leads[0].system} scores {listed([score(lead.cell, lead.scored) for lead in leads])}."


def _best(leads: Sequence[_Lead]) -> str:
    won = collections.defaultdict(list)
    for system, cell, scored, gap in leads:
        margin = "the only one scored"
        if gap:
            margin = f"{gap.points} ahead of {gap.runner_up}" if gap.points else f"level with {gap.runner_up}"
        won[system].append(f"{cell['set']} ({cell['f1']:.1f} F1, {margin}{_flattery(scored)})")
    return "; ".join(f"{system} scores highest on {listed(sets)}" for system, sets in won.items()) + "."


def _sureness(leads: Sequence[_Lead]) -> Iterator[str]:
    sure: list[str] = []
    unsure: list[str] = []
    small = []
    for _, cell, scored, gap in leads:
        if gap and len({row["cluster"] for row in scored.rows}) < bootstrap.ENOUGH_CLUSTERS:
            small.append(cell["set"])
        elif gap and gap.low is not None:
            (sure if gap.low > 0 else unsure).append(f"{cell['set']} {tables.interval(gap.low, gap.high, '+')}")
    verdicts = [f"excludes zero on {listed(sure)}"] if sure else []
    verdicts += [f"includes zero on {listed(unsure)}, so there the lead may be noise"] if unsure else []
    if verdicts:
        yield f"The lead's 95% interval {', and '.join(verdicts)}."
    if small:
        yield f"There are too few passages in {listed(small)} to tell a lead from noise."


def _from_baselines(table: Table) -> Iterator[str]:
    rows = zip(table.systems, table.cells, strict=True)
    tested = [(system, cell) for system, row in rows for cell in row if cell and cell["p_holm"] is not None]
    if not tested or len(tested) == len(table.systems) - 1 == 1:  # One difference of two systems is the lead again.
        return
    real = [
        f"{_name(system, table)} is {abs(points):.1f} {'ahead' if points > 0 else 'behind'} on {cell['set']}"
        for system, cell in tested
        if tables.is_significant(cell) and (points := cell["difference"])
    ]
    baseline, *others = {table.baseline_of(system) for system, _ in tested}
    which = f": {listed(real)}" if 0 < len(real) <= _MOST_NAMED else ""
    yield (
        f"After Holm's correction, {len(real) or 'none'} of {len(tested)} differences from "
        f"{'the baselines' if others else baseline} {'are' if len(real) > 1 else 'is'} significant{which}."
    )


def sentences(table: Table) -> list[str]:
    leads = list(_leads(table))
    return [_alone(leads)] if len(table.systems) == 1 else [_best(leads), *_sureness(leads), *_from_baselines(table)]


def _meaning(system: System) -> str:
    run = system.runs[0]
    if run.reader == OTHER_READER:
        return "Answers that were made elsewhere, and scored here."
    if run.seed is None:
        model = next(iter(run.sets.values())).summary["model"]
        return (
            f"The {run.reader} reader {Path(model).name if Path(model).is_absolute() else model}, as it was evaluated."
        )
    stages = [f"{curve.sets} for {curve.metrics[-1]['step']:,} updates" for curve in run.curves] or run.training_sets
    encoder = f" over {name}" if (name := run.experiment.get("encoder")) else ""
    facts = f"A {run.reader} reader{encoder}, trained on {', then on '.join(stages)}."
    return f"{paper.SETUP_MEANINGS[run.setup]} {facts}" if run.setup in paper.SETUP_MEANINGS else facts


def meanings(table: Table) -> dict[str, str]:
    return {_name(system, table): _meaning(system) for system in table.systems}
