"""What a probe is given, and what it gives back."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from corefqa_jax.scoring.audit_format import ProbeDetails
from data_prep.common.locations import Path
from data_prep.common.occurrences import Range
from data_prep.example import QASet
from data_prep.shortcuts import language

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from data_prep.shortcuts.similarity import SentenceModel


@dataclasses.dataclass(frozen=True)
class Training:
    """What the probes that train learn from, their recipe, and the folder that keeps their runs."""

    qa_set: QASet
    config: "ConfigDict"
    home: Path


@dataclasses.dataclass
class Inputs:
    """All that the probes of one audit share. `qa_set` is the audited set."""

    qa_set: QASet
    seed: int
    sentence_model_name: str
    training: Training | None
    _sentence_model: "SentenceModel | None" = dataclasses.field(default=None, init=False)

    @functools.cached_property
    def entities(self) -> dict[str, Any]:
        """Each passage's spaCy document, with its entities alone."""
        return dict(language.analysed(example.passage for example in self.qa_set))

    def sentence_model(self) -> "SentenceModel":
        """Loaded once, and only if a probe asks."""
        from data_prep.shortcuts.similarity import SentenceModel

        if self._sentence_model is None:
            self._sentence_model = SentenceModel(self.sentence_model_name)
        return self._sentence_model


@dataclasses.dataclass(frozen=True)
class Finding:
    """One question's. `spans` are what the probe chose in the passage. `chance` is what its percentage counts.

    Where the probe chose more than an answer, `matched` are the gold strings that it found there.
    """

    solved: bool
    spans: Sequence[Range]
    chance: float
    matched: Sequence[Range] = ()


@dataclasses.dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    details: ProbeDetails
