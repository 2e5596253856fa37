"""What a config comes to, given the data, the encoder and any earlier attempt. Planning writes nothing."""

import dataclasses
import functools
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence

import jax
from jax.sharding import Mesh

from corefqa_jax.configs import removed
from corefqa_jax.core import encoders, tasks
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.runtime import sharding
from corefqa_jax.storage import checkpoints, pretrained, stage_cache, stored_config
from corefqa_jax.storage.models import Origin, StoredModel
from corefqa_jax.storage.pretrained import EncoderFiles
from corefqa_jax.storage.run_folder import Init, RunFolder
from corefqa_jax.storage.stored_config import Settings
from corefqa_jax.storage.tokens import Tokenizer
from corefqa_jax.training import material, prerequisites, starting, weighting
from corefqa_jax.training import settings as config_settings
from corefqa_jax.training.feed import Feed
from corefqa_jax.training.material import Dataset, Material
from data_prep.common import hashing, locations, passages
from data_prep.common.locations import PathLike
from data_prep.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class RunPlan:
    """Training, the grid's listing and the memory estimate all work from this.

    Attributes:
        settings: For a run that is resumed, these are its own, with what the user has set.
        kept: Where they therefore differ from what the command would mean for a new run.
        conflicts: The changes that forbid resuming the run.
        sets: The training and dev sets that are at hand.
        missing: The names of all sets, those to evaluate too, that are not.
        resumed: The run folder, if it holds weights of this very experiment.
        start: The model that a new run starts from, if it names one.
    """

    settings: Settings
    spec: ModelSpec
    stages: list[Stage]
    encoder: EncoderFiles
    sets: dict[str, Dataset]
    weights: weighting.Weights
    missing: list[str]
    resumed: RunFolder | None
    start: StoredModel | None
    kept: list[str]
    conflicts: list[str]
    _warned_of: set[str] = dataclasses.field(default_factory=set, init=False)

    @property
    def material(self) -> Material:
        return material.of(self.spec.reader)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.encoder.tokenizer, self.spec)

    @functools.cached_property
    def encoder_checksum(self) -> str:
        """That of the starting weights, which it may have to download."""
        if self.resumed:
            return self.resumed.manifest()["encoder_checksum"]
        if self.start:
            return self.start.identity()
        return pretrained.checksum(self.settings["encoder"], self.encoder.revision)

    @property
    def init(self) -> Init | None:
        if self.resumed:
            return self.resumed.manifest()["init"]
        return starting.record(self.settings, self.start) if self.start else None

    @functools.cached_property
    def inherited(self) -> Origin:
        """What the model that it starts from has seen and learnt. Once it has begun, its own folder holds that."""
        if self.resumed and self.init:
            own = self.resumed.manifest()
            return Origin("", "", None, own["abstains"], own["dev_checksum"], self.resumed.read_passages())
        if not self.start:
            return Origin()
        is_same_task = self.start.spec.reader == self.spec.reader
        return dataclasses.replace(self.start.origin, abstains=self.start.origin.abstains and is_same_task)

    @property
    def dev_checksum(self) -> str:
        """That of the set that chooses its weights, or else that chose those which it starts from."""
        dev = self.stages[-1].dev
        return self.sets[dev].checksum if dev else self.inherited.dev_checksum

    @functools.cached_property
    def identities(self) -> list[str]:
        """Each stage's key in a stage cache."""
        checksums = {name: each.checksum + weights_checksum(self.weights, name) for name, each in self.sets.items()}
        start = hashing.digest([self.encoder_checksum, self.encoder.tokenizer])
        if self.spec.reader not in tasks.BUILT_IN:  # A user's own changes under one name.
            start = hashing.digest([start, _source_of(self.spec.reader)])
        return stage_cache.identities(self.spec, self.stages, checksums, start)

    @functools.cached_property
    def training_passages(self) -> set[str]:
        """Their fingerprints."""
        own = (passages.fingerprints(self.sets[name].passages) for stage in self.stages for name in stage.datasets)
        return set(self.inherited.training_passages).union(*own)

    @functools.cached_property
    def abstains(self) -> bool:
        last = (self.sets[name] for name in self.stages[-1].datasets)
        return self.inherited.abstains or any(map(self.material.teaches_no_answer, last))

    def can_feed(self, stage: Stage) -> bool:
        return bool(self.encoder.tokenizer) and all(name in self.sets for name in stage.datasets)

    def feed(self, stage: Stage) -> Feed:
        """What is left out of a set is told once, however many stages train on it."""
        data = Feed(self.spec, stage, self.sets, self.tokenizer, self.weights, self._warned_of)
        self._warned_of.update(stage.datasets)
        return data

    def given_weights(self, mesh: Mesh) -> Params:
        start = self.start
        if self.resumed and self.init:  # It needs them again only if it has lost its frozen weights.
            start = starting.find(self.settings)
        if self.resumed and self.encoder_checksum != (
            start.identity() if start else pretrained.checksum(self.settings["encoder"], self.encoder.revision)
        ):
            source = self.settings["init"] or self.settings["encoder"]
            raise InputError(f"{self.resumed.frozen} is missing, and {source} no longer has its weights. Restore it.")
        return starting.given_weights(self.settings, self.spec, self.encoder.revision, start, mesh)

    def mesh(self, chips: Sequence[jax.Device]) -> Mesh:
        batch_size = max(stage.batch_size for stage in self.stages)
        sizes = sharding.mesh_shape(len(chips), self.spec.architecture, batch_size, **self.settings["mesh"])
        return sharding.make_mesh(sizes, chips)


