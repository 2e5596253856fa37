"""Training one stage: resume, and then for each batch update, log, save and watch."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable

from jax.sharding import Mesh

from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import Stage
from corefqa_jax.core.step import State
from corefqa_jax.inference import loading
from corefqa_jax.runtime import devices, hosts, signals
from corefqa_jax.runtime.compilation import DETERMINISTIC, CompilerOptions
from corefqa_jax.runtime.layout import Layout
from corefqa_jax.storage.models import Origin
from corefqa_jax.storage.run_folder import StageFolder
from corefqa_jax.training import saving
from corefqa_jax.training.best_epoch import BestEpoch
from corefqa_jax.training.feed import Feed
from corefqa_jax.training.history import History, check_finite
from corefqa_jax.training.material import Dataset
from corefqa_jax.training.profiling import Profile
from corefqa_jax.training.run_plan import RunPlan
from corefqa_jax.training.stepper import Stepper
from data_prep.common import writing
from data_prep.common.wording import counted

_MEMORY_REMEDY = (
    "Lower --config.rows_per_device, set --config.remat=True, or use more devices: the update stays the same. "
    "A pass still holds all of a question's joined windows. So, in a new --workdir, lower --config.windows.most, "
    "or set --config.frozen_layers, or --config.adapter_rank=16 with --config.optimizer.new_layer_factor=20."
)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Context:
    """What the stages of a run share. `watched` is the held-out sample that is scored now and then."""

    plan: RunPlan
    mesh: Mesh
    frozen: Params
    watched: Dataset | None
    profile: bool

    @property
    def options(self) -> CompilerOptions:
        return DETERMINISTIC if self.plan.settings["deterministic"] else ()

    def figures(self, params: Params, dataset: Dataset) -> dict[str, float]:
        plan, origin = self.plan, Origin(abstains=self.plan.abstains)
        model = loading.class_for(plan.spec)(
            plan.spec, self.frozen | params, plan.tokenizer, self.mesh, origin, self.options
        )
        return plan.material.figures(model, dataset)


def train_stage(
    context: Context, stage: Stage, data: Feed, folder: StageFolder, label: str, first_weights: Callable[[], Params]
) -> int:
    """Trains to the stage's end, and returns the step that it resumed from."""
    plan, mesh, settings = context.plan, context.mesh, context.plan.settings
    layout = data.layout(mesh, settings["rows_per_device"])
    _announce(context, stage, data, layout, folder, label)
    remat = settings["remat"]
    if remat is None:
        remat = hosts.on_leader(lambda: devices.needs_remat(data.spec, mesh, layout.rows, devices.memory_bytes(mesh)))
        if remat:
            _log.info("%s: memory is short, so layers are recomputed (remat).", label)
    if (kernel := devices.for_training(plan.spec, mesh).attention) not in ("plain", "cpu"):
        _log.info("%s: attention is fused (%s). Should that kernel fail, add --config.attention=plain.", label, kernel)
    stepper = Stepper(plan.spec, stage, data.steps, mesh, remat, context.frozen, context.options, layout.accumulate)
    # Only saved weights are judged, so that a restart never replays a choice on other weights.
    epoch = data.order.steps_per_epoch
    pauses = [*(range(epoch, data.steps, epoch) if stage.dev else ()), data.steps]

    with devices.explained_memory(_MEMORY_REMEDY), contextlib.ExitStack() as stack:
        start, state = saving.resume(folder, stepper.abstract, data.steps)
        state = state or stepper.start(first_weights())
        if best := BestEpoch(folder, stepper.abstract.params) if stage.dev else None:
            best.check(pauses, start, state.params)

        saver = stack.enter_context(saving.Saver(folder, stepper.abstract, data.steps, settings))
        history = hosts.everywhere(lambda: History(folder, label, start, stepper.learning_rates, settings))
        stack.callback(history.close)
        traced = folder.events if context.profile and hosts.is_leader() else None
        profile = Profile(traced, start, next((pause for pause in pauses if pause > start), start))
        stack.callback(profile.close)

        trainer, step = _Trainer(context, data, layout, stepper, history, saver, profile), start
        trainer.watch(start, state)
        for pause in (pause for pause in pauses if pause >= start):
            state, step = trainer.advance(state, step, pause), pause
            if best:
                score = functools.partial(context.figures, state.params, plan.sets[stage.dev])
                best.judge(step, state.params, score, stage.dev)
        del state  # Its room is needed to read the weights back.
        saver.finish(best.step if best else None)
    return start


