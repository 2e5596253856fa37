"""Label Studio's JSON export: tasks, each with its data and the spans that each annotator marked.

Its JSON-MIN and CSV exports are rows.
"""

import dataclasses
from collections.abc import Sequence

from data_prep.errors import InputError
from data_prep.example import Answer, Example, Parsed
from data_prep.fields import Fields
from data_prep.qa import question
from data_prep.tally import Tally

NAME = "Label Studio"


def matches(first: Fields) -> bool:
    return isinstance(first.get("data"), dict)


def _spans(annotation: Fields, passage: str, tally: Tally) -> tuple[Answer, ...]:
    spans: list[Answer] = []
    results = list(annotation.objects("result"))
    for result in results:
        if "value" in result and "start" in result.object("value"):
            spans += question.answer_object(result.object("value"), passage)
        else:
            tally.add("results_other_than_spans_ignored", f"{result.place}: {result.get('type')!r:.40}")
    if not spans and any(result.get("type") == "textarea" for result in results):
        raise InputError(
            f"{annotation.place}: it has typed text and no span, which could be an answer or a remark. "
            'Mark answers as spans, or export as CSV with the text area named "answer".'
        )
    # A span's text has its line breaks spelt out.
    unescaped = (s if s.text in passage else Answer(s.text.replace("\\n", "\n"), s.start) for s in spans)
    return tuple(sorted(unescaped, key=lambda span: span.start or 0))


def _annotations(task: Fields, tally: Tally) -> list[Fields]:
    """Those that count: the ones marked as ground truth, if there are any."""
    key = task.key("annotations", "completions")
    given = list(task.objects(key)) if key and key in task else []
    done = [each for each in given if not each.flag("was_cancelled")]
    kept = [each for each in done if each.flag("ground_truth")] or done
    tally.add("cancelled_annotations_ignored", task.place, len(given) - len(done))
    tally.add("annotations_beside_the_ground_truth_ignored", task.place, len(done) - len(kept))
    return kept


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    tasks: list[tuple[Example, list[tuple[Answer, ...]]]] = []
    for task in entries:
        data = task.object("data")
        passage = question.passage_of(data)
        question_id, text = question.id_of(data) or question.id_of(task), question.text_of(data)
        marked = [_spans(annotation, passage, tally) for annotation in _annotations(task, tally)]
        tasks.append((Example(question_id, text, passage, None, data.text("title", "")), marked))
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
