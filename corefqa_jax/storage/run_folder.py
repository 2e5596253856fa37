"""Where everything lies in a run folder. It needs nothing outside itself to answer questions."""

import importlib.metadata
import json
import logging
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict, cast

from corefqa_jax.older import formats
from corefqa_jax.scoring import results_folder
from data_prep.common import checksums, locations, reading, writing
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError

FORMAT_VERSION = 4
MARKER = "run.json"

_COPY_AGAIN = "Copy it again."


class Unfinished(TypedDict):
    """How far a run has come."""

    stage: int
    stages: int
    step: int


class TrainingSet(TypedDict):
    checksum: str
    weights_checksum: NotRequired[str]
    questions: int
    answer_mode: str
    paper_set: str | None
    provenance: Mapping[str, Any]


class Init(TypedDict):
    """The model that a run started from. Runs that differ only in their seed are one `experiment`."""

    name: str
    identity: str
    experiment: str


class Manifest(TypedDict):
    """run.json.

    Attributes:
        identity: That of the last stage.
        abstains: Whether the model has learnt to say that there is no answer.
        set_in_code: The settings that a config file or a program had changed from the variant's defaults.
    """

    format_version: int
    versions: dict[str, str]
    set_in_code: list[str]
    model: dict[str, Any]
    identity: str
    stages: int
    datasets: dict[str, TrainingSet]
    encoder_checksum: str
    encoder_revision: str
    init: Init | None
    dev_checksum: str
    abstains: bool
    file_checksums: NotRequired[dict[str, list[str]]]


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

    def read_result(self) -> StageResult:
        remedy = "Copy it again, or remove it: `corefqa train` then writes it anew."
        return cast(StageResult, checksums.read(self.result, remedy))

    def final_weights(self) -> tuple[str, int]:
        """The name of the checkpoint folder, and the step, that a finished stage hands on."""
        result = self.read_result()
        return result["weights"], result["step"]

    def read_dtypes(self) -> list[str]:
        """The precisions that the stage has trained in, if it recorded them. They decide nothing, so damage warns."""
        try:
            return reading.read_json(self.summary).get("dtypes", []) if self.summary.exists() else []
        except InputError as error:
            logging.getLogger(__name__).warning("The precision that a stage trained in is unknown: %s", error)
            return []

    def read_metrics(self) -> list[dict[str, Any]]:
        """The log's lines that are whole. It decides nothing, so the others cost a warning alone."""
        lines = reading.read_bytes(self.metrics).splitlines() if self.metrics.exists() else []
        rows = [row for row in map(_logged_step, lines) if row]
        if len(rows) < len(lines):
            logging.getLogger(__name__).warning("%s: damaged lines left out: %d", self.metrics, len(lines) - len(rows))
        return rows


def _logged_step(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
        return row if row["step"] > 0 and isinstance(row["loss"], float) else None
    except (ValueError, LookupError, TypeError):
        return None


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = locations.absolute(path)
        self.config = self.path / "config.json"
        self.tokenizer = self.path / "tokenizer.json"
        self.encoder = self.path / "encoder.json"
        self.passages = self.path / "passages.txt"
        self.frozen = self.path / "frozen"
        self.lock = self.path / writing.LOCK
        self.evaluation = self.path / results_folder.IN_A_RUN

    @property
    def exists(self) -> bool:
        """It raises for a run that has lost its marker, which nothing may take for a free or a foreign folder."""
        if (self.path / MARKER).exists():
            return True
        if self.encoder.exists() and self.passages.exists():
            raise InputError(f"{self.path / MARKER} is missing. {_COPY_AGAIN}")
        return False

    def manifest(self) -> Manifest:
        stored = checksums.read(self.path / MARKER, _COPY_AGAIN, FORMAT_VERSION)
        return cast(Manifest, formats.manifest(stored))

    def _checked(self, path: Path) -> Path:
        checksums.check_files(self.manifest(), self.path, _COPY_AGAIN, [path.name])
        return path

    def read_config(self) -> dict[str, Any]:
        return formats.config(reading.read_json(self._checked(self.config)))

    def read_encoder(self) -> dict[str, Any]:
        return reading.read_json(self._checked(self.encoder))

    def read_tokenizer(self) -> str:
        return reading.read_text(self._checked(self.tokenizer))

    def read_passages(self) -> frozenset[str]:
        return frozenset(reading.read_text(self._checked(self.passages)).split())

    def write(self, manifest: Manifest, texts: Mapping[Path, str]) -> None:
        """The marker goes first, and until the end it also takes the files as they were, in case of a kill."""
        new = {path.name: [checksums.of_text(text)] for path, text in texts.items()}
        old = checksums.of_files(self.path, [path.name for path in texts if path.exists()])
        either = {name: list(dict.fromkeys(sums + old.get(name, []))) for name, sums in new.items()}
        writing.write_json(self.path / MARKER, checksums.added({**manifest, checksums.FILES: either}))
        for path, text in texts.items():
            writing.write_text(path, text)
        if either != new:
            writing.write_json(self.path / MARKER, checksums.added({**manifest, checksums.FILES: new}))

    def stage(self, number: int) -> StageFolder:
        return StageFolder(self.path / f"stage-{number}")

    def stages(self) -> list[StageFolder]:
        return [self.stage(number) for number in range(1, self.manifest()["stages"] + 1)]
