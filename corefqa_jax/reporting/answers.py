"""What the report's browser of answers holds: passages, questions, and where each answer stands."""

from collections.abc import Mapping, Sequence
from typing import Any

from corefqa_jax.reporting.results import Run, Scored, SetKey
from data_prep.common import occurrences, pages
from data_prep.common.occurrences import Range

Row = Mapping[str, Any]


def _gold(row: Row) -> list[tuple[str, Range | None]]:
    return [(each["text"], occurrences.of_answer(each["text"], each["start"], row["passage"])) for each in row["gold"]]


def _guess(span: Row, row: Row) -> Range | None:
    """Where it meets a gold answer, so that a right answer does not look misplaced; or else at its first occurrence."""
    text, passage = span["text"], row["passage"]
    gold = [(own, offsets) for own, offsets in _gold(row) if offsets]
    if same := next((offsets for own, offsets in gold if own == text), None):
        return same
    for _, (start, end) in gold:
        near = max(start - len(text) + 1, 0), end + len(text) - 1
        # Making a pattern costs far more than this test.
        if text.lower() in passage[slice(*near)].lower() and (found := occurrences.find(text, passage, near)):
            return found
    if span["start"] is not None and occurrences.is_whole(passage, (span["start"], span["end"])):
        return span["start"], span["end"]
    return occurrences.find(text, passage)


def _span(span: Row, row: Row, has_offsets: bool) -> list[Any]:
    """Its offsets, and its text unless the passage has just that there."""
    offsets = (span["start"], span["end"]) if has_offsets else _guess(span, row)
    return [offsets] if offsets and row["passage"][slice(*offsets)] == span["text"] else [offsets, span["text"]]


def _answer(scored: Scored, number: int) -> list[Any]:
    row = scored.rows[number]
    spans = [_span(span, row, scored.has_offsets) for span in row["answers"]]
    return [round(100 * row["f1"]), int(row["em"]), int(row["past_first_window"]), spans]


def _of_set(key: SetKey, label: str, runs: Sequence[Run], most_bytes: int) -> dict[str, Any]:
    """Each passage is stored once. A large set gives random passages."""
    scored = [run.sets.get(key) for run in runs]
    rows = next(each.rows for each in scored if each)

    def question(row: Row, passage: int) -> dict[str, Any]:
        return {"id": row["id"], "text": row["question"], "passage": passage, "gold": _gold(row), "kind": row["kind"]}

    def stored(number: int) -> list[Any]:
        return [question(rows[number], len(rows)), *(each and _answer(each, number) for each in scored)]

    shown = pages.questions_that_fit([row["passage"] for row in rows], stored, most_bytes)
    passages = {text: number for number, text in enumerate(dict.fromkeys(rows[i]["passage"] for i in shown))}
    return {
        "name": label,
        "passages": list(passages),
        "questions": [question(rows[i], passages[rows[i]["passage"]]) for i in shown],
        "answers": [each and [_answer(each, i) for i in shown] for each in scored],
        "has_offsets": [each and each.has_offsets for each in scored],
        "total": len(rows),
    }


def of_sets(labels: Mapping[SetKey, str], runs: Sequence[Run], room: int) -> list[dict[str, Any]]:
    """The smallest set goes first, and leaves what it does not need of its share to the others."""
    found: dict[SetKey, dict[str, Any]] = {}
    sizes = {key: max(len(run.sets[key].rows) for run in runs if key in run.sets) for key in labels}
    for key in sorted(sizes, key=sizes.__getitem__):
        found[key] = _of_set(key, labels[key], runs, room // (len(sizes) - len(found)))
        room -= pages.size(found[key])
    return [found[key] for key in labels]
