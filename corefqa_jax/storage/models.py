"""A model as it lies in a run folder, an export, or a Hugging Face checkpoint. Opening one reads no weights."""

import dataclasses
import difflib
import logging
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jax.sharding import Mesh

from corefqa_jax import schema
from corefqa_jax.configs import removed
from corefqa_jax.core import encoders, network, tasks
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import Decoding, ModelSpec, Windows
from corefqa_jax.older import formats
from corefqa_jax.runtime import hosts, sharding
from corefqa_jax.scoring.calibration import Scale
from corefqa_jax.storage import exports, pretrained, stored_config
from corefqa_jax.storage.pretrained import EncoderFiles
from corefqa_jax.storage.run_folder import RunFolder, Unfinished
from data_prep.common import hashing
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where a model comes from, as far as that bears on reading its results.

    Attributes:
        weights: The identity of the stage that made its weights, if that ended; or a hub model's commit.
        unfinished: The stage and step, if its run has not ended.
        abstains: Whether it was trained on unanswerable questions, and so can say that there is no answer.
        dev_checksum: That of the set that chose its weights.
        training_passages: Their fingerprints.
    """

    name: str = ""
    weights: str = ""
    unfinished: Unfinished | None = None
    abstains: bool = False
    dev_checksum: str = ""
    training_passages: frozenset[str] = frozenset()


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """Its description, and the way to its weights.

    Attributes:
        base: The name of the pretrained encoder that it was made from, or else its own folder.
        identity: Tells its weights from any others.
        read: Puts the weights on a mesh, given the shapes of those that learnt and of the frozen ones.
        experiment: Is the same for runs that differ only in their seed, and empty for other models.
        retired: What it has that today's models do not.
    """

    spec: ModelSpec
    encoder: EncoderFiles
    origin: Origin
    base: str
    identity: Callable[[], str]
    read: Callable[[Mesh, Params, Params], Params]
    experiment: str = ""
    scales: Mapping[str, Scale] = dataclasses.field(default_factory=dict)
    retired: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def weights(self, mesh: Mesh) -> Params:
        return self.read(mesh, network.learning_shapes(self.spec), network.frozen_shapes(self.spec))

    def refuse_retired(self) -> None:
        for name in self.retired:
            removed.refuse(name)


def _from_run(run: RunFolder) -> StoredModel:
    # Orbax takes a second to load, which a Hugging Face checkpoint need not wait for.
    from corefqa_jax.storage import checkpoints

    manifest, stages, settings = run.manifest(), run.stages(), run.read_config()

    def latest() -> tuple[int, str, int, bool]:
        if stages[-1].finished:
            return len(stages), *stages[-1].final_weights(), True
        for number, stage in reversed(list(enumerate(stages, 1))):
            if saved := checkpoints.steps(stage.checkpoints):
                return number, stage.checkpoints.name, saved[-1], False
        raise InputError(f"The run {run.path} has saved no weights yet. Run its `corefqa train` command again.")

    number, kept, step, finished = hosts.on_leader(latest)
    unfinished = None if finished else Unfinished(stage=number, stages=len(stages), step=step)
    if unfinished:
        _log.warning(
            "%s is UNFINISHED, with no %s: using step %d of stage %d of %d.",
            *(run.path, stages[-1].result.relative_to(run.path), step, number, len(stages)),
        )

    def read(mesh: Mesh, learning: Params, frozen: Params) -> Params:
        learnt = checkpoints.restore(run.stage(number).path / kept, step, "params", sharding.abstract(learning, mesh))
        return learnt | checkpoints.restore_frozen(run.frozen, sharding.abstract(frozen, mesh))

    origin = Origin(
        name=str(run.path),
        weights="" if unfinished else manifest["identity"],
        unfinished=unfinished,
        abstains=manifest["abstains"],
        dev_checksum="" if unfinished else manifest["dev_checksum"],
        training_passages=run.read_passages(),
    )
    checksums = [dataset["checksum"] for dataset in manifest["datasets"].values()]
    return StoredModel(
        schema.from_json(ModelSpec, manifest["model"]),
        EncoderFiles(run.read_encoder(), run.read_tokenizer(), manifest["encoder_revision"]),
        origin,
        base=settings["encoder"],
        identity=lambda: hashing.digest([manifest["identity"], unfinished]),
        read=read,
        experiment=hashing.digest([stored_config.experiment(settings) | {"seed": None}, checksums, unfinished]),
        retired=manifest["model"].get("retired", {}),
    )


def _encoder_of(folder: Path, about: dict[str, Any]) -> tuple[str, str]:
    """The name and the revision of what holds an export's encoder: its own folder, or an adapter's base model."""
    if not (base := about.get("base")):
        return str(folder), ""
    exports.check(folder)
    if "checksum" in base and pretrained.checksum(base["name"]) != base["checksum"]:
        raise InputError(f"{base['name']} has changed since the adapter {folder} was trained on it. Put it back.")
    return base["name"], base["revision"]


def _from_export(folder: Path, about: dict[str, Any], name: str) -> StoredModel:
    source, revision = _encoder_of(folder, about)
    spec = schema.from_json(ModelSpec, about["model"])
    try:
        encoder = pretrained.describe(source, revision).with_layers(spec.architecture.layers)
    except InputError as error:
        if "base" not in about:
            raise
        raise type(error)(f"{name} needs its base model. {error}") from error
    spec = dataclasses.replace(spec, architecture=encoders.architecture(encoder.config, str(folder)))

    def read(mesh: Mesh, learning: Params, _: Params) -> Params:
        weights = sharding.put_weights(pretrained.each_weight(source, spec, revision), mesh)
        own = folder / (exports.ADAPTER if "base" in about else exports.HEADS)
        if "base" in about or not spec.architecture.has_answer_layer:
            learnt = pretrained.read_tensors(own)
            weights |= sharding.put_weights(((key, learnt[key].astype(np.float32)) for key in learnt), mesh)
        if lacking := learning.keys() - weights.keys():
            raise InputError(f"{own} lacks the weight {min(lacking)}. Export the run again.")
        return weights

    origin = Origin(name, **about["origin"] | {"training_passages": frozenset(about["origin"]["training_passages"])})
    if origin.unfinished:
        _log.warning("%s was exported from an UNFINISHED run.", folder)
    scales = {kind: Scale(**scale) for kind, scale in about.get("calibration", {}).items()}
    retired = about["model"].get("retired", {})
    return StoredModel(spec, encoder, origin, source, lambda: hashing.digest(about), read, "", scales, retired)


def _from_hugging_face(name: str) -> StoredModel:
    encoder = pretrained.describe(name)
    shape = encoders.architecture(encoder.config, name)
    if not shape.has_answer_layer:
        raise InputError(
            f"{name} has no trained answer layer, so its answers would be random. Name a run folder or an "
            f"extractive-QA model, or train it with `corefqa train --config.encoder={name}`."
        )
    length = shape.max_length if shape.reach else min(512, shape.max_length)  # With local layers, length is cheap.
    windows = Windows(length=length, overlap=length // 4, joined=False)
    spec = ModelSpec(reader="span", architecture=shape, windows=windows, decoding=Decoding(max_answer=30))
    return StoredModel(
        spec,
        encoder,
        Origin(name, weights=encoder.revision, abstains=pretrained.knows_no_answer(name, encoder.revision)),
        base=name,
        identity=lambda: pretrained.checksum(name, encoder.revision),
        read=lambda mesh, *_: sharding.put_weights(pretrained.each_weight(name, spec, encoder.revision), mesh),
    )


def is_shipped(model: PathLike) -> bool:
    """A model of the user's own that has such a name keeps it."""
    own = RunFolder(model).path
    return model in exports.SHIPPED and not any((own / name).exists() for name in ("config.json", exports.MARKER))


