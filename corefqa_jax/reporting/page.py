"""The report: one HTML page that needs no other file, and its table in three more formats."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from corefqa_jax.reporting import answers, audit_page, clusters, curves, formats, headline, paper, results, tables
from corefqa_jax.reporting.results import Run
from corefqa_jax.scoring import bootstrap, breakdown
from corefqa_jax.scoring import slices as slicing
from corefqa_jax.scoring.audit_format import Share
from corefqa_jax.scoring.breakdown import Audit
from data_prep.common import pages, reading, stopping, writing
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError
from data_prep.example import Answer, Example

_NO_BASELINE = "No row has a baseline, so there are no differences. Name one with --baseline."


class AuditLine(Share):
    """The share of an audited set that one probe, named under `system`, solves."""

    system: str
    set: str
    questions: int


class Report(TypedDict):
    """`headline` has the sentences that open the page. `by` holds the cells of the sets that audits divide."""

    files: list[str]
    headline: list[str]
    table: list[tables.Cell]
    remarks: list[str]
    by: list[tables.Cell]
    slices: list[tables.Cell]
    audits: list[AuditLine]
    resolvers: list[clusters.Line]


class _Sliced(NamedTuple):
    """One set, divided by one family of slices."""

    set: str
    family: str
    title: str
    table: tables.Table


def _data(table: tables.Table, resolved: Sequence[clusters.Resolved]) -> dict[str, Any]:
    readers = [(system, run) for system in table.systems for run in system.runs]
    drawn = [curves.of_run(system.name, run) | {"is_baseline": system is table.baseline} for system, run in readers]
    drawn += [curves.of_run(name, run) for name, run in {each.system: each.run for each in resolved}.items()]
    corpora = [clusters.documents(each, pages.DATA_BYTES // (len(resolved) + len(table.sets))) for each in resolved]
    sets = answers.of_sets(table.sets, [run for _, run in readers], pages.DATA_BYTES - pages.size(corpora))
    return {"runs": drawn, "sets": sets, "corpora": corpora}


def _divided(table: tables.Table, audits: Sequence[Audit]) -> Iterator[tuple[str, tables.Table]]:
    """For each audit, every set whose questions it flagged."""
    questions = {
        key: [
            breakdown.key(row["id"], row["question"], row["passage"], [each["text"] for each in row["gold"]])
            for row in table.first_scored(key).rows
        ]
        for key in (table.sets if audits else ())
    }
    for audit in audits:
        covered = {key: groups for key in table.sets if (groups := audit.groups(questions[key]))}
        if not covered:
            raise InputError(f"--by {audit.path}: it audits {audit.summary['set']}, on which no run here was scored.")
        for key, groups in covered.items():
            sides = {breakdown.label(probe, side): groups[probe][side] for probe in groups for side in groups[probe]}
            yield table.sets[key] + _told_apart(audit, audits), tables.divided(table, key, sides)


def _example(row: Mapping[str, Any]) -> Example:
    gold = tuple(Answer(**each) for each in row["gold"])
    return Example(row["id"], row["question"], row["passage"], gold, anaphor=row.get("anaphor"))


def _sliced(table: tables.Table, standard: bool, own: slicing.Labels | None) -> Iterator[_Sliced]:
    labelled_set = ""
    for key, name in table.sets.items() if standard or own else ():
        scored = table.first_scored(key)
        examples = list(map(_example, scored.rows))
        labels = own if own and own.are_for(examples) else None
        if labels and labelled_set:
            raise InputError(
                f"{labels.name} has the ids of both {labelled_set} and {name}. Report on one of them at a time."
            )
        labelled_set = name if labels else labelled_set
        families = slicing.divide(examples, scored.summary["answer_mode"], name, standard, labels)
        for family, indices in families.items():
            title = f"{name}, by {slicing.meaning(family, families, labels)}"
            yield _Sliced(name, family, title, tables.divided(table, key, indices))
    if own and not labelled_set:
        raise InputError(f"{own.name} has the ids of no set that was scored here.")


def _told_apart(audit: Audit, audits: Sequence[Audit]) -> str:
    """Where two audits are of sets with one name, as much of its path as is its own."""
    twins = [other.path for other in audits if other.summary["set"] == audit.summary["set"]]
    return f" ({os.path.relpath(audit.path, os.path.commonpath(twins))})" if len(twins) > 1 else ""


def _audit_lines(audits: audit_page.NamedAudits) -> Iterator[AuditLine]:
    for name, summary in audits:
        shares: dict[str, Share] = {**summary["probes"], "no probe": summary["unsolved"]}
        for probe, share in shares.items():
            yield {
                "system": probe,
                "set": name,
                "questions": summary["questions"],
                "percent": share["percent"],
                "low": share["low"],
                "high": share["high"],
            }


def _remarks(runs: Sequence[Run], failed: Sequence[str]) -> list[str]:
    remarks = [f"Left out: {run.path.name} is {run.unfinished}." for run in runs if run.unfinished]
    remarks += [
        f"Left out: {run.path.name}'s results on {name}, which are of earlier weights or decoding settings."
        for run in runs
        for name in run.outdated
        if not run.unfinished
    ]
    remarks += [f"Left out: {name} failed." for name in failed]
    hidden = dict.fromkeys(key[0] for run in runs for key, scored in run.sets.items() if not scored.rows)
    return remarks + [f"The answers of {name} are hidden, so it has predictions and no score." for name in hidden]


def report(sources: Sequence[PathLike], out: PathLike, **options: Any) -> Report:
    """As `write`, for the runs and audits that the folders hold."""
    return write(*results.find(sources), out, **options)


def write(
    runs: Sequence[Run],
    found: Sequence[Audit],
    out: PathLike,
    failed: Sequence[str] = (),
    by: Sequence[PathLike] = (),
    slices: bool = False,
    slices_from: PathLike | None = None,
    baseline: str | None = None,
) -> Report:
    """Writes the page, and its tables beside it as .md, .tex and .csv. `failed` names runs to mention as missing."""
    page = Path(out)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the report is a page, so its name must end in .html.")
    dividers = list(map(breakdown.read, by))
    distinct = list({audit.path: audit for audit in (*found, *dividers)}.values())
    audits = [(audit.summary["set"] + _told_apart(audit, distinct), audit.summary) for audit in distinct]
    runs, resolved = clusters.apart(runs)
    systems = results.systems(runs)
    if baseline and resolved and not systems:
        raise InputError("--baseline is for readers. Leave it out: the best resolver is compared with the next.")
    table = tables.build(systems, _remarks(runs, failed), results.named(systems, baseline) if baseline else None)
    if not table.flat and not resolved and (runs or not audits):
        raise InputError("No finished run has scores to report. " + " ".join(table.remarks))
    divided = list(_divided(table, dividers))
    sliced = list(_sliced(table, slices, slicing.Labels(slices_from) if slices_from else None))

    worded = [tables.as_text(table, "Scores")] if table.flat else []
    worded += [tables.as_text(part, f"{name}, by the probes that solve its questions") for name, part in divided]
    worded += [tables.as_text(each.table, each.title) for each in sliced]
    if resolvers := resolved and clusters.as_text(resolved):
        worded.append(resolvers)
    if audits:
        worded.append(tables.TextTable("Shortcuts", list(audit_page.rows(audits)), audit_page.footnotes(audits)))
    parts: list[tables.Cell] = [
        {**cell, "set": name, "subset": cell["set"]} for name, part in divided for cell in part.flat
    ]
    by_slice: list[tables.Cell] = [
        {**cell, "set": each.set, "subset": f"{each.family}: {cell['set']}"}
        for each in sliced
        for cell in each.table.flat
    ]
    shares = list(_audit_lines(audits))
    values = {"p_text": bootstrap.p_text, "paper": paper, "tables": tables}
    opening = headline.sentences(table, resolved) or [audit_page.sentence(*each) for each in audits]
    values |= {"table": table, "divided": divided, "sliced": sliced, "resolvers": resolvers}
    values |= {"headline": opening, "meanings": headline.meanings(table, resolved)}
    data = _data(table, resolved) if table.flat or resolved else {}
    cut = [each for each in data.get("sets", ()) if len(each["questions"]) < each["total"]]
    left_out = [pages.left_out(each["name"], len(each["questions"]), each["total"]) for each in cut]
    advice = [_NO_BASELINE] if len(systems) > 1 and not any(table.against.values()) else []
    values |= {
        "has_curves": any(run["curves"] for run in data.get("runs", ())),
        "data": data,
        "left_out": left_out,
        "advice": advice,
        **(audit_page.section(audits) if audits else {"shortcuts": None}),
    }
    texts = {
        page: pages.render(__package__, "report.html", **values),
        page.with_suffix(".md"): "\n".join(map(formats.markdown, worded)),
        page.with_suffix(".tex"): formats.latex(worded, page.stem),
        page.with_suffix(".csv"): formats.as_csv([*table.flat, *parts, *by_slice, *shares, *clusters.lines(resolved)]),
    }
    _check_ours(page, list(texts))
    with stopping.unbroken:
        for path, text in texts.items():
            writing.write_text(path, text)
    return {
        "files": list(map(str, texts)),
        "headline": opening,
        "table": table.flat,
        "remarks": [*table.remarks, *left_out, *advice],
        "by": parts,
        "slices": by_slice,
        "audits": shares,
        "resolvers": clusters.lines(resolved),
    }


def _check_ours(page: Path, paths: Sequence[Path]) -> None:
    """The user named the page alone, and `paper.html` must not cost them `paper.tex`."""
    for path in paths:
        writing.check_output(path, [])
        if path != page and path.exists() and not formats.is_a_reports(reading.read_bytes(path), path.suffix):
            raise InputError(f"{path} would be replaced, and is not a report's table. Choose another --out.")
