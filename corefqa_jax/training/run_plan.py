"""What a config comes to, given the data, the encoder and any earlier attempt. Planning writes nothing."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import jax
from jax.sharding import Mesh

import data_prep
from corefqa_jax.core import encoders, readers
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.scoring import scores
from corefqa_jax.storage import checkpoints, pretrained, released, stage_cache, stored_config
from corefqa_jax.storage.pretrained import EncoderFiles
from corefqa_jax.storage.run_folder import RunFolder, TeacherRecord
from corefqa_jax.storage.stored_config import Settings
from corefqa_jax.storage.tokens import Tokenizer
from corefqa_jax.training import prerequisites, teaching, weighting
from corefqa_jax.training import settings as config_settings
from corefqa_jax.training.feed import Feed
from data_prep.common import hashing, passages
from data_prep.common.locations import PathLike
from data_prep.errors import InputError
from data_prep.example import ANAPHOR_OPEN, QASet


@dataclasses.dataclass(frozen=True, eq=False)
class RunPlan:
    """Training, the grid's listing and the memory estimate all work from this.

    Attributes:
        settings: For a run that is resumed, these hold the defaults that it began with.
        former_defaults: Where they therefore differ from what the command means today.
        conflicts: The changes that forbid resuming the run.
        sets: The training and dev sets that are at hand.
        missing: The names of all sets, those to evaluate too, that are not.
        resumed: The run folder, if it holds weights of this very experiment.
    """

    settings: Settings
    spec: ModelSpec
    stages: list[Stage]
    encoder: EncoderFiles
    sets: dict[str, QASet]
    weights: weighting.Weights
    missing: list[str]
    resumed: RunFolder | None
    former_defaults: list[str]
    conflicts: list[str]

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.encoder.tokenizer, self.spec)

    @functools.cached_property
    def encoder_checksum(self) -> str:
        """That of the starting weights, which it may have to download."""
        if self.resumed:
            return self.resumed.manifest()["encoder_checksum"]
        return pretrained.checksum(self.settings["encoder"], self.encoder.revision)

    @functools.cached_property
    def new_teacher(self) -> RunFolder | None:
        """Any teacher, checked, of a run that has yet to begin. One that has begun keeps its own record of it."""
        if self.resumed or not self.settings["teacher"]:
            return None
        run = teaching.finished_run(self.settings["teacher"])
        teaching.check(run, self.settings, self.spec, self.encoder.tokenizer)
        return run

    @functools.cached_property
    def teacher(self) -> TeacherRecord | None:
        if not self.new_teacher:
            return self.resumed.manifest()["teacher"] if self.resumed else None
        if self.new_teacher.manifest()["encoder_checksum"] != self.encoder_checksum:
            raise InputError(
                f"The teacher {self.new_teacher.path} started from other weights than {self.settings['encoder']} has. "
                "Give both runs the same encoder and encoder_revision."
            )
        return teaching.record_of(self.new_teacher)

    @property
    def _inherits_from(self) -> RunFolder | None:
        """A student is flagged on any data that its teacher has seen. Once it has begun, its own folder lists that."""
        return self.new_teacher or (self.resumed if self.teacher else None)

    @property
    def dev_checksum(self) -> str:
        """That of the set that chooses its weights, or else that chose its teacher's."""
        if dev := self.stages[-1].dev:
            return self.sets[dev].checksum
        return self._inherits_from.manifest()["dev_checksum"] if self._inherits_from else ""

    @functools.cached_property
    def identities(self) -> list[str]:
        """Each stage's key in a stage cache."""
        checksums = {name: each.checksum + weights_checksum(self.weights, name) for name, each in self.sets.items()}
        start = hashing.digest([self.encoder_checksum, self.encoder.tokenizer])
        start += self.teacher["identity"] if self.teacher else ""
        return stage_cache.identities(self.spec, self.stages, checksums, start)

    @functools.cached_property
    def training_passages(self) -> set[str]:
        """Their fingerprints, and those of any teacher's."""
        own = (passages.fingerprints(self.sets[name].passages) for stage in self.stages for name in stage.datasets)
        return set(self._inherits_from.read_passages() if self._inherits_from else ()).union(*own)

    @functools.cached_property
    def abstains(self) -> bool:
        """Whether the last stage teaches "no answer". An anaphor does not, to a reader with another head for those."""
        points = readers.get(self.spec.reader).POINTS
        examples = (example for name in self.stages[-1].datasets for example in self.sets[name])
        return any(e.is_unanswerable and not (points and ANAPHOR_OPEN in e.question) for e in examples)

    @property
    def defaults_edition(self) -> int:
        return self.resumed.manifest()["defaults_edition"] if self.resumed else released.DEFAULTS_EDITION

    def can_feed(self, stage: Stage) -> bool:
        return bool(self.encoder.tokenizer) and all(name in self.sets for name in stage.datasets)

    def feed(self, stage: Stage) -> Feed:
        weights = [self.weights.get(name, ()) for name in stage.datasets]
        return Feed(self.spec, stage, [self.sets[name] for name in stage.datasets], self.tokenizer, weights)

    def rows_per_device(self, fitted: ModelSpec, mesh: Mesh) -> int:
        """`fitted` has the length of a stage's rows."""
        return self.settings["rows_per_device"] or devices.rows_per_device(fitted, mesh)

    def mesh(self, chips: Sequence[jax.Device]) -> Mesh:
        batch_size = max(stage.batch_size for stage in self.stages)
        sizes = sharding.mesh_shape(len(chips), self.spec.architecture, batch_size, **self.settings["mesh"])
        return sharding.make_mesh(sizes, chips)


