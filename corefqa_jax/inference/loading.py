"""Opening a model: the ready one, a run folder, an exported folder, or a Hugging Face extractive-QA checkpoint."""

import collections
import dataclasses
import functools
import logging
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from corefqa_jax.core import encoders, network
from corefqa_jax.core.batching.rows import Array
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import Decoding, ModelSpec, Windowing
from corefqa_jax.inference.model import Model, Origin
from corefqa_jax.runtime import compilation, hosts, sharding
from corefqa_jax.scoring.calibration import Scale
from corefqa_jax.storage import exports, pretrained, released, run_folder
from corefqa_jax.storage.tokens import Tokenizer
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError

_log = logging.getLogger(__name__)


def _from_run(run: run_folder.RunFolder, mesh: Mesh) -> Model:
    # Orbax takes a second to load, which a Hugging Face checkpoint need not wait for.
    from corefqa_jax.storage import checkpoints

    manifest = run.manifest()
    spec = released.spec_from_json(manifest["model"])
    stages = run.stages()

    def latest() -> tuple[int, str, int, bool]:
        if stages[-1].finished:
            return len(stages), *stages[-1].final_weights(), True
        for number, stage in reversed(list(enumerate(stages, 1))):
            if saved := checkpoints.steps(stage.checkpoints):
                return number, stage.checkpoints.name, saved[-1], False
        raise InputError(f"The run {run.path} has saved no weights yet. Run its `corefqa train` command again.")

    number, kept, step, finished = hosts.on_leader(latest)
    unfinished = None if finished else run_folder.Unfinished(stage=number, stages=len(stages), step=step)
    if unfinished:
        _log.warning(
            "%s is UNFINISHED, with no %s: using step %d of stage %d of %d.",
            *(run.path, stages[-1].result.relative_to(run.path), step, number, len(stages)),
        )
    shapes = sharding.abstract(network.learning_shapes(spec), mesh)
    params = checkpoints.restore(run.stage(number).path / kept, step, "params", shapes)
    params |= checkpoints.restore_frozen(run.frozen, sharding.abstract(network.frozen_shapes(spec), mesh))
    origin = Origin(
        name=str(run.path),
        weights="" if unfinished else manifest["identity"],
        unfinished=unfinished,
        abstains=manifest["abstains"],
        dev_checksum="" if unfinished else manifest["dev_checksum"],
        training_passages=run.read_passages(),
    )
    return Model(spec, params, Tokenizer(run.read_tokenizer(), spec), mesh, origin)


def _encoder_of(folder: Path, about: dict[str, Any]) -> tuple[str, str]:
    """The name and the revision of what holds an export's encoder: its own folder, or an adapter's base model."""
    if not (base := about.get("base")):
        return str(folder), ""
    exports.check(folder)
    if "checksum" in base and pretrained.checksum(base["name"]) != base["checksum"]:
        raise InputError(f"{base['name']} has changed since the adapter {folder} was trained on it. Put it back.")
    return base["name"], base["revision"]


class _OnFirstUse(collections.UserDict[str, Array]):
    """Weights that are read only when something asks for one."""

    def __init__(self, read: Callable[[], Params]) -> None:
        self._read = read

    @functools.cached_property
    def data(self) -> Params:  # type: ignore[override]
        return self._read()


def _from_export(folder: Path, about: dict[str, Any], mesh: Mesh, name: str, lazily: bool = False) -> Model:
    source, revision = _encoder_of(folder, about)
    encoder = pretrained.describe(source, revision)
    shape = encoders.architecture(encoder.config, str(folder))
    spec = dataclasses.replace(released.spec_from_json(about["model"]), architecture=shape)

    def read_weights() -> Params:
        weights = pretrained.weights(source, spec, revision)
        own = folder / (exports.ADAPTER if "base" in about else exports.HEADS)
        if "base" in about or not shape.has_answer_layer:
            weights |= {key: tensor.astype(np.float32) for key, tensor in pretrained.read_tensors(own).items()}
        if lacking := network.shapes(spec).keys() - weights.keys():
            raise InputError(f"{own} lacks the weight {min(lacking)}. Export the run again.")
        return sharding.put_weights(weights, mesh)

    passages = frozenset(about["origin"].pop("training_passages"))
    origin = Origin(name, **about["origin"], training_passages=passages)
    if origin.unfinished:
        _log.warning("%s was exported from an UNFINISHED run.", folder)
    scales = {kind: Scale(**scale) for kind, scale in about.get("calibration", {}).items()}
    params = _OnFirstUse(read_weights) if lazily else read_weights()
    return Model(spec, params, Tokenizer(encoder.tokenizer, spec), mesh, origin, scales=scales)


def _ready(mesh: Mesh) -> Model:
    def part(folder: Path) -> Model:
        if not (about := exports.about(folder)):
            raise InputError(f"The ready model is missing from {folder}. Install corefqa again.")
        # Whoever loads it may mean to go offline afterwards.
        pretrained.weight_files(about["base"]["name"], about["base"]["revision"])
        return _from_export(folder, about, mesh, exports.READY, lazily=True)

    return dataclasses.replace(part(exports.READY_READER), linker=part(exports.READY_LINKER))


def _from_hugging_face(name: str, mesh: Mesh) -> Model:
    encoder = pretrained.describe(name)
    shape = encoders.architecture(encoder.config, name)
    if not shape.has_answer_layer:
        raise InputError(
            f"{name} has no trained answer layer, so its answers would be random. Name a run folder or an "
            f"extractive-QA model, or train it with `corefqa train --config.encoder={name}`."
        )
    length = shape.max_length if shape.reach else min(512, shape.max_length)  # With local layers, length is cheap.
    windowing = Windowing(length, overlap=length // 4, step=0, max_question=0, truncate=False)
    spec = ModelSpec("span", shape, windowing, Decoding(max_answer=30, central_start=False, whole_words=False))
    params = sharding.put_weights(pretrained.weights(name, spec, encoder.revision), mesh)
    origin = Origin(name, weights=encoder.revision, abstains=pretrained.knows_no_answer(name, encoder.revision))
    return Model(spec, params, Tokenizer(encoder.tokenizer, spec), mesh, origin)


def load_on(model: PathLike, mesh: Mesh) -> Model:
    run = run_folder.RunFolder(model)
    if run.exists:
        return _from_run(run, mesh)
    if about := exports.about(run.path):
        return _from_export(run.path, about, mesh, str(run.path))
    # A model of the user's own that is called so keeps its name.
    if model == exports.READY and not (run.path / "config.json").exists():
        return _ready(mesh)
    return _from_hugging_face(os.fspath(model), mesh)


def load(model: PathLike = exports.READY) -> Model:
    """Opens a run folder, an exported folder, or a Hugging Face extractive-QA model, with a copy on each device.

    With no argument, it is the ready model, which knows English only. Its base model is downloaded once.
    """
    compilation.keep_programs()
    return load_on(model, sharding.make_mesh((jax.device_count(), 1, 1)))
