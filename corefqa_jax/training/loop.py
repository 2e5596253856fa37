"""Training one stage, from its start or from its last checkpoint."""

import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Iterator

from jax.sharding import Mesh

from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import Stage
from corefqa_jax.core.step import Batch, PassShape, State
from corefqa_jax.inference import answers
from corefqa_jax.inference.model import Model, Origin
from corefqa_jax.inference.shared_layers import SharedLayers
from corefqa_jax.runtime import devices, hosts, sharding, signals
from corefqa_jax.runtime.compilation import DETERMINISTIC, CompilerOptions
from corefqa_jax.storage import checkpoints, run_folder
from corefqa_jax.storage.run_folder import StageFolder
from corefqa_jax.training import feed, watching
from corefqa_jax.training.best_epoch import BestEpoch
from corefqa_jax.training.history import History, check_finite
from corefqa_jax.training.profiling import Profile
from corefqa_jax.training.run_plan import RunPlan
from corefqa_jax.training.stepper import Stepper
from corefqa_jax.training.teaching import Teacher
from data_prep.common import checksums, writing
from data_prep.common.locations import Path
from data_prep.example import QASet

_log = logging.getLogger(__name__)

_MEMORY_REMEDY = (
    "Lower --config.rows_per_device, set --config.remat=True, or use more devices: the update stays the same. "
    "A pass still holds all of a question's joined windows. So, in a new --workdir, lower --config.windows.most, "
    "or set --config.frozen_layers, or --config.adapter_rank=16 with --config.optimizer.new_layer_factor=20."
)
_VOTE_EVERY = 10
"""The most steps between two at which several hosts compare their signals and clocks, which stalls the devices."""
_READ_AHEAD, _CPU_READ_AHEAD = 100, 1
"""An accelerator runs shared layers and any teacher for this many updates at once, since one's texts fill no pass."""


@dataclasses.dataclass(frozen=True)
class Context:
    """What the stages of a run share. `watched` is the held-out sample that is scored now and then."""

    plan: RunPlan
    mesh: Mesh
    frozen: Params
    watched: QASet | None
    profile: bool

    @property
    def options(self) -> CompilerOptions:
        return DETERMINISTIC if self.plan.settings["deterministic"] else ()

    @functools.cached_property
    def shared(self) -> SharedLayers:
        most_bytes = self.plan.settings["shared_memory_gb"] * 10**9
        return SharedLayers(self.plan.spec, self.frozen, self.mesh, most_bytes, self.options)

    @functools.cached_property
    def teacher(self) -> Teacher | None:
        """It is opened only to train, so a finished run does not need its teacher's folder."""
        record = self.plan.teacher
        return Teacher(self.plan.settings["teacher"], record["identity"], self.mesh, self.options) if record else None

    def scores(self, params: Params, qa_set: QASet) -> answers.ScoredSummary:
        origin = Origin(abstains=self.plan.abstains)
        model = Model(self.plan.spec, self.frozen | params, self.plan.tokenizer, self.mesh, origin, self.options)
        return answers.summary_of(model, qa_set)


def _resume(folder: StageFolder, abstract: State, last: int) -> tuple[int, State | None]:
    """The latest checkpoint that is whole. If there are some and none is, all stay as they are, and it raises."""
    damaged: dict[int, checkpoints.Damaged] = {}
    for step in reversed(hosts.on_leader(lambda: checkpoints.steps(folder.checkpoints))):
        try:
            params = checkpoints.restore(folder.checkpoints, step, "params", abstract.params)
            optimizer = (
                () if step == last else checkpoints.restore(folder.checkpoints, step, "optimizer", abstract.optimizer)
            )
        except checkpoints.Damaged as error:
            damaged[step] = error
            continue
        hosts.on_leader(lambda: checkpoints.set_aside(folder.checkpoints, damaged))
        for each, problem in damaged.items():
            _log.warning("%s It is now in %s.", problem.cause, folder.path / f"damaged-{each}")
        _log.info("Resuming from step %d.", step)
        return step, State(params, optimizer)
    if damaged:
        raise damaged[max(damaged)]
    return 0, None


