"""Training one stage, from its start or from its last checkpoint."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable

from jax.sharding import Mesh

from corefqa_jax.core import optimizers
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.core.step import State
from corefqa_jax.inference import evaluation
from corefqa_jax.inference.model import Model
from corefqa_jax.runtime import checkpoints, devices, run_folder, sharding
from corefqa_jax.runtime.run_folder import StageFolder
from corefqa_jax.runtime.tokens import Tokenizer
from corefqa_jax.training import feed
from corefqa_jax.training.history import History
from corefqa_jax.training.settings import Settings
from corefqa_jax.training.stepper import Stepper
from data_prep import files
from data_prep.example import QASet

_log = logging.getLogger(__name__)

_MEMORY_REMEDY = (
    "Lower --config.rows_per_device, set --config.remat=True, or use more devices. The update stays the same."
)


@dataclasses.dataclass(frozen=True)
class Context:
    """What the stages of a run share."""

    settings: Settings
    spec: ModelSpec
    tokenizer: Tokenizer
    mesh: Mesh
    sets: dict[str, QASet]


def _keep_if_best(context: Context, dev: QASet, folder: StageFolder, params: Params, step: int) -> None:
    """Scores the weights on dev, and saves them if no earlier epoch did as well."""
    seen = files.read_json_lines(folder.dev_scores) if folder.dev_scores.exists() else []
    if any(row["step"] == step for row in seen):
        return
    _, scores = evaluation.evaluate_set(Model(context.spec, params, context.tokenizer, context.mesh), dev)
    _log.info("Step %d: %.2f F1 on %s.", step, scores["f1"], dev.name)
    if all(scores["f1"] > row["f1"] for row in seen) and step not in checkpoints.steps(folder.best):
        with contextlib.closing(checkpoints.Writer(folder.best, keep=1)) as writer:
            writer.save(step, params=params)
    files.write_json_lines(folder.dev_scores, [*seen, {"step": step, "em": scores["em"], "f1": scores["f1"]}])


def _resume(folder: StageFolder, stepper: Stepper, step: int, last: bool) -> State:
    _log.info("Resuming from step %d.", step)
    params = checkpoints.restore(folder.checkpoints, step, "params", stepper.abstract.params)
    return State(
        params, () if last else checkpoints.restore(folder.checkpoints, step, "optimizer", stepper.abstract.optimizer)
    )


def _lay_out(context: Context, stage: Stage, data: feed.Feed, folder: StageFolder, label: str) -> tuple[int, int]:
    """Chooses the batch's shape for these devices, and records and shows the plan."""
    mesh = context.mesh
    per_device = context.settings["rows_per_device"] or devices.rows_per_device(mesh)
    shape = feed.batch_shape(data.plan.max_rows, sharding.row_shards(mesh), per_device)
    plan = data.summary(shape)
    files.write_json(folder.plan, plan | {"devices": devices.describe(mesh)})
    sets = " + ".join(f"{name} (answers as {context.sets[name].answer_mode})" for name in stage.datasets)
    _log.info(
        f"{label}: {plan['questions']:,} questions of {sets} in {plan['windows']:,} windows; "
        f"{data.steps:,} steps; {plan['padding']:.0%} padding, {plan['spare_rows']:.0%} spare rows."
    )
    return shape


def train_stage(
    context: Context,
    stage: Stage,
    data: feed.Feed,
    folder: StageFolder,
    label: str,
    starting_weights: Callable[[], Params],
) -> int:
    """Trains to the stage's end, and returns the step that it resumed from."""
    settings, spec = context.settings, context.spec
    shape = _lay_out(context, stage, data, folder, label)
    stepper = Stepper(spec, stage, data.steps, context.mesh, settings["remat"])
    start = max(checkpoints.steps(folder.checkpoints), default=0)

    def selects(step: int) -> bool:
        return bool(stage.dev and step) and (step == data.steps or step % data.plan.steps_per_epoch == 0)

    with contextlib.ExitStack() as stack:
        stack.enter_context(devices.explained_memory(_MEMORY_REMEDY))
        writer = stack.enter_context(contextlib.closing(checkpoints.Writer(folder.checkpoints, keep=2)))
        state = _resume(folder, stepper, start, start == data.steps) if start else stepper.start(starting_weights())
        history = History(folder, label, start, data.steps, optimizers.schedule(stage, data.steps))
        stack.callback(history.close)
        if selects(start):
            _keep_if_best(context, context.sets[stage.dev], folder, state.params, start)
        for step in range(start + 1, data.steps + 1):
            rows = data.rows(step - 1)
            state, metrics = stepper(state, feed.batch_of(spec, rows, shape), step - 1)
            history.add(step, sum(len(window) for row in rows for window in row), metrics)

            save = step == data.steps or selects(step) or step % settings["checkpoint_every"] == 0
            if save or step == start + 1 or step % settings["log_every"] == 0:
                history.flush()
            if save:
                writer.save(step, **({"params": state.params} if step == data.steps else state._asdict()))
            if selects(step):
                # Only saved weights are judged, so that a restart never replays a choice on other weights.
                writer.wait()
                _keep_if_best(context, context.sets[stage.dev], folder, state.params, step)
        writer.keep_only(data.steps)

    kept = folder.best if stage.dev else folder.checkpoints
    result = {"steps": data.steps, "weights": kept.name, "step": checkpoints.steps(kept)[-1]}
    files.write_json(folder.result, result | {"versions": run_folder.versions()})
    return start
