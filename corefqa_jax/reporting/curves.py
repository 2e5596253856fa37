"""What a page draws of a run's training. A point is [step, value], and a mean's also has its first step."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from corefqa_jax.reporting.results import Curve, Run

_MOST_SINGLE_STEPS = 100
_MEANS = 30


def _losses(metrics: Sequence[Mapping[str, Any]]) -> list[list[float]]:
    """Every step's in a short stage. In a long one those would be a band of noise, so stretches of steps give means."""
    count = len(metrics) if len(metrics) <= _MOST_SINGLE_STEPS else _MEANS
    stretches = (metrics[len(metrics) * n // count : len(metrics) * (n + 1) // count] for n in range(count))
    return [
        [rows[-1]["step"], float(f"{statistics.fmean(row['loss'] for row in rows):.3g}"), rows[0]["step"]]
        for rows in stretches
    ]


def _f1(scores: Mapping[str, Any]) -> float | None:
    return scores.get("f1", scores.get("conll_f1"))


def _sample(row: Mapping[str, Any]) -> str:
    unit = "documents" if "documents" in row["held_out"] else "questions"
    return f"{row['held_out'][unit]:,} {unit} of {row['watched']}"


def _stage(curve: Curve) -> dict[str, Any]:
    sets, metrics, epochs = curve
    held_out = [[row["step"], round(f1, 2)] for row in metrics if (f1 := _f1(row.get("held_out", {}))) is not None]
    # Training only warns if the watched set is not held out, so the curve is named for the set and claims no more.
    samples = (_sample(row) for row in metrics if "watched" in row)
    return {
        "sets": sets,
        "steps": metrics[-1]["step"],
        "loss": _losses(metrics),
        "held_out": held_out,
        "watched": list(dict.fromkeys(samples)),
        "dev": [[row["step"], round(f1, 2)] for row in epochs if (f1 := _f1(row)) is not None],
    }


def of_run(name: str, run: Run) -> dict[str, Any]:
    return {"system": name, "reader": run.reader, "seed": run.seed, "curves": list(map(_stage, run.curves))}
