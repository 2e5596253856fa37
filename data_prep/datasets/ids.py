"""Answers are known by their question's id, so an id must stand for one question."""

from data_prep.datasets import catalog
from data_prep.errors import InputError
from data_prep.example import Example, QASet

_SHOWN = 5
_OWN_IDS = "Give each question an id of its own, or remove the ids, and they are made from its words."


def _contents(example: Example) -> tuple[object, ...]:
    return example.question.strip(), example.passage, sorted(example.answer_texts)


def _difference(first: Example, second: Example) -> str:
    if first.question.strip() != second.question.strip():
        return f"is both {first.question!r:.80} and {second.question!r:.80}. {_OWN_IDS}"
    if first.passage != second.passage:
        return f"is asked of two passages. {_OWN_IDS}"
    answers = f"{first.answer_texts!r:.80} and {second.answer_texts!r:.80}"
    return f"has the answers {answers}. Keep one or, if either is right, give both in one row as alternatives."


def check_distinct(qa_set: QASet) -> None:
    """A known set keeps its official scorer's rule, that the last row of an id counts."""
    first_of: dict[str, Example] = {}
    clashes = {e.id: e for e in qa_set if _contents(first_of.setdefault(e.id, e)) != _contents(e)}
    keys = [key for key in clashes if key not in catalog.REUSED_IDS]
    if not keys or catalog.is_known(qa_set):
        return
    listed = ", ".join(f"{key:.60}" for key in keys[:_SHOWN]) + ", ..." * (len(keys) > _SHOWN)
    raise InputError(
        f"{qa_set.name}: rows that differ have one id ({listed}), so only one of them would count. "
        f"The first of those ids {_difference(first_of[keys[0]], clashes[keys[0]])}"
    )
