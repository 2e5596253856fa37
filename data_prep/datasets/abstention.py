"""Whether a system may say that a set's question has no answer.

The gold answers never decide that, or one blank answer would change what every other question gets.
"""

from typing import NamedTuple

from data_prep.datasets import catalog
from data_prep.errors import InputError
from data_prep.example import QASet


class Abstention(NamedTuple):
    """`allowed` is None where it is left to the system. `decided_by` is "flag", "known set", "layout" or "model"."""

    allowed: bool | None
    decided_by: str


def of_flags(always: bool, may_abstain: bool) -> Abstention | None:
    if always and may_abstain:
        raise InputError("Give either --always or --may-abstain, and not both.")
    return Abstention(may_abstain, "flag") if always or may_abstain else None


def of_set(qa_set: QASet) -> Abstention:
    if catalog.is_known(qa_set):  # All of their questions have answers.
        return Abstention(False, "known set")
    allowed = qa_set.provenance.get("may_abstain")
    return Abstention(allowed, "model" if allowed is None else "layout")
