"""The held-out sample that a stage scores as it goes. It shows how a run is doing, and never chooses its weights."""

import dataclasses
import logging
import random

import data_prep
from corefqa_jax.inference.answers import ScoredSummary
from corefqa_jax.scoring import scores
from corefqa_jax.storage.run_folder import StageFolder
from corefqa_jax.training.run_plan import RunPlan
from data_prep.common import passages
from data_prep.common.locations import PathLike
from data_prep.example import QASet

_log = logging.getLogger(__name__)


def sample(plan: RunPlan, data_dir: PathLike | None) -> QASet | None:
    """The same questions for every seed and setup, so that their curves can be compared."""
    name, size = plan.settings["data"]["watch"], plan.settings["watch_questions"]
    if not name:
        return None
    whole = data_prep.read(name, data_dir=data_dir)
    scores.check_scorable(whole)
    chosen = sorted(random.Random(0).sample(range(len(whole)), min(size, len(whole))))
    drawn = dataclasses.replace(whole, examples=tuple(whole[index] for index in chosen))
    if shared := passages.among(drawn.passages, plan.training_passages):
        _log.warning("data.watch is not held out: %d of its passages are trained on. See `corefqa split`.", len(shared))
    return drawn


def figures(summary: ScoredSummary) -> dict[str, float]:
    """EM, F1, and the F1 of each kind of question that the sample has, with how many questions each rests on."""
    kinds = summary["by_kind"] | {"past_first_window": summary["by_window"]["later"]}
    found = {"em": summary["em"], "f1": summary["f1"], "questions": summary["questions"]}
    for kind, means in kinds.items():
        found |= {f"f1_{kind}": means["f1"], f"questions_{kind}": means["questions"]}
    return {name: value for name, value in found.items() if value is not None}


def check_log(plan: RunPlan, stage: StageFolder, label: str) -> None:
    """For a stage that was trained before, perhaps by another run, whose log it then has."""
    asked = plan.settings["data"]["watch"]
    logged = {row["watched"] for row in stage.read_metrics() if "watched" in row}
    if logged != {asked}:
        has = f"scores of {' and '.join(sorted(logged))}" if logged else "no held-out scores"
        _log.warning("%s is already trained, so it cannot watch %s. Its log has %s.", label, asked, has)