def _lay_out(
    context: Context, stage: Stage, data: feed.Feed, folder: StageFolder, label: str
) -> tuple[tuple[int, int], list[PassShape]]:
    """Chooses the shapes of the batch and its passes for these devices, and records and shows what the stage holds."""
    mesh = context.mesh
    if devices.is_cpu(mesh) and mesh.size == 1 and not context.plan.settings["rows_per_device"]:
        shape, trims = data.trimmed()
    else:
        shape, trims = data.shape(sharding.row_shards(mesh), context.plan.rows_per_device(data.spec, mesh)), []
    summary = data.summary(shape, trims)
    dtype = devices.dtype(context.plan.spec, mesh)

    def record() -> None:
        # A stage with `dtype=auto` may be resumed on other hardware, so it lists all that it has used.
        dtypes = list(dict.fromkeys([*folder.read_dtypes(), dtype]))
        writing.write_json(folder.summary, {**summary, "devices": devices.describe(mesh), "dtypes": dtypes})

    hosts.on_leader(record)
    weights = {name: f", mean weight {sum(own) / len(own):.3g}" for name, own in context.plan.weights.items()}
    sets = " + ".join(
        f"{n} (answers as {context.plan.sets[n].answer_mode}{weights.get(n, '')})" for n in stage.datasets
    )
    _log.info(
        f"{label}: {summary['questions']:,} questions of {sets} in {summary['windows']:,} windows; "
        f"{data.steps:,} steps in {dtype}; {summary['padding']:.0%} padding, {summary['spare_rows']:.0%} spare rows."
    )
    return shape, trims


@dataclasses.dataclass(frozen=True)
class _Trainer:
    context: Context
    data: feed.Feed
    shape: tuple[int, int]
    stepper: Stepper
    history: History
    writer: checkpoints.Writer
    profile: Profile

    def _record(self, wait: bool) -> None:
        self.history.flush(wait)
        self.writer.check()

    def _is_watched(self, step: int) -> bool:
        """The first step's scores show where the stage starts from, and so whether it does harm."""
        every = self.context.plan.settings["watch_every"]
        return self.context.watched is not None and (step % every == 0 or step in (1, self.data.steps))

    def watch(self, step: int, state: State) -> None:
        """Scores the held-out sample if that is due, and the log lacks it. It takes minutes, so it follows a save."""
        sample, name = self.context.watched, self.context.plan.settings["data"]["watch"]
        if sample and self._is_watched(step) and hosts.on_leader(lambda: self.history.lacks_held_out(step)):
            figures = watching.figures(self.context.scores(state.params, sample))
            hosts.everywhere(lambda: self.history.add_held_out(step, name, figures))

    def _tried(self, state: State, batch: Batch) -> State:
        """An update's loss shows whether the one before it diverged. The last gets a trial instead."""
        hosts.everywhere(functools.partial(self._record, wait=True))
        state, metrics = self.stepper.trial(state, batch)
        check_finite(self.data.steps, float(metrics["loss"]), float(metrics["gradient_norm"]))
        return state

    def _batches(self, start: int, end: int) -> Iterator[Batch]:
        spec, teacher = self.data.spec, self.context.teacher
        ahead = _CPU_READ_AHEAD if devices.is_cpu(self.context.mesh) else _READ_AHEAD
        # Windows that share a row round differently, so a resumed run must read the same updates together.
        for first in range(start - start % ahead, end, ahead):
            steps = range(first, min(first + ahead, self.data.steps))
            states_of = self.context.shared.read(self.data.windows(steps)) if spec.shared_layers else None
            taught = teacher.read(self.data.windows(steps)) if teacher else None
            for step in range(max(first, start), min(steps.stop, end)):
                yield self.data.batch(step, self.shape, states_of, bool(self.stepper.trims), taught)

    def advance(self, state: State, start: int, end: int) -> State:
        """Trains from step `start` to `end`, and saves. After a signal it saves sooner, and raises `Stopped`."""
        settings, saved_at, has_saved = self.context.plan.settings, time.monotonic(), False
        with signals.deferred() as caught:
            # The step before is still running while this one's arrays are built and sent.
            for step, batch in enumerate(self._batches(start, end), start + 1):
                state, metrics = self.stepper(state, batch, step - 1)
                self.history.add(step, int((batch.rows.segments > 0).sum()), metrics)
                self.profile.after(step, metrics)
                if step == self.data.steps:
                    state = self._tried(state, batch)

                logs = step == start + 1 or step % settings["log_every"] == 0
                save = step == end or step % settings["checkpoint_every"] == 0 or self.writer.is_permanent(step)
                save, stop = save or self._is_watched(step), False
                if logs or step % _VOTE_EVERY == 0 or not hosts.several():
                    due = 0 < 60 * settings["checkpoint_minutes"] <= time.monotonic() - saved_at
                    stop, due = map(any, zip(*hosts.gather([bool(caught), due]), strict=True))
                    save = save or stop or due
                if save or logs:
                    hosts.everywhere(functools.partial(self._record, wait=save or step == start + 1))
                if save:
                    self.writer.save(step, **({"params": state.params} if step == self.data.steps else state._asdict()))
                    saved_at = time.monotonic()
                    # The last is read back as the stage ends.
                    if not (has_saved or stop or step == self.data.steps):
                        self.writer.read_back(step, "params", self.stepper.abstract.params)
                    has_saved = True
                if stop:
                    break
                self.watch(step, state)
            hosts.everywhere(self.writer.wait)
            if number := max(hosts.gather(max(caught, default=0))):
                raise signals.Stopped(number, f"Step {step:,} is saved, and the same command goes on from there.")
        return state


