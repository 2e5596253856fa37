"""Label Studio's exports: tasks, each with its data and the spans that each annotator marked.

JSON nests the annotations in their task. JSON-MIN and CSV have a row for each.
"""

import dataclasses
import datetime
from collections.abc import Iterable, Iterator, Sequence

from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import Answer, Example, Parsed
from data_prep.parsing.fields import Fields, whole_number
from data_prep.qa import question

NAME = "Label Studio"

Task = tuple[Example, list[tuple[Answer, ...]]]
"""A question without its answers, and each annotation's spans."""


def matches(first: Fields) -> bool:
    return isinstance(first.get("data"), dict) or bool(first.key("annotation_id") and first.key("annotator"))


def _in_order(spans: Iterable[Answer], passage: str) -> tuple[Answer, ...]:
    # A span's text has its line breaks spelt out.
    unescaped = (s if s.text in passage else Answer(s.text.replace("\\n", "\n"), s.start) for s in spans)
    return tuple(sorted(unescaped, key=lambda span: span.start or 0))


def _spans(annotation: Fields, passage: str, tally: Tally) -> tuple[Answer, ...]:
    targets: dict[Fields, str] = {}
    results = list(annotation.objects("result"))
    for result in results:
        if "value" in result and (value := result.object("value")).key("start"):
            targets[value] = result.text("to_name", "")
        else:
            tally.add("results_other_than_spans_ignored", f"{result.place}: {result.get('type')!r:.40}")
    if not targets and any(result.get("type") == "textarea" for result in results):
        raise InputError(
            f"{annotation.place}: it has typed text and no span, which could be an answer or a remark. "
            'Mark answers as spans, or export as CSV with the text area named "answer".'
        )
    spans = question.answers_among(list(targets), tally)
    if len(names := sorted({targets[span] for span in spans})) > 1:
        raise InputError(f"{annotation.place}: answers are marked in both {names[0]!a} and {names[1]!a}. Keep one.")
    return _in_order((answer for span in spans for answer in question.answer_object(span, passage, tally)), passage)


def _earliest_first(annotations: Iterable[Fields], id_key: str) -> list[Fields]:
    """The exports list them in different orders. Ids serve where a time is absent, or a spreadsheet has respelt it."""
    by_id = sorted(annotations, key=lambda each: whole_number(each.get(id_key)) or 0)
    try:
        return sorted(by_id, key=lambda each: datetime.datetime.fromisoformat(each.get("created_at")))
    except (TypeError, ValueError):
        return by_id


def _annotations(task: Fields, tally: Tally) -> list[Fields]:
    """Those that count: the ones marked as ground truth, if there are any."""
    key = task.key("annotations", "completions")
    given = list(task.objects(key)) if key and key in task else []
    done = [each for each in given if not each.flag("was_cancelled")]
    kept = [each for each in done if each.flag("ground_truth")] or done
    tally.add("cancelled_annotations_ignored", task.place, len(given) - len(done))
    tally.add("annotations_beside_the_ground_truth_ignored", task.place, len(done) - len(kept))
    return _earliest_first(kept, "id")


def _nested(entries: Sequence[Fields], tally: Tally) -> Iterator[Task]:
    for task in entries:
        data = task.object("data")
        passage = question.passage_of(data)
        question_id, text = question.id_of(data) or question.id_of(task), question.text_of(data)
        marked = [_spans(annotation, passage, tally) for annotation in _annotations(task, tally)]
        yield Example(question_id, text, passage, None, data.text("title", "")), marked


def _flat(entries: Sequence[Fields], tally: Tally) -> Iterable[Task]:
    annotated = [row for row in entries if row.text("annotation_id", "").strip()]
    if annotated and not any(map(question.answer_keys, annotated)):
        raise annotated[0].wrong("answer", "the name of the column that holds the spans")
    tasks: dict[Example, dict[Fields, tuple[Answer, ...]]] = {}
    for row in entries:
        example = question.read(row, question.passage_of(row), row.text("title", ""), tally)
        marked = tasks.setdefault(dataclasses.replace(example, answers=None), {})
        if row.text("annotation_id", "").strip():
            marked[row] = _in_order(example.answers or (), example.passage)
    return [(task, [marked[row] for row in _earliest_first(marked, "annotation_id")]) for task, marked in tasks.items()]


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    tasks = list((_nested if isinstance(entries[0].get("data"), dict) else _flat)(entries, tally))
    if not any(marked for _, marked in tasks):
        return [example for example, _ in tasks], None

    # An answer is parts or alternatives, and cannot be alternatives that each have parts.
    in_parts = any(len(spans) > 1 for _, marked in tasks for spans in marked)
    examples = []
    for example, marked in tasks:
        if not marked:
            tally.add("tasks_without_an_annotation_skipped", f"id {example.id}")
            continue
        if in_parts or not all(marked):
            answers = marked[0]
            tally.add("later_annotations_ignored", f"id {example.id}", sum(spans != answers for spans in marked))
        else:
            answers = tuple(span for (span,) in marked)
        examples.append(dataclasses.replace(example, answers=answers))
    several = any(len(example.answer_texts) > 1 for example in examples)
    return examples, "alternatives" if several and not in_parts else None
