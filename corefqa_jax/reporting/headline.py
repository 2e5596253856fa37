"""The report's first screen: its result in a few sentences, and what each system's name stands for."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from corefqa_jax.reporting import clusters, paper, tables
from corefqa_jax.reporting.clusters import Resolved
from corefqa_jax.reporting.results import Run, Scored, SetKey, System
from corefqa_jax.reporting.tables import Table
from corefqa_jax.scoring import bootstrap
from corefqa_jax.scoring.systems import OTHER_READER
from data_prep.common.locations import Path
from data_prep.common.wording import counted

_MOST_NAMED = 3


class _Gap(NamedTuple):
    """How far the best system is ahead of the next."""

    runner_up: str
    points: float
    low: float | None
    high: float | None


class _Lead(NamedTuple):
    """One set's best system. `units` counts the passages or documents that its intervals rest on."""

    system: str
    set: str
    score: str
    low: float | None
    high: float | None
    flattery: str
    units: int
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
        cell, scored = cells[best], best.scored(key)[0]
        score = f"{cell['f1']:.1f} F1", cell["low"], cell["high"]
        gap = _gap(table, key, best, others[0], scored) if others else None
        units = len({row["cluster"] for row in scored.rows})
        yield _Lead(_name(best, table), cell["set"], *score, _flattery(scored, "passages"), units, gap)


def _resolvers_leads(resolved: Sequence[Resolved]) -> Iterator[_Lead]:
    for corpus in dict.fromkeys(each.corpus for each in resolved):
        rivals = [each for each in resolved if each.corpus == corpus]
        best, *others = sorted(rivals, key=lambda each: -each.scored.summary["conll_f1"])
        own, gap = best.scored.summary, None
        if others:
            found = clusters.difference(others[0], best)
            gap = _Gap(others[0].system, round(abs(found["difference"] or 0), 1), found["low"], found["high"])
        score = f"{own['conll_f1']:.1f} CoNLL F1", own["low"], own["high"]
        yield _Lead(best.system, corpus, *score, _flattery(best.scored, "documents"), own["documents"], gap)


def _flattery(scored: Scored, unit: str) -> str:
    if scored.summary.get("passages_trained_on"):
        return f", though it trained on some of these {unit}"
    return ", though this set chose its checkpoint" if scored.summary.get("chose_the_checkpoint") else ""


def _alone(leads: Sequence[_Lead]) -> list[str]:
    scores = collections.defaultdict(list)
    for lead in leads:
        interval = "" if lead.low is None else f"95% interval {lead.low:.1f} to {lead.high:.1f}"
        remarks = (interval + lead.flattery).removeprefix(", ")
        scores[lead.system].append(f"{lead.score} on {lead.set}" + (f" ({remarks})" if remarks else ""))
    return [f"{system} scores {listed(own)}." for system, own in scores.items()]


def _best(leads: Sequence[_Lead]) -> str:
    won = collections.defaultdict(list)
    for lead in leads:
        margin = "the only one scored"
        if gap := lead.gap:
            margin = f"{gap.points} ahead of {gap.runner_up}" if gap.points else f"level with {gap.runner_up}"
        won[lead.system].append(f"{lead.set} ({lead.score}, {margin}{lead.flattery})")
    return "; ".join(f"{system} scores highest on {listed(sets)}" for system, sets in won.items()) + "."


def _sureness(leads: Sequence[_Lead], unit: str) -> Iterator[str]:
    sure: list[str] = []
    unsure: list[str] = []
    small = []
    for lead in leads:
        if (gap := lead.gap) and lead.units < bootstrap.ENOUGH_CLUSTERS:
            small.append(lead.set)
        elif gap and gap.low is not None:
            (sure if gap.low > 0 else unsure).append(f"{lead.set} {tables.interval(gap.low, gap.high, '+')}")
    verdicts = [f"excludes zero on {listed(sure)}"] if sure else []
    verdicts += [f"includes zero on {listed(unsure)}, so there the lead may be noise"] if unsure else []
    if verdicts:
        yield f"The lead's 95% interval {', and '.join(verdicts)}."
    if small:
        yield f"There are too few {unit} in {listed(small)} to tell a lead from noise."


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
    baseline, *others = {_name(each, table) for system, _ in tested if (each := table.against[system])}
    which = f": {listed(real)}" if 0 < len(real) <= _MOST_NAMED else ""
    yield (
        f"After Holm's correction, {len(real) or 'none'} of {len(tested)} differences from "
        f"{'the baselines' if others else baseline} {'are' if len(real) > 1 else 'is'} significant{which}."
    )


def sentences(table: Table, resolved: Sequence[Resolved]) -> list[str]:
    def about(leads: Sequence[_Lead], unit: str) -> list[str]:
        return [_best(leads), *_sureness(leads, unit)] if any(lead.gap for lead in leads) else _alone(leads)

    readers = [*about(list(_leads(table)), "passages"), *_from_baselines(table)]
    return readers + about(list(_resolvers_leads(resolved)), "documents")


def _meaning(run: Run, output: str) -> str:
    if run.reader == OTHER_READER:
        return f"{output} that were made elsewhere, and scored here."
    kind = run.reader if run.reader == "resolver" else f"{run.reader} reader"
    if run.seed is None:
        model = next(iter(run.sets.values())).summary["model"]
        return f"The {kind} {Path(model).name if Path(model).is_absolute() else model}, as it was evaluated."
    trained = [f"{curve.sets} for {counted(curve.metrics[-1]['step'], 'update')}" for curve in run.curves]
    stages = trained or run.training_sets
    encoder = f" over {name}" if (name := run.experiment.get("encoder")) else ""
    facts = f"A {kind}{encoder}, trained on {', then on '.join(stages)}."
    return f"{paper.SETUP_MEANINGS[run.setup]} {facts}" if run.setup in paper.SETUP_MEANINGS else facts


def meanings(table: Table, resolved: Sequence[Resolved]) -> list[tuple[str, str]]:
    readers = [(_name(system, table), _meaning(system.runs[0], "Answers")) for system in table.systems]
    return list(dict.fromkeys([*readers, *((each.system, _meaning(each.run, "Clusters")) for each in resolved)]))
