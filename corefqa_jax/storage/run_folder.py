"""Where everything lies in a run folder. It needs nothing outside itself to answer questions."""

import dataclasses
import importlib.metadata
from typing import Any

from corefqa_jax.core import recipe
from data_prep.common import locations, reading, writing
from data_prep.common.locations import Path, PathLike

FORMAT_VERSION = 1
MARKER = "run.json"
SCORES = "scores.json"


def spec_from_json(value: dict[str, Any]) -> recipe.ModelSpec:
    parts: dict[str, Any] = {
        "architecture": recipe.Architecture(**value["architecture"]),
        "windowing": recipe.Windowing(**value["windowing"]),
        "decoding": recipe.Decoding(**value["decoding"]),
        "dropout": recipe.Dropout(**value["dropout"]),
    }
    return recipe.ModelSpec(**(value | parts))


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
        self.plan = path / "plan.json"
        self.result = path / "result.json"

    @property
    def finished(self) -> bool:
        return self.result.exists()

    def read_result(self) -> dict[str, Any] | None:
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
        self.lock = self.path / writing.LOCK
        self.evaluation = self.path / "eval"

    @property
    def exists(self) -> bool:
        return (self.path / MARKER).exists()

    def manifest(self) -> dict[str, Any]:
        return reading.read_versioned(self.path / MARKER, FORMAT_VERSION)

    def write_manifest(self, spec: recipe.ModelSpec, **facts: Any) -> None:
        about = {"format_version": FORMAT_VERSION, "versions": versions(), "model": dataclasses.asdict(spec)}
        writing.write_json(self.path / MARKER, about | facts)

    def stage(self, number: int) -> StageFolder:
        return StageFolder(self.path / f"stage-{number}")

    def stages(self) -> list[StageFolder]:
        return [self.stage(number) for number in range(1, self.manifest()["stages"] + 1)]
