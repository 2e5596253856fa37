"""A run: its stages in turn, each from the weights of the one before, and then evaluation."""

import functools
from typing import Any

import jax
from ml_collections import ConfigDict

import data_prep
from corefqa_jax.core import network
from corefqa_jax.core.network import Params
from corefqa_jax.inference import evaluation, loading
from corefqa_jax.runtime import checkpoints, devices, pretrained, sharding
from corefqa_jax.runtime.run_folder import RunFolder, StageFolder
from corefqa_jax.runtime.tokens import Tokenizer
from corefqa_jax.scoring import scores
from corefqa_jax.training import feed, loop, stepper
from corefqa_jax.training import settings as config_settings
from corefqa_jax.training.settings import Settings
from data_prep import files
from data_prep.errors import InputError
from data_prep.example import QASet


def _training_sets(settings: Settings, data_dir: files.PathLike | None) -> dict[str, QASet]:
    names = dict.fromkeys(name for stage in settings["stages"] for name in (*stage["datasets"], stage["dev"]) if name)
    sets = {name: data_prep.read(name, data_dir=data_dir) for name in names}
    for qa_set in sets.values():
        scores.check_labelled(qa_set)
    return sets


def _has_weights(run: RunFolder) -> bool:
    return run.exists and any(stage.finished or checkpoints.steps(stage.checkpoints) for stage in run.stages())


def _check_same_experiment(run: RunFolder, settings: Settings, sets: dict[str, QASet]) -> None:
    changes = config_settings.differences(files.read_json(run.config), settings)
    for name, then in run.manifest()["datasets"].items():
        if name in sets and sets[name].checksum != then["checksum"]:
            changes.append(f"the set {name} holds other data than it did")
    if changes:
        raise InputError(
            f"{run.path} holds a run with other settings:\n  " + "\n  ".join(changes) + "\n"
            "Restore them to resume it, or choose another --workdir."
        )


def _write_folder(run: RunFolder, context: loop.Context, encoder: pretrained.EncoderFiles, weights: str) -> None:
    stages = context.settings["stages"]
    datasets = {
        name: {"checksum": s.checksum, "questions": len(s), "answer_mode": s.answer_mode, "provenance": s.provenance}
        for name, s in context.sets.items()
    }
    run.write_manifest(
        context.spec,
        stages=len(stages),
        datasets=datasets,
        encoder_checksum=weights,
        dev_checksum=datasets[stages[-1]["dev"]]["checksum"] if stages[-1]["dev"] else "",
        abstains=any(context.sets[name].has_unanswerable for name in stages[-1]["datasets"]),
    )
    files.write_json(run.config, context.settings)
    files.write_json(run.encoder, encoder.config)
    files.write_text(run.tokenizer, encoder.tokenizer)
    trained_on = {name for stage in stages for name in stage["datasets"]}
    marks = set().union(*(context.sets[name].passage_marks() for name in trained_on))
    files.write_text(run.passages, "\n".join(sorted(marks)))


def _starting_weights(context: loop.Context, before: StageFolder | None) -> Params:
    if before:
        shapes = sharding.abstract(network.shapes(context.spec), context.mesh)
        return checkpoints.restore(*before.final_weights(), "params", shapes)
    given = pretrained.weights(context.settings["encoder"], context.spec)
    return stepper.initial_weights(context.spec, given, context.settings["seed"], context.mesh)


def train(config: ConfigDict, workdir: files.PathLike, *, data_dir: files.PathLike | None = None) -> dict[str, Any]:
    """Runs or resumes every stage, then evaluates. Returns what `corefqa train --json` prints.

    Args:
        config: From `load_config`.
        workdir: The run folder. One that holds the same experiment is resumed.
        data_dir: Where prepared sets are: by default `$COREFQA_DATA`, else `data`.
    """
    settings = config_settings.resolve(config)
    run = RunFolder(workdir)
    if not run.exists:
        files.check_replaceable(workdir)
    sets = _training_sets(settings, data_dir)
    to_evaluate = evaluation.read_sets(config_settings.names(settings["data"]["eval"]), run.evaluation, data_dir, None)

    if resuming := _has_weights(run):
        _check_same_experiment(run, settings, sets)
        encoder = pretrained.EncoderFiles(files.read_json(run.encoder), files.read_text(run.tokenizer))
        weights = run.manifest()["encoder_checksum"]
    else:
        encoder, weights = pretrained.describe(settings["encoder"]), pretrained.checksum(settings["encoder"])
    spec = config_settings.model_spec(settings, pretrained.architecture(encoder.config, settings["encoder"]))
    stages = config_settings.stages(settings)
    batch_size = max(stage.batch_size for stage in stages)
    mesh = sharding.make_mesh(
        sharding.mesh_shape(jax.device_count(), spec.architecture, batch_size, **settings["mesh"])
    )
    context = loop.Context(settings, spec, Tokenizer(encoder.tokenizer, spec), mesh, sets)
    folders = [run.stage(number) for number in range(1, len(stages) + 1)]
    # All are planned first, so that a fault in the last stage's data does not wait for the first to end.
    feeds = {
        folder: feed.Feed(spec, stage, [sets[name] for name in stage.datasets], context.tokenizer)
        for stage, folder in zip(stages, folders, strict=True)
        if not folder.finished
    }
    if run.exists and not resuming:  # An earlier attempt that saved nothing, whose plans and logs would mislead.
        for folder in run.stages():
            folder.path.rmtree(missing_ok=True)
    _write_folder(run, context, encoder, weights)
    devices.announce(mesh)

    resumed_from = 0
    for number, (stage, folder, before) in enumerate(zip(stages, folders, [None, *folders], strict=False), 1):
        if folder.finished:
            resumed_from += folder.steps
        else:
            label, start = f"Stage {number} of {len(stages)}", functools.partial(_starting_weights, context, before)
            resumed_from += loop.train_stage(context, stage, feeds.pop(folder), folder, label, start)
    scored = (
        evaluation.evaluate_sets(loading.load_on(run.path, mesh), to_evaluate, run.evaluation) if to_evaluate else {}
    )
    steps = sum(folder.steps for folder in folders)
    return {
        "workdir": str(run.path),
        "steps": steps,
        "resumed_from": resumed_from,
        "devices": mesh.size,
        "sets": scored,
    }
