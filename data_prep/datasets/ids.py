"""Answers are known by their question's id, so an id must stand for one question."""

from data_prep.datasets import catalog
from data_prep.errors import InputError
from data_prep.example import Example, QASet

_SHOWN = 5


def _contents(example: Example) -> tuple[object, ...]:
    return example.question.strip(), example.passage, sorted(example.answer_texts)


def check_distinct(qa_set: QASet) -> None:
    """A known set keeps its official scorer's rule, that the last row of an id counts."""
    if catalog.is_known(qa_set):
        return
    first_of: dict[str, Example] = {}
    clashes = {e.id: e for e in qa_set if _contents(first_of.setdefault(e.id, e)) != _contents(e)}
    if not clashes:
        return
    key, other = next(iter(clashes.items()))
    listed = ", ".join(f"{each:.60}" for each in list(clashes)[:_SHOWN]) + ", ..." * (len(clashes) > _SHOWN)
    raise InputError(
        f"{qa_set.name}: different questions, passages or answers have one id ({listed}), so only one of them would "
        f"count. For one, {key:.60} is both {first_of[key].question!r:.80} and {other.question!r:.80}. "
        "Give each question an id of its own, or remove the ids, and they are made from its words."
    )
