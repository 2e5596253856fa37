"""Which row another is compared with, and what else than its added data may explain their difference."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from corefqa_jax.reporting.results import Run, System
from corefqa_jax.scoring.systems import OTHER_READER
from data_prep.common.wording import counted


def _mismatches(run: Run, baseline: Run) -> list[str]:
    """The settings that differ, other than the training sets."""

    def comparable(each: Run) -> dict[str, Any]:
        # A later stage overwrites an earlier, so the last stages are compared.
        return {re.sub(r"^stages\[\d+\]\.", "", key): value for key, value in each.experiment.items()}

    own, theirs = comparable(run), comparable(baseline)
    return [key for key in own if key in theirs and own[key] != theirs[key] and key not in ("datasets", "dev")]


def _lacking_sets(run: Run, baseline: Run) -> list[str]:
    """The baseline's training sets that this run did without. A setup usually only adds sets."""
    own = run.training_sets
    return [name for name in baseline.training_sets if own and name not in own]


def nearest(system: System, systems: Sequence[System]) -> System | None:
    """Of the reader's trained baselines, the one that differs least. Further baselines are set against the one
    whose folder comes first in the alphabet. So is a system that was only scored here, whatever the reader.
    """
    own = system.runs[0]
    found = [
        other
        for other in sorted(systems, key=lambda each: str(each.runs[0].path))
        if other.runs[0].setup == "baseline"
        and own.reader in (other.runs[0].reader, OTHER_READER)
        and other.runs[0].seed is not None
    ]
    if system in found:
        return None if found[0] is system else found[0]

    def distance(other: System) -> int:
        return len(_mismatches(own, other.runs[0])) + len(_lacking_sets(own, other.runs[0]))

    return min(found, key=distance, default=None)


def name_for(system: System, baseline: System) -> str:
    """What a row calls its baseline. Each reader may have a row of that name, so another reader's is marked."""
    reader = baseline.runs[0].reader
    is_another_readers = baseline.runs[0].seed is not None and reader != system.runs[0].reader
    return f"{baseline.name} ({reader} reader)" if is_another_readers else baseline.name


def notes(system: System, baseline: System) -> Iterator[str]:
    own, theirs, name = system.runs[0], baseline.runs[0], name_for(system, baseline)
    # The last stage's length says little of a run with several, so the updates of all stages are compared.
    if others := [key for key in _mismatches(own, theirs) if key not in ("folder", "epochs", "max_steps")]:
        yield f"this row and {name} also differ in {', '.join(others)}"
    if lacking := _lacking_sets(own, theirs):
        yield f"{name} trained on {', '.join(lacking)}, and this row did not"
    if own.updates and theirs.updates and own.updates != theirs.updates:
        yield f"this row had {counted(own.updates, 'update')} in all, and {name} had {theirs.updates:,}"
    # A row that mixes precisions has a note of its own.
    if "dtype" not in others and len(system.dtypes) == len(baseline.dtypes) == 1 and system.dtypes != baseline.dtypes:
        yield f"this row trained in {system.dtypes[0]}, and {name} in {baseline.dtypes[0]}"
