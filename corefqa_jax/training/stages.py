"""A run: its stages in turn, each from the weights of the one before, and then evaluation."""

import dataclasses
import functools
import logging
from typing import TypedDict

import jax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from corefqa_jax import schema
from corefqa_jax.core import network
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import Stage
from corefqa_jax.inference import evaluation, loading
from corefqa_jax.runtime import devices, hosts, sharding
from corefqa_jax.scoring import results_folder
from corefqa_jax.storage import checkpoints, locks, models, run_folder, stored_config
from corefqa_jax.storage.run_folder import RunFolder, StageFolder
from corefqa_jax.storage.stage_cache import StageCache
from corefqa_jax.storage.stored_config import Settings
from corefqa_jax.training import feed, loop, prerequisites, run_plan, stepper, watching
from corefqa_jax.training import settings as config_settings
from corefqa_jax.training.run_plan import RunPlan
from data_prep.common import drafts, locations, writing
from data_prep.common.locations import PathLike
from data_prep.errors import InputError

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Job:
    """A stage of this run. A finished one has no `data`."""

    stage: Stage
    identity: str
    folder: StageFolder
    data: feed.Feed | None


class Trained(TypedDict):
    """`steps` and `resumed_from` count over all stages."""

    workdir: str
    steps: int
    resumed_from: int
    reused_stages: int
    devices: int
    sets: dict[str, evaluation.SetSummary]


def _refuse_conflicts(run: RunFolder, conflicts: list[str]) -> None:
    if conflicts:
        raise InputError(
            f"{run.path} holds a run with other settings:\n  " + "\n  ".join(conflicts) + "\n"
            "Restore them to resume it, or choose another --workdir."
        )


def _manifest(plan: RunPlan, asked: Settings) -> run_folder.Manifest:
    earlier = plan.resumed.manifest() if plan.resumed else None
    return {
        "format_version": run_folder.FORMAT_VERSION,
        "versions": run_folder.versions(),
        "set_in_code": stored_config.set_in_code(asked),
        "model": schema.to_json(plan.spec),
        # Its results name it by this, which another release may work out otherwise.
        "identity": earlier["identity"] if earlier else plan.identities[-1],
        "stages": len(plan.stages),
        "datasets": {
            name: {
                "checksum": qa_set.checksum,
                "weights_checksum": run_plan.weights_checksum(plan.weights, name),
                "questions": len(qa_set),
                "answer_mode": plan.material.describe(qa_set)["answer_mode"],
                "paper_set": plan.material.describe(qa_set)["paper_set"],
                "provenance": qa_set.provenance,
            }
            for name, qa_set in plan.sets.items()
        },
        "encoder_checksum": plan.encoder_checksum,
        "encoder_revision": plan.encoder.revision,
        "init": plan.init,
        "dev_checksum": plan.dev_checksum,
        "abstains": plan.abstains,
    }


def _write_folder(run: RunFolder, plan: RunPlan, asked: Settings) -> None:
    """Called under the lock: what was found before that may have changed."""
    if run_plan.has_weights(run):
        _refuse_conflicts(run, run_plan.conflicts(run, plan.settings, plan.sets, plan.weights))
    elif run.exists:  # An earlier attempt that saved nothing, whose summaries and logs would mislead.
        for path in (run.frozen, *(folder.path for folder in run.stages())):
            path.rmtree(missing_ok=True)
    if not run.stage(len(plan.stages)).finished:
        # Results are reused by their recipe, and on other hardware the same recipe may give other weights.
        for results in locations.children(run.evaluation):
            if results.is_dir() and writing.kind_of(results) == results_folder.KIND:
                results.rmtree()
    for path in (run.path, run.evaluation, *(run.stage(index + 1).path for index in range(len(plan.stages)))):
        drafts.remove(path)
    texts = {
        run.config: writing.as_json(plan.settings),
        run.encoder: writing.as_json(plan.encoder.config),
        run.tokenizer: plan.encoder.tokenizer,
        run.passages: "\n".join(sorted(plan.training_passages)),
    }
    run.write(_manifest(plan, asked), texts)


def _handed_on(context: loop.Context, stage: StageFolder) -> Params:
    """A finished stage's weights. Reading them checks them."""
    shapes = sharding.abstract(network.learning_shapes(context.plan.spec), context.mesh)
    kept, step = hosts.on_leader(stage.final_weights)
    return checkpoints.restore(stage.path / kept, step, "params", shapes)


