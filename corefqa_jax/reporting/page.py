"""The report: one HTML page that needs no other file, and its table in three more formats."""

import importlib.resources
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

from corefqa_jax.reporting import results, tables
from corefqa_jax.reporting.results import Run, SetKey
from corefqa_jax.scoring import bootstrap
from data_prep import files
from data_prep.errors import InputError

_POINTS = 120


def _curve(metrics: Sequence[dict[str, Any]]) -> list[list[float]]:
    """Mean losses over stretches of steps, since one step's is noisy and there may be tens of thousands."""
    points = np.array([[row["step"], row["loss"]] for row in metrics])
    return [[round(float(x), 3) for x in part.mean(0)] for part in np.array_split(points, min(len(points), _POINTS))]


def _browser_set(key: SetKey, label: str, runs: Sequence[Run]) -> dict[str, Any]:
    """Each passage is stored once, and each answer as offsets into it."""
    rows = next(run.sets[key].rows for run in runs if key in run.sets)
    passages = {text: index for index, text in enumerate(dict.fromkeys(row["passage"] for row in rows))}
    questions = [
        {
            "id": row["id"],
            "text": row["question"],
            "passage": passages[row["passage"]],
            "gold": [[each["text"], each["start"]] for each in row["gold"]],
            "kind": row["kind"],
        }
        for row in rows
    ]

    def answer(row: dict[str, Any]) -> list[Any]:
        return [round(100 * row["f1"]), int(row["past_first_window"]), [[s["start"], s["end"]] for s in row["answers"]]]

    answers = [list(map(answer, run.sets[key].rows)) if key in run.sets else None for run in runs]
    return {"name": label, "passages": list(passages), "questions": questions, "answers": answers}


def _data(table: tables.Table) -> dict[str, Any]:
    runs = [(system, run) for system in table.systems for run in system.runs]
    return {
        "runs": [
            {
                "system": system.name,
                "reader": run.reader,
                "seed": run.seed,
                "curves": [{"sets": sets, "points": _curve(metrics)} for sets, metrics in run.curves],
            }
            for system, run in runs
        ],
        "sets": [_browser_set(key, label, [run for _, run in runs]) for key, label in table.sets.items()],
    }


def _asset(name: str) -> str:
    return (importlib.resources.files(__package__) / "assets" / name).read_text("utf-8")


def _html(table: tables.Table) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.from_string(_asset("report.html")).render(
        asset=_asset, p_text=bootstrap.p_text, table=table, tables=tables, data=_data(table)
    )


def _remarks(runs: Sequence[Run], failed: Sequence[str]) -> list[str]:
    remarks = [f"Left out: {run.path.name} is {run.unfinished}." for run in runs if run.unfinished]
    remarks += [f"Left out: {name} failed." for name in failed]
    hidden = dict.fromkeys(key[0] for run in runs for key, scored in run.sets.items() if not scored.rows)
    return remarks + [f"The answers of {name} are hidden, so it has predictions and no score." for name in hidden]


def report(sources: Sequence[files.PathLike], out: files.PathLike, failed: Sequence[str] = ()) -> dict[str, Any]:
    """Writes the page, and the table beside it as .md, .tex and .csv. `failed` names runs to mention as missing."""
    page = files.Path(out)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the report is a page, so its name must end in .html.")
    runs = results.find(sources)
    table = tables.build(results.systems(runs), _remarks(runs, failed))
    if not table.flat:
        raise InputError("No finished run has scores to report. " + " ".join(table.remarks))
    texts = {
        page: _html(table),
        page.with_suffix(".md"): tables.markdown(table),
        page.with_suffix(".tex"): tables.latex(table),
        page.with_suffix(".csv"): tables.as_csv(table),
    }
    _check_ours(page, list(texts))
    for path, text in texts.items():
        files.write_text(path, text)
    return {"files": list(map(str, texts)), "table": table.flat, "remarks": table.remarks}


def _check_ours(page: files.Path, paths: Sequence[files.Path]) -> None:
    """The user named the page alone, and `paper.html` must not cost them `paper.tex`."""
    for path in paths:
        files.check_output(path, [])
        text = files.read_bytes(path) if path != page and path.exists() else None
        if (
            text is not None
            and b"Holm's correction over all" not in text
            and not text.startswith(b"system,reader,set,")
        ):
            raise InputError(f"{path} would be replaced, and is not a report's table. Choose another --out.")