@dataclasses.dataclass(frozen=True)
class _Trainer:
    context: Context
    data: Feed
    layout: Layout
    stepper: Stepper
    history: History
    saver: saving.Saver
    profile: Profile

    def advance(self, state: State, start: int, end: int) -> State:
        """Trains from step `start` to `end`, and saves. After a signal it saves sooner, and raises `Stopped`."""
        step = start
        with signals.deferred() as caught:
            for step in range(start + 1, end + 1):
                state = self._update(step, state)

                logs = step == start + 1 or step % self.context.plan.settings["log_every"] == 0
                saves, stops = self.saver.poll(step, caught, waits_anyway=logs)
                saves = saves or step == end or self._is_watched(step)
                if logs or saves:
                    self._log(wait=saves or step == start + 1)
                if saves:
                    self.saver.store(step, state, in_haste=stops)
                if stops:
                    break
                self.watch(step, state)
            hosts.everywhere(self.saver.wait)
            if number := max(hosts.gather(max(caught, default=0))):
                raise signals.Stopped(number, f"Step {step:,} is saved, and the same command goes on from there.")
        return state

    def _update(self, step: int, state: State) -> State:
        # The step before is still running while this one's arrays are built and sent.
        batch = self.data.batch(step - 1, self.layout)
        state, metrics = self.stepper(state, batch, step - 1)
        self.history.add(step, int((batch.rows.segments > 0).sum()), metrics)
        self.profile.after(step, metrics)
        if step == self.data.steps:  # An update's loss shows whether the one before diverged. The last gets a trial.
            self._log(wait=True)
            state, metrics = self.stepper.trial(state, batch)
            check_finite(step, float(metrics["loss"]), float(metrics["gradient_norm"]))
        return state

    def _log(self, wait: bool) -> None:
        def write() -> None:
            self.history.flush(wait)
            self.saver.check()

        hosts.everywhere(write)

    def _is_watched(self, step: int) -> bool:
        """The first step's scores show where the stage starts from, and so whether it does harm."""
        every = self.context.plan.settings["watch_every"]
        return self.context.watched is not None and (step % every == 0 or step in (1, self.data.steps))

    def watch(self, step: int, state: State) -> None:
        """Scores the held-out sample if that is due, and the log lacks it. It takes minutes, so it follows a save."""
        sample, name = self.context.watched, self.context.plan.settings["data"]["watch"]
        if sample and self._is_watched(step) and hosts.on_leader(lambda: self.history.lacks_held_out(step)):
            figures = self.context.figures(state.params, sample)
            hosts.everywhere(lambda: self.history.add_held_out(step, name, figures))


def _announce(context: Context, stage: Stage, data: Feed, layout: Layout, folder: StageFolder, label: str) -> None:
    """Records and shows what the stage holds."""
    plan, summary = context.plan, data.summary(layout)
    dtype = devices.dtype(plan.spec, context.mesh)

    def record() -> None:
        # A stage with `dtype=auto` may be resumed on other hardware, so it lists all that it has used.
        dtypes = list(dict.fromkeys([*folder.read_dtypes(), dtype]))
        writing.write_json(folder.summary, {**summary, "devices": devices.describe(context.mesh), "dtypes": dtypes})

    hosts.on_leader(record)
    weights = {name: f", mean weight {sum(own) / len(own):.3g}" for name, own in plan.weights.items()}
    modes = {name: plan.material.describe(plan.sets[name])["answer_mode"] for name in stage.datasets}
    sets = " + ".join(f"{name} (answers as {mode}{weights.get(name, '')})" for name, mode in modes.items())
    _log.info(
        f"{label}: {summary['questions']:,} {plan.material.unit} of {sets} in {counted(summary['windows'], 'window')}; "
        f"{counted(data.steps, 'step')} in {dtype}; "
        f"{summary['padding']:.0%} padding, {summary['spare_rows']:.0%} spare rows."
    )
