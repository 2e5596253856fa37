"""Where everything lies in a run folder. It needs nothing outside itself to answer questions."""

import importlib.metadata
from collections.abc import Mapping
from typing import Any, TypedDict, cast

from data_prep.common import locations, reading, writing
from data_prep.common.locations import Path, PathLike

FORMAT_VERSION = 2
"""Version 1 had no joined windows, frozen layers or adapters, and is otherwise the same."""
SCORES_FORMAT_VERSION = 1
MARKER = "run.json"
SCORES = "scores.json"


class Unfinished(TypedDict):
    """How far a run has come."""

    stage: int
    stages: int
    step: int


class TrainingSet(TypedDict):
    checksum: str
    questions: int
    answer_mode: str
    paper_set: str | None
    provenance: Mapping[str, Any]


class Manifest(TypedDict):
    """run.json. `identity` is that of the last stage, and `abstains` whether that has unanswerable questions."""

    format_version: int
    versions: dict[str, str]
    defaults_edition: int
    model: dict[str, Any]
    identity: str
    stages: int
    datasets: dict[str, TrainingSet]
    encoder_checksum: str
    dev_checksum: str
    abstains: bool


class StageResult(TypedDict):
    """result.json. `weights` and `step` name the checkpoint that the stage hands on."""

    steps: int
    weights: str
    step: int
    peak_device_bytes: int | None
    versions: dict[str, str]


def versions() -> dict[str, str]:
    packages = ("corefqa", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "tokenizers", "numpy")
    return {package: importlib.metadata.version(package) for package in packages}


class StageFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self.best = path / "best"
        self.metrics = path / "metrics.jsonl"
        self.events = path / "tensorboard"
        self.dev_scores = path / "dev.jsonl"
        self.summary = path / "plan.json"
        self.result = path / "result.json"

    @property
    def finished(self) -> bool:
        return self.result.exists()

    def read_result(self) -> StageResult | None:
        return reading.read_json(self.result) if self.finished else None

    def final_weights(self) -> tuple[str, int]:
        """The name of the checkpoint folder, and the step, that a finished stage hands on."""
        result = reading.read_json(self.result)
        return result["weights"], result["step"]


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = locations.absolute(path)
        self.config = self.path / "config.json"
        self.tokenizer = self.path / "tokenizer.json"
        self.encoder = self.path / "encoder.json"
        self.passages = self.path / "passages.txt"
        self.frozen = self.path / "frozen"
        self.lock = self.path / writing.LOCK
        self.evaluation = self.path / "eval"

    @property
    def exists(self) -> bool:
        return (self.path / MARKER).exists()

    def manifest(self) -> Manifest:
        return cast(Manifest, {"defaults_edition": 1} | reading.read_versioned(self.path / MARKER, FORMAT_VERSION))

    def stage(self, number: int) -> StageFolder:
        return StageFolder(self.path / f"stage-{number}")

    def stages(self) -> list[StageFolder]:
        return [self.stage(number) for number in range(1, self.manifest()["stages"] + 1)]