def _finish(folder: StageFolder, steps: int, kept: Path, step: int) -> None:
    result: run_folder.StageResult = {
        "steps": steps,
        "weights": kept.name,
        "step": step,
        "peak_device_bytes": devices.peak_bytes(),
        "versions": run_folder.versions(),
    }
    writing.write_json(folder.result, checksums.added(result))


def train_stage(
    context: Context,
    stage: Stage,
    data: feed.Feed,
    folder: StageFolder,
    label: str,
    starting_weights: Callable[[], Params],
) -> int:
    """Trains to the stage's end, and returns the step that it resumed from."""
    settings = context.plan.settings
    shape, trims = _lay_out(context, stage, data, folder, label)
    stepper = Stepper(
        context.plan.spec, stage, data.steps, context.mesh, settings["remat"], context.frozen, context.options, trims
    )
    # Only saved weights are judged, so that a restart never replays a choice on other weights.
    epoch = data.order.steps_per_epoch
    pauses = [*(range(epoch, data.steps, epoch) if stage.dev else ()), data.steps]

    with contextlib.ExitStack() as stack:
        stack.enter_context(devices.explained_memory(_MEMORY_REMEDY))
        start, state = _resume(folder, stepper.abstract, data.steps)
        state = state or stepper.start(starting_weights())
        best = BestEpoch(folder, stepper.abstract.params) if stage.dev else None
        if best:
            best.check(pauses, start, state.params)
        keep = settings["checkpoint_keep"], settings["checkpoint_keep_every"]
        writer = stack.enter_context(checkpoints.Writer(folder.checkpoints, *keep))
        history = hosts.everywhere(lambda: History(folder, label, start, stepper.learning_rates, settings))
        stack.callback(history.close)
        pauses = [pause for pause in pauses if pause >= start]
        traced = folder.events if context.profile and hosts.is_leader() else None
        profile = stack.enter_context(
            contextlib.closing(Profile(traced, start, next((p for p in pauses if p > start), start)))
        )
        trainer, step = _Trainer(context, data, shape, stepper, history, writer, profile), start
        trainer.watch(start, state)
        for pause in pauses:
            if step < pause:
                state, step = trainer.advance(state, step, pause), pause
            if best:
                score = functools.partial(context.scores, state.params, context.plan.sets[stage.dev])
                best.judge(step, state.params, score, stage.dev)
        del state  # Its room is needed to read the weights back, before any earlier ones are deleted.
        kept, kept_step = (folder.best, best.step) if best else (folder.checkpoints, data.steps)
        for place, saved in dict.fromkeys([(folder.checkpoints, data.steps), (kept, kept_step)]):
            checkpoints.restore(place, saved, "params", stepper.abstract.params)
        writer.drop_before(data.steps)
    hosts.on_leader(lambda: _finish(folder, data.steps, kept, kept_step))
    return start