def is_ready_reader(model: PathLike) -> bool:
    return model in exports.READY_READERS and is_shipped(model)


def for_resolving(model: str) -> str:
    """The ready readers share a resolver, so a larger one would be downloaded for nothing."""
    return exports.READY if is_ready_reader(model) else model


def shipped(name: str) -> StoredModel:
    folder = exports.SHIPPED[name]
    if not (about := exports.about(folder)):
        raise InputError(f"The ready model is missing from {folder}. Install corefqa again.")
    return _from_export(folder, about, name)


def _found(model: PathLike) -> StoredModel:
    run = RunFolder(model)
    if run.exists:
        return _from_run(run)
    if about := exports.about(run.path):
        return _from_export(run.path, about, str(run.path))
    name = os.fspath(model)
    if is_shipped(model):
        return shipped(name)
    # Hugging Face would answer a mistyped name by asking for a token.
    meant = difflib.get_close_matches(name.lower(), exports.SHIPPED, 1, cutoff=0.8)
    if meant and "/" not in name and not run.path.exists():
        raise InputError(f"{name} is not a folder. Did you mean the model `{meant[0]}`?")
    return _from_hugging_face(name)


def find(model: PathLike, reader: str | None = None) -> StoredModel:
    """A model whose reader is a user's own module opens only if `reader` names that, since importing it runs code."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"Give a model's name or folder, and not {model!r:.60}.")
    stored = _found(model)
    own = stored.spec.reader
    if own not in (*tasks.BUILT_IN, reader) and not (own == formats.LINKER and stored.retired):
        raise InputError(
            f"{model} was trained with the reader {own!r}, and opening it imports that module. "
            f"If you trust it, add --reader {own}; to train, --config.reader={own}; or in Python, reader={own!r}."
        )
    return stored