def _source_of(reader: str) -> str:
    try:
        return inspect.getsource(importlib.import_module(reader))
    except (OSError, TypeError) as error:
        raise InputError(f"The reader {reader} is in no file, which its run would need. Save it as one.") from error


def weights_checksum(weights: weighting.Weights, name: str) -> str:
    """That of the weights of a set's questions, and empty where all are 1."""
    return hashing.digest(weights[name]) if name in weights else ""


def has_weights(run: RunFolder) -> bool:
    return run.exists and any(
        stage.finished or checkpoints.steps(stage.checkpoints) or checkpoints.steps(stage.best)
        for stage in run.stages()
    )


def conflicts(run: RunFolder, settings: Settings, sets: Mapping[str, Dataset], weights: weighting.Weights) -> list[str]:
    """Why these settings and sets are another experiment than the one whose weights the folder holds."""
    changes = stored_config.differences(run.read_config(), settings)
    for name, then in run.manifest()["datasets"].items():
        if name in sets and sets[name].checksum != then["checksum"]:
            changes.append(f"the set {name} holds other data than it did")
        elif name in sets and weights_checksum(weights, name) != then.get("weights_checksum", ""):
            changes.append(f"the questions of {name} have other weights than they had")
    # The model that it started from may have moved, or be gone.
    if (init := run.manifest()["init"]) and (name := settings["init"]):
        may_differ = name != init["name"] or locations.absolute(name).is_dir()
        if may_differ and starting.find(settings).identity() != init["identity"]:
            changes.append(f"init names {name}, which is another model than the one that it began with")
    return changes


def as_resumed(run: RunFolder | None, asked: Settings) -> Settings:
    """What the command means for the run that the folder holds, if it holds one."""
    if not (run and has_weights(run)):
        return asked
    stored = run.read_config()
    if retired := list(stored.get("retired", ())):
        raise InputError(f"{run.path} cannot be trained further. {removed.message(retired[0])}")
    return stored_config.resumed(stored, asked, run.manifest()["set_in_code"])


def _beginning(
    settings: Settings, describe: Callable[[str, str], EncoderFiles]
) -> tuple[Settings, StoredModel | None, EncoderFiles]:
    if not settings["init"]:
        return settings, None, describe(settings["encoder"], settings["encoder_revision"])
    start = starting.find(settings)
    return starting.inherited(settings, start), start, start.encoder


def _model_and_stages(
    settings: Settings, encoder: EncoderFiles, styles: tuple[str, ...], sets: Mapping[str, Dataset]
) -> tuple[EncoderFiles, ModelSpec, list[Stage]]:
    encoder, stages = config_settings.with_layers(settings, encoder), config_settings.stages(settings)
    spec = config_settings.model_spec(settings, encoders.architecture(encoder.config, settings["encoder"]))
    by_stage = [[(name, sets.get(name)) for name in stage.datasets] for stage in stages]
    return encoder, material.of(spec.reader).suited(dataclasses.replace(spec, styles=styles), by_stage), stages


def build(
    asked: Settings,
    data_dir: PathLike | None,
    run: RunFolder | None = None,
    *,
    describe: Callable[[str, str], EncoderFiles] = pretrained.describe,
    read: Callable[[str, str], Dataset] | None = None,
) -> RunPlan:
    """`describe` and `read` are for callers that plan many runs, or must not reach the network."""
    settings, own = as_resumed(run, asked), material.of(asked["reader"])
    missing = prerequisites.missing(settings, data_dir)
    names = [name for name in prerequisites.training_names(settings) if name not in missing]
    sets = {name: read(asked["reader"], name) if read else own.read(name, data_dir) for name in names}
    if (dev := settings["data"]["dev"]) in sets:
        own.check_scorable(sets[dev])
    weights = weighting.of(settings, sets)

    has_begun = run is not None and has_weights(run)
    found = conflicts(run, settings, sets, weights) if run and has_begun else []
    resumed, start = run if has_begun and not found else None, None
    if resumed:
        manifest = resumed.manifest()
        encoder = EncoderFiles(resumed.read_encoder(), resumed.read_tokenizer(), manifest["encoder_revision"])
        styles = tuple(manifest["model"]["styles"])
    else:
        settings, start, encoder = _beginning(settings, describe)
        styles = start.spec.styles if start else ()
    kept = stored_config.differences(settings, asked) if resumed and not settings["init"] else []
    encoder, spec, stages = _model_and_stages(settings, encoder, styles, sets)
    return RunPlan(settings, spec, stages, encoder, sets, weights, missing, resumed, start, kept, found)


def without_data(settings: Settings) -> RunPlan:
    """The plan of a new run, as far as its model goes."""
    settings, start, encoder = _beginning(settings, pretrained.describe)
    encoder, spec, stages = _model_and_stages(settings, encoder, start.spec.styles if start else (), {})
    return RunPlan(settings, spec, stages, encoder, {}, {}, [], None, start, [], [])