def _first_weights(context: loop.Context, before: StageFolder | None) -> Params:
    if before:
        return _handed_on(context, before)
    plan, mesh = context.plan, context.mesh
    given = plan.given_weights(mesh)
    new = {".".join(name.split(".")[:2]) for name in network.shapes(plan.spec).keys() - given.keys()}
    if plan.start and (heads := sorted(name for name in new if not name.startswith(network.ENCODER))):
        _log.info("These start afresh, since %s lacks them: %s.", plan.settings["init"], ", ".join(heads))
    return stepper.initial_weights(plan.spec, given, plan.settings["seed"], mesh)


def _frozen_weights(run: RunFolder, plan: RunPlan, mesh: Mesh) -> Params:
    """The weights that no stage changes, as the step takes them. The folder gets its one copy if it lacks it."""
    shapes = sharding.abstract(network.frozen_shapes(plan.spec), mesh)
    if not shapes or hosts.on_leader(lambda: checkpoints.steps(run.frozen)):
        frozen = checkpoints.restore_frozen(run.frozen, shapes)
    else:
        frozen = stepper.initial_weights(plan.spec, plan.given_weights(mesh), plan.settings["seed"], mesh, frozen=True)
        with checkpoints.Writer(run.frozen, keep=1) as writer:
            writer.save(0, params=frozen)
            writer.read_back(0, "params", shapes)
    return network.rounded(frozen, devices.dtype(plan.spec, mesh))


def _check_shared(run: RunFolder) -> None:
    # Listing a folder makes NFS forget that a name in it was absent a moment ago.
    paths = [run.path, run.path / run_folder.MARKER]
    if not all(path.parent.exists() and path in set(path.parent.iterdir()) for path in paths):
        raise InputError(f"{run.path} is not the folder that host 0 wrote. Use a shared file system or a bucket.")


def _read(run: RunFolder, asked: Settings, data_dir: PathLike | None) -> tuple[RunPlan, list[_Job], evaluation.Named]:
    """Checks all that can be checked, and writes nothing. The last is the sets to evaluate."""
    if not run.exists:
        writing.check_replaceable(run.path, "a run")
    if not run.exists or not run.stages()[-1].finished:
        checkpoints.check_path(run.path)
    settings = run_plan.as_resumed(run, asked)
    if absent := prerequisites.missing(settings, data_dir):
        raise prerequisites.lacking(absent, data_dir)
    to_evaluate = evaluation.read_sets(prerequisites.evaluation_names(settings), run.evaluation, data_dir, None)
    plan = run_plan.build(asked, data_dir, run)
    _refuse_conflicts(run, plan.conflicts)
    network.shapes(plan.spec)  # A user's own heads may be refused, or fail to build.
    jobs = []
    for number, (stage, identity) in enumerate(zip(plan.stages, plan.identities, strict=True), 1):
        folder = run.stage(number)
        jobs.append(_Job(stage, identity, folder, None if folder.finished else plan.feed(stage)))
    return plan, jobs, to_evaluate


def _result(stage: StageFolder) -> run_folder.StageResult | None:
    return stage.read_result() if stage.finished else None


def _permanent_steps(plan: RunPlan, job: _Job) -> range:
    every = plan.settings["checkpoint_keep_every"]
    return range(every, job.data.steps, every) if every and job.data else range(0)


def _run_stages(context: loop.Context, jobs: list[_Job], cache: StageCache) -> tuple[int, int, int]:
    """Returns how many steps there are in all, how many were done before, and how many stages the cache had."""
    steps = resumed_from = reused_stages = 0

    def verify(stage: StageFolder) -> None:
        _handed_on(context, stage)

    for index, job in enumerate(jobs):
        label = f"Stage {index + 1} of {len(jobs)}"
        with cache.sharing(job.identity, job.folder, verify, _permanent_steps(context.plan, job)) as reused:
            result = hosts.on_leader(functools.partial(_result, job.folder))
            if result and context.watched:
                hosts.on_leader(functools.partial(watching.check_log, context.plan, job.folder, label))
            if reused:
                _log.info("%s: copied from an equal stage in the cache.", label)
                if result["versions"] != run_folder.versions():
                    _log.warning("That stage was trained with other versions (%s).", result["versions"])
                reused_stages += 1
            elif result:
                resumed_from += result["steps"]
                if job is jobs[-1]:  # Any other's weights are checked as the next stage takes them.
                    verify(job.folder)
            else:
                assert job.data
                start = functools.partial(_first_weights, context, jobs[index - 1].folder if index else None)
                resumed_from += loop.train_stage(context, job.stage, job.data, job.folder, label, start)
                result = hosts.on_leader(job.folder.read_result)
        steps += result["steps"]
    return steps, resumed_from, reused_stages


