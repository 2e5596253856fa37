"""The comparisons that decide the experiment: each transfer against the control, on questions that no probe solves."""

import dataclasses
import gzip
import json
import pathlib
import tempfile
from collections.abc import Iterator, Mapping

import corefqa_jax
import data_prep
from benchmarks.experiment import kept
from corefqa_jax.cli import display
from corefqa_jax.scoring import bootstrap
from corefqa_jax.scoring.comparison import Comparison
from data_prep.common import writing

PROBES = ("random-entity", "semantic-overlap")
"""Those of the paper's five that need no training."""
QUESTIONS = "primary_questions.json.gz"


def fix_questions(dev: str) -> None:
    """Their ids are kept before any run, since another version of a probe's model would flag other questions."""
    if (kept.FOLDER / QUESTIONS).exists():
        return
    with tempfile.TemporaryDirectory() as scratch:
        audit = pathlib.Path(scratch, "audit")
        corefqa_jax.audit(dev, audit, probes=PROBES)
        ids = [example.id for example in data_prep.read(audit / "unsolved.json")]
    writing.write_bytes(kept.FOLDER / QUESTIONS, gzip.compress(json.dumps(ids).encode(), mtime=0))


def comparisons(dev: str) -> dict[str, Comparison]:
    """By row, for those that have a kept run. There are none until the control has one."""
    ids = set(json.loads(gzip.decompress((kept.FOLDER / QUESTIONS).read_bytes())))
    whole = data_prep.read(dev)
    unsolved = dataclasses.replace(whole, examples=tuple(example for example in whole if example.id in ids))
    seeds: dict[str, list[pathlib.Path]] = {}
    for folder in kept.folders():
        seeds.setdefault(kept.record(folder)["run"]["setup"], []).append(folder / f"{dev}.json.gz")
    control = seeds.pop("control", None)
    return {row: corefqa_jax.compare(unsolved, control, own) for row, own in seeds.items()} if control else {}


def sentences(by_row: Mapping[str, Comparison]) -> Iterator[str]:
    """Holm's correction is over these alone, where the report's is over all the parts of a set."""
    corrected = bootstrap.holm([1.0 if found["p"] is None else found["p"] for found in by_row.values()])
    for (row, found), p in zip(by_row.items(), corrected, strict=True):
        yield (
            f"{row} minus control, on the {found['questions']:,} dev questions that no probe solves: "
            f"{display.estimate_of(found, 'difference', '+')} F1, corrected p {bootstrap.p_text(p)}, "
            f"seeds {found['b']['seeds']} and {found['a']['seeds']}"
        )