def weights_checksum(weights: weighting.Weights, name: str) -> str:
    """That of the weights of a set's questions, and empty where all are 1."""
    return hashing.digest(weights[name]) if name in weights else ""


def has_weights(run: RunFolder) -> bool:
    return run.exists and any(
        stage.finished or checkpoints.steps(stage.checkpoints) or checkpoints.steps(stage.best)
        for stage in run.stages()
    )


def conflicts(run: RunFolder, settings: Settings, sets: Mapping[str, QASet], weights: weighting.Weights) -> list[str]:
    """Why these settings and sets are another experiment than the one whose weights the folder holds."""
    changes = stored_config.differences(run.read_config(), settings)
    for name, then in run.manifest()["datasets"].items():
        if name in sets and sets[name].checksum != then["checksum"]:
            changes.append(f"the set {name} holds other data than it did")
        elif name in sets and weights_checksum(weights, name) != then.get("weights_checksum", ""):
            changes.append(f"the questions of {name} have other weights than they had")
    # The teacher may have moved, and a finished run may outlive it.
    teacher, path = run.manifest()["teacher"], settings["teacher"]
    if (
        teacher
        and path
        and RunFolder(path).exists
        and teaching.record_of(RunFolder(path))["identity"] != teacher["identity"]
    ):
        changes.append(f"the teacher {path} is another run than the one that it began with")
    return changes


def build(
    asked: Settings,
    data_dir: PathLike | None,
    run: RunFolder | None = None,
    *,
    describe: Callable[[str, str], EncoderFiles] = pretrained.describe,
    read: Callable[..., QASet] = data_prep.read,
) -> RunPlan:
    """`describe` and `read` are for callers that plan many runs, or must not reach the network."""
    missing = prerequisites.missing(asked, data_dir)
    sets = {name: read(name, data_dir=data_dir) for name in prerequisites.training_names(asked) if name not in missing}
    for qa_set in sets.values():
        scores.check_labelled(qa_set)
    if (dev := asked["data"]["dev"]) in sets:
        scores.check_scorable(sets[dev])

    weights = weighting.of(asked, sets)

    settings, resumed, found = asked, None, []
    if run and has_weights(run):
        edition = run.manifest()["defaults_edition"]
        as_begun = stored_config.with_former_defaults(asked, run.read_config(), edition)
        if not (found := conflicts(run, as_begun, sets, weights)):
            settings, resumed = as_begun, run
    if resumed:
        encoder = EncoderFiles(resumed.read_encoder(), resumed.read_tokenizer(), resumed.manifest()["encoder_revision"])
    else:
        encoder = describe(settings["encoder"], settings["encoder_revision"])
    return RunPlan(
        settings=settings,
        spec=config_settings.model_spec(settings, encoders.architecture(encoder.config, settings["encoder"])),
        stages=config_settings.stages(settings),
        encoder=encoder,
        sets=sets,
        weights=weights,
        missing=missing,
        resumed=resumed,
        former_defaults=stored_config.differences(settings, asked),
        conflicts=found,
    )