def _announce(plan: RunPlan, config: ConfigDict) -> None:
    if plan.kept:
        _log.warning(
            "The run keeps the values that it began with. For the others, choose another --workdir:\n  %s",
            "\n  ".join(plan.kept),
        )
    if config.data.dev is None and not plan.settings["data"]["dev"]:
        _log.info("No data.dev is set, so the last weights are kept, and not the best epoch's.")
    if plan.start:
        _log.info(
            "Starting from %s, with adapter_rank=%d, frozen_layers=%d and learning_rate=%g.",
            *(plan.settings["init"], plan.spec.adapter_rank, plan.spec.frozen_layers, plan.stages[0].learning_rate),
        )
    if plan.start and plan.start.origin.dev_checksum not in ("", plan.dev_checksum):
        _log.warning("Another dev set chose the weights of init. A score on it is optimistic, and will not be flagged.")
    for key, reason in config_settings.unused(config_settings.resolve(config)).items():
        _log.warning("config.%s has no effect %s.", key, reason)
    for warning in config_settings.warnings(plan.settings):
        _log.warning("%s", warning)


def train(
    config: ConfigDict,
    workdir: PathLike,
    *,
    data_dir: PathLike | None = None,
    stage_cache: PathLike | None = None,
    profile: bool = False,
) -> Trained:
    """Runs or resumes every stage, then evaluates. Returns what `corefqa train --json` prints.

    Args:
        config: From `load_config`.
        workdir: The run folder. One that holds the same experiment is resumed.
        data_dir: Where prepared sets are: by default `$COREFQA_DATA`, else `data`.
        stage_cache: A folder through which runs share equal stages, so that each is trained once.
        profile: Whether to trace each stage's early steps into its `tensorboard` folder.
    """
    asked = config_settings.resolve(config)
    run, cache = RunFolder(workdir), StageCache(stage_cache)
    plan, jobs, to_evaluate = hosts.everywhere(lambda: _read(run, asked, data_dir))
    checksums = {f"the set {name}": qa_set.checksum for name, qa_set in (plan.sets | to_evaluate).items()}
    places = {"--workdir": str(run.path), "--stage-cache": str(stage_cache), "the last stage": jobs[-1].identity}
    hosts.check_same(dict(stored_config.flattened(plan.settings)) | checksums | places)
    mesh, watched = plan.mesh(jax.devices()), hosts.everywhere(lambda: watching.sample(plan, data_dir))
    hosts.check_same({"dtype": devices.dtype(plan.spec, mesh), "the watched set": watched and watched.checksum})

    def refuse() -> None:
        raise InputError(f"Another run is writing {run.path}. Wait for it or stop it, or choose another --workdir.")

    with locks.held(run.lock, refuse):
        hosts.on_leader(lambda: _write_folder(run, plan, asked))
        if hosts.several() and not locations.is_remote(run.path):
            hosts.everywhere(lambda: _check_shared(run))
        devices.announce(mesh)
        _announce(plan, config)
        context = loop.Context(plan, mesh, _frozen_weights(run, plan, mesh), watched, profile)
        steps, resumed_from, reused_stages = _run_stages(context, jobs, cache)
        del context  # Evaluation loads its own copy of the frozen weights.
        scored = {}
        if to_evaluate:
            model = loading.on_mesh(models.find(run.path, plan.spec.reader), mesh)
            scored = evaluation.evaluate_sets(model, to_evaluate, run.evaluation, reuse=True)
    return {
        "workdir": str(run.path),
        "steps": steps,
        "resumed_from": resumed_from,
        "reused_stages": reused_stages,
        "devices": mesh.size,
        "sets": scored,
    }
