"""A run: its stages in turn, each from the weights of the one before, and then evaluation."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import Any

import jax
from ml_collections import ConfigDict

from corefqa_jax.core import network
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import Stage
from corefqa_jax.inference import evaluation, loading
from corefqa_jax.runtime import devices, hosts, sharding
from corefqa_jax.storage import checkpoints, locks, pretrained, run_folder
from corefqa_jax.storage.run_folder import RunFolder, StageFolder
from corefqa_jax.storage.stage_cache import StageCache, identities
from corefqa_jax.storage.tokens import Tokenizer
from corefqa_jax.training import feed, loop, prerequisites, stepper
from corefqa_jax.training import settings as config_settings
from corefqa_jax.training.settings import Settings
from data_prep.common import hashing, locations, reading, writing
from data_prep.common.locations import PathLike
from data_prep.datasets import catalog
from data_prep.errors import InputError
from data_prep.example import QASet

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Job:
    """A stage of this run. A finished one has no `data`."""

    stage: Stage
    identity: str
    folder: StageFolder
    data: feed.Feed | None


def has_weights(run: RunFolder) -> bool:
    return run.exists and any(stage.finished or checkpoints.steps(stage.checkpoints) for stage in run.stages())


def _check_same_experiment(run: RunFolder, settings: Settings, sets: dict[str, QASet]) -> None:
    changes = config_settings.differences(reading.read_json(run.config), settings)
    for name, then in run.manifest()["datasets"].items():
        if name in sets and sets[name].checksum != then["checksum"]:
            changes.append(f"the set {name} holds other data than it did")
    if changes:
        raise InputError(
            f"{run.path} holds a run with other settings:\n  " + "\n  ".join(changes) + "\n"
            "Restore them to resume it, or choose another --workdir."
        )


def _write_folder(
    run: RunFolder, context: loop.Context, encoder: pretrained.EncoderFiles, weights: str, identity: str
) -> None:
    """Called under the lock: what was found before that may have changed."""
    if has_weights(run):
        _check_same_experiment(run, context.settings, context.sets)
    elif run.exists:  # An earlier attempt that saved nothing, whose plans and logs would mislead.
        for folder in run.stages():
            folder.path.rmtree(missing_ok=True)
    stages = context.settings["stages"]
    for path in (run.path, run.evaluation, *(run.stage(index + 1).path for index in range(len(stages)))):
        writing.remove_drafts(path)
    datasets = {
        name: {
            "checksum": qa_set.checksum,
            "questions": len(qa_set),
            "answer_mode": qa_set.answer_mode,
            "paper_set": catalog.paper_set(qa_set),
            "provenance": qa_set.provenance,
        }
        for name, qa_set in context.sets.items()
    }
    run.write_manifest(
        context.spec,
        identity=identity,
        stages=len(stages),
        datasets=datasets,
        encoder_checksum=weights,
        dev_checksum=datasets[stages[-1]["dev"]]["checksum"] if stages[-1]["dev"] else "",
        abstains=any(context.sets[name].has_unanswerable for name in stages[-1]["datasets"]),
    )
    writing.write_json(run.config, context.settings)
    writing.write_json(run.encoder, encoder.config)
    writing.write_text(run.tokenizer, encoder.tokenizer)
    trained_on = {name for stage in stages for name in stage["datasets"]}
    marks = set().union(*(context.sets[name].passage_marks() for name in trained_on))
    writing.write_text(run.passages, "\n".join(sorted(marks)))


def _starting_weights(context: loop.Context, before: StageFolder | None) -> Params:
    if before:
        shapes = sharding.abstract(network.shapes(context.spec), context.mesh)
        kept, step = hosts.on_leader(before.final_weights)
        return checkpoints.restore(before.path / kept, step, "params", shapes)
    given = hosts.everywhere(lambda: pretrained.weights(context.settings["encoder"], context.spec))
    return stepper.initial_weights(context.spec, given, context.settings["seed"], context.mesh)


def _check_shared(run: RunFolder) -> None:
    # Listing a folder makes NFS forget that a name in it was absent a moment ago.
    paths = [run.path, run.path / run_folder.MARKER]
    if not all(path.parent.exists() and path in set(path.parent.iterdir()) for path in paths):
        raise InputError(f"{run.path} is not the folder that host 0 wrote. Use a shared file system or a bucket.")


def _read(
    run: RunFolder, settings: Settings, data_dir: PathLike | None, profile: bool
) -> tuple[loop.Context, list[_Job], dict[str, QASet], Callable[[], None]]:
    """Checks all that can be checked, and writes nothing. The last two are the sets to evaluate, and what writes."""
    if not run.exists:
        writing.check_replaceable(run.path, "a run")
    if absent := prerequisites.missing(settings, data_dir):
        raise prerequisites.lacking(absent, data_dir)
    to_evaluate = evaluation.read_sets(prerequisites.evaluation_names(settings), run.evaluation, data_dir, None)
    sets = prerequisites.training_sets(settings, data_dir)
    if has_weights(run):
        _check_same_experiment(run, settings, sets)
        encoder = pretrained.EncoderFiles(reading.read_json(run.encoder), reading.read_text(run.tokenizer))
        weights = run.manifest()["encoder_checksum"]
    else:
        encoder, weights = pretrained.describe(settings["encoder"]), pretrained.checksum(settings["encoder"])
    spec = config_settings.model_spec(settings, pretrained.architecture(encoder.config, settings["encoder"]))
    stages = config_settings.stages(settings)
    batch_size = max(stage.batch_size for stage in stages)
    mesh = sharding.make_mesh(
        sharding.mesh_shape(jax.device_count(), spec.architecture, batch_size, **settings["mesh"])
    )
    context = loop.Context(settings, spec, Tokenizer(encoder.tokenizer, spec), mesh, sets, profile)

    checksums = {name: qa_set.checksum for name, qa_set in sets.items()}
    jobs: list[_Job] = []
    for stage, identity in zip(
        stages, identities(spec, stages, checksums, hashing.digest([weights, encoder.tokenizer])), strict=True
    ):
        folder = run.stage(len(jobs) + 1)
        data = None if folder.finished else feed.Feed(spec, stage, [sets[n] for n in stage.datasets], context.tokenizer)
        jobs.append(_Job(stage, identity, folder, data))
    return context, jobs, to_evaluate, lambda: _write_folder(run, context, encoder, weights, jobs[-1].identity)


def _run_stages(context: loop.Context, jobs: list[_Job], cache: StageCache) -> dict[str, int]:
    counts = {"steps": 0, "resumed_from": 0, "reused_stages": 0}
    for index, job in enumerate(jobs):
        label = f"Stage {index + 1} of {len(jobs)}"
        with cache.sharing(job.identity, job.folder) as reused:
            result = hosts.on_leader(job.folder.read_result)
            if reused:
                _log.info("%s: copied from an equal stage in the cache.", label)
                if result["versions"] != run_folder.versions():
                    _log.warning("That stage was trained with other versions (%s).", result["versions"])
                counts["reused_stages"] += 1
            elif result:
                counts["resumed_from"] += result["steps"]
            else:
                assert job.data
                start = functools.partial(_starting_weights, context, jobs[index - 1].folder if index else None)
                counts["resumed_from"] += loop.train_stage(context, job.stage, job.data, job.folder, label, start)
                result = {"steps": job.data.steps}
        counts["steps"] += result["steps"]
    return counts


def train(
    config: ConfigDict,
    workdir: PathLike,
    *,
    data_dir: PathLike | None = None,
    stage_cache: PathLike | None = None,
    profile: bool = False,
) -> dict[str, Any]:
    """Runs or resumes every stage, then evaluates. Returns what `corefqa train --json` prints.

    Args:
        config: From `load_config`.
        workdir: The run folder. One that holds the same experiment is resumed.
        data_dir: Where prepared sets are: by default `$COREFQA_DATA`, else `data`.
        stage_cache: A folder through which runs share equal stages, so that each is trained once.
        profile: Whether to trace each stage's early steps into its `tensorboard` folder.
    """
    settings = config_settings.resolve(config)
    run, cache = RunFolder(workdir), StageCache(stage_cache)
    context, jobs, to_evaluate, write_folder = hosts.everywhere(lambda: _read(run, settings, data_dir, profile))
    checksums = {f"the set {name}": qa_set.checksum for name, qa_set in (context.sets | to_evaluate).items()}
    places = {"--workdir": str(run.path), "--stage-cache": str(stage_cache), "the last stage": jobs[-1].identity}
    hosts.check_same(dict(config_settings.flattened(settings)) | checksums | places)

    def refuse() -> None:
        raise InputError(f"Another run is writing {run.path}. Wait for it or stop it, or choose another --workdir.")

    with locks.held(run.lock, refuse):
        hosts.on_leader(write_folder)
        if hosts.several() and not locations.is_remote(run.path):
            hosts.everywhere(lambda: _check_shared(run))
        devices.announce(context.mesh)
        if config.data.dev is None and not settings["data"]["dev"]:
            _log.info("No data.dev is set, so the last weights are kept, and not the best epoch's.")
        for key in config_settings.unused(settings):
            _log.warning("config.%s has no effect on the %s reader.", key, settings["reader"])
        counts, scored = _run_stages(context, jobs, cache), {}
        if to_evaluate:
            model = loading.load_on(run.path, context.mesh)
            scored = evaluation.evaluate_sets(model, to_evaluate, run.evaluation, reuse=True)
    return {"workdir": str(run.path), **counts, "devices": context.mesh.size, "sets": scored}
