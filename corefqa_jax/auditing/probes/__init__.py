"""Probes: ways to answer a question without coreference reasoning.

To add one, write a module here that has what `Probe` lists, and add it to `PROBES`. `corefqa --help` imports them
all, so a probe imports JAX, PyTorch or spaCy only inside its functions.
"""

from collections.abc import Sequence
from typing import Protocol

from corefqa_jax.auditing.probes import (
    empty_question,
    frequent_name,
    random_entity,
    semantic_overlap,
    short_distance,
    wh_word,
)
from corefqa_jax.auditing.probes.values import Inputs, Outcome
from data_prep.errors import InputError


class Probe(Protocol):
    """What a probe's module has.

    Attributes:
        NAME: As `--probes` takes it, and as results name it.
        REASON: Why a question is flagged, as the audit's page says it.
        TRAINS: Whether it needs `--train`, and so gets `Inputs.training`.
    """

    NAME: str
    REASON: str
    TRAINS: bool

    def load(self, inputs: Inputs) -> None:
        """Loads whatever may be missing. It is called before any probe runs, and so before hours of training."""

    def run(self, inputs: Inputs) -> Outcome:
        """A finding for each question of `inputs.qa_set`."""


# In the order of the results.
PROBES: tuple[Probe, ...] = (random_entity, wh_word, empty_question, semantic_overlap, short_distance, frequent_name)
APART: tuple[Probe, ...] = (frequent_name,)
"""Not the paper's. Unless one is named, only its figure is given, and it has no part in what is unsolved."""


def choose(names: str | Sequence[str] | None, can_train: bool) -> list[Probe]:
    """The probes that are named, or with no names, all that can run."""
    if names is None:
        return [probe for probe in PROBES if can_train or not probe.TRAINS]
    names = names.split(",") if isinstance(names, str) else names
    asked = [name.strip().replace("_", "-") for name in names if name.strip()]
    known = {probe.NAME: probe for probe in PROBES}
    for name in asked or [""]:
        if name not in known:
            raise InputError(f"There is no probe {name!r}. The probes are {', '.join(known)}.")
        if known[name].TRAINS and not can_train:
            raise InputError(f"The probe {name} trains a reader. Name its training set with --train.")
    return [probe for probe in PROBES if probe.NAME in asked]
