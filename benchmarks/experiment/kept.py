"""What the repository keeps of a run: its predictions, settings and losses, but no weights and no set's text."""

import gzip
import json
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

import corefqa_jax
from corefqa_jax.reporting import results
from corefqa_jax.scoring import predictions
from corefqa_jax.storage.run_folder import RunFolder
from data_prep.common import writing
from data_prep.errors import InputError

FOLDER = pathlib.Path(__file__).parent
RECORD = "run.json.gz"


def folders() -> list[pathlib.Path]:
    return sorted(record.parent for record in FOLDER.glob(f"*/{RECORD}"))


def record(folder: pathlib.Path) -> dict[str, Any]:
    return json.loads(gzip.decompress((folder / RECORD).read_bytes()))


def trained_on(stored: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The sets of both stages in a record, each with the start of its checksum."""
    settings = (*stored["first_stage"]["experiment"].items(), *stored["run"]["experiment"].items())
    return [(key.removeprefix("data in "), value) for key, value in settings if key.startswith("data in ")]


def _curves(run: results.Run) -> list[dict[str, Any]]:
    def update(row: dict[str, Any]) -> dict[str, Any]:
        return {"step": row["step"], "tokens": row["tokens"], "loss": round(row["loss"], 4)}

    return [{"sets": curve.sets, "metrics": list(map(update, curve.metrics))} for curve in run.curves]


def keep(workdir: pathlib.Path, first_stage: pathlib.Path) -> None:
    """The record is written last, so a run that has one is whole."""
    [run], _ = results.find([workdir])
    [first], _ = results.find([first_stage])
    if run.unfinished:
        raise InputError(f"{workdir} is {run.unfinished}.")
    files, leaks = {}, {}
    for (name, _), scored in run.sets.items():
        # Predictions do not show what the model had seen of a set, and the report must warn of it.
        leaks[name] = predictions.leaks_in(scored.summary)
        files[f"{name}.json.gz"] = (RunFolder(workdir).evaluation / name / "predictions.json").read_bytes()
    about = {name: getattr(run, name) for name in ("setup", "reader", "seed", "experiment")}
    # Where the first stage lay means nothing on another machine.
    about["departures"] = [each.replace(str(first_stage), first_stage.name) for each in run.departures]
    before = {"experiment": first.experiment, "curves": _curves(first)}
    stored = {"run": about, "curves": _curves(run), "dtypes": run.dtypes, "first_stage": before, "leaks": leaks}
    files[RECORD] = json.dumps(stored).encode()
    for name, contents in files.items():
        writing.write_bytes(FOLDER / workdir.name / name, gzip.compress(contents, mtime=0))


def rescored(folder: pathlib.Path, sets: Sequence[str], scratch: pathlib.Path) -> results.Run:
    """A kept run, with the scores that its predictions get now. They are written under `scratch`."""
    for name in sets:
        corefqa_jax.score(name, folder / f"{name}.json.gz", out=scratch / folder.name)
    [scored], _ = results.find([scratch / folder.name])
    stored = record(folder)
    for (name, _), each in scored.sets.items():
        each.summary.update(stored["leaks"][name])
    curves = [results.Curve(**curve, dev=[]) for curve in stored["curves"]]
    return results.Run(scored.path, sets=scored.sets, curves=curves, dtypes=stored["dtypes"], **stored["run"])
