"""The held-out sample that a stage scores as it goes. It shows how a run is doing, and never chooses its weights."""

import logging
import random

from corefqa_jax.storage.run_folder import StageFolder
from corefqa_jax.training.material import Dataset
from corefqa_jax.training.run_plan import RunPlan
from data_prep.common import passages
from data_prep.common.locations import PathLike

_log = logging.getLogger(__name__)


def sample(plan: RunPlan, data_dir: PathLike | None) -> Dataset | None:
    """The same questions for every seed and setup, so that their curves can be compared."""
    name, size = plan.settings["data"]["watch"], plan.settings["watch_questions"]
    if not name:
        return None
    whole = plan.material.read(name, data_dir)
    plan.material.check_scorable(whole)
    chosen = sorted(random.Random(0).sample(range(len(whole)), min(size, len(whole))))
    drawn = plan.material.subset(whole, chosen)
    if shared := passages.among(drawn.passages, plan.training_passages):
        _log.warning("data.watch is not held out: %d of its passages are trained on. See `corefqa split`.", len(shared))
    return drawn


def check_log(plan: RunPlan, stage: StageFolder, label: str) -> None:
    """For a stage that was trained before, perhaps by another run, whose log it then has."""
    asked = plan.settings["data"]["watch"]
    logged = {row["watched"] for row in stage.read_metrics() if "watched" in row}
    if logged != {asked}:
        has = f"scores of {' and '.join(sorted(logged))}" if logged else "no held-out scores"
        _log.warning("%s is already trained, so it cannot watch %s. Its log has %s.", label, asked, has)
