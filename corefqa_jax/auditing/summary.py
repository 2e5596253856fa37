"""From the probes' findings to a line for each question, and to the audit's figures."""

import logging
import random
from collections.abc import Mapping, Sequence

import numpy as np

from corefqa_jax.auditing import probes
from corefqa_jax.auditing.probes.values import Inputs, Outcome
from corefqa_jax.reporting import paper
from corefqa_jax.scoring import bootstrap, breakdown, predictions, scores
from corefqa_jax.scoring.audit_format import AuditSummary, FlaggedQuestion, ProbeSummary, Share, Subsamples
from data_prep.common import passages
from data_prep.common.locations import Path
from data_prep.datasets import catalog
from data_prep.example import QASet

_log = logging.getLogger(__name__)


def flagged_questions(qa_set: QASet, outcomes: Mapping[str, Outcome]) -> list[FlaggedQuestion]:
    rows: list[FlaggedQuestion] = []
    for index, (example, cluster) in enumerate(zip(qa_set, bootstrap.clusters_of(qa_set), strict=True)):
        found = {name: outcome.findings[index] for name, outcome in outcomes.items()}
        rows.append(
            {
                "id": example.id,
                "question": example.question,
                "gold": example.answer_texts,
                "flags": {name: finding.solved for name, finding in found.items()},
                "chances": {name: finding.chance for name, finding in found.items()},
                "chose": {
                    name: [{"text": example.passage[a:b], "start": a, "end": b} for a, b in finding.spans]
                    for name, finding in found.items()
                },
                "matched": {name: list(finding.matched) for name, finding in found.items() if finding.matched},
                "fingerprint": predictions.fingerprint(example.question, example.passage),
                "cluster": cluster,
            }
        )
    return rows


def _share(values: Sequence[float], rows: Sequence[FlaggedQuestion]) -> Share:
    percents = 100 * np.array([values], float)
    ((low, high),) = bootstrap.intervals(percents, [row["cluster"] for row in rows])
    return {"percent": float(percents.mean()), "low": low, "high": high}


def _subsamples(rows: Sequence[FlaggedQuestion], count: int, size: int, seed: int) -> Subsamples | None:
    """The paper's Figure 3: how far the figures move between small draws."""
    if size >= len(rows):
        _log.warning("The set has only %d questions, so no subsamples of %d are drawn.", len(rows), size)
        return None
    generator = random.Random(seed)
    draws = [generator.sample(rows, size) for _ in range(count)]
    percents = {
        probe: [100 * sum(row["chances"][probe] for row in draw) / size for draw in draws] for probe in rows[0]["flags"]
    }
    return {"size": size, "percents": percents, "ids": [[row["id"] for row in draw] for draw in draws]}


def _figures(qa_set: QASet, outcomes: Mapping[str, Outcome]) -> dict[str, ProbeSummary]:
    counted = scores.by_id(flagged_questions(qa_set, outcomes))
    return {
        name: {
            **_share([row["chances"][name] for row in counted], counted),
            "flagged": sum(row["flags"][name] for row in counted),
            "paper": paper.shortcut(name, catalog.paper_set(qa_set)),
            **outcome.details,
        }
        for name, outcome in outcomes.items()
    }


def summarize(
    inputs: Inputs,
    outcomes: Mapping[str, Outcome],
    apart: Mapping[str, Outcome],
    rows: Sequence[FlaggedQuestion],
    draws: int,
    draw_size: int,
) -> AuditSummary:
    qa_set, training = inputs.qa_set, inputs.training
    counted, paper_set = scores.by_id(rows), catalog.paper_set(qa_set)
    unsolved = [not any(row["flags"].values()) for row in counted]
    trained_on = passages.fingerprints(training.qa_set.passages if training else ())
    return {
        "format_version": breakdown.FORMAT_VERSION,
        "set": Path(qa_set.name).name,
        "paper_set": paper_set,
        "gold_checksum": qa_set.checksum,
        "answer_mode": qa_set.answer_mode,
        "questions": len(counted),
        "repeated_ids": len(rows) - len(counted),
        "unanswerable": sum(example.answers == () for example in qa_set),
        "passages_trained_on": len(passages.among(qa_set.passages, trained_on)),
        "seed": inputs.seed,
        "probes": _figures(qa_set, outcomes),
        "apart": _figures(qa_set, apart),
        "unsolved": {**_share(unsolved, counted), "questions": sum(unsolved)},
        "not_run": [probe.NAME for probe in probes.PROBES if probe.NAME not in outcomes and probe not in probes.APART],
        "subsamples": _subsamples(counted, draws, draw_size, inputs.seed),
    }
