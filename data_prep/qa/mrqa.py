"""MRQA 2019 (Fisch et al.): a passage a line, or as Hugging Face has it, a question a row.

`answers` are what the official scorer accepts, and `detected_answers` say where some of them stand.
"""

from collections.abc import Iterator, Sequence

from data_prep.common.tally import Tally
from data_prep.common.wording import counted
from data_prep.errors import InputError
from data_prep.example import Answer, Example, Parsed
from data_prep.parsing.fields import Fields
from data_prep.qa import question

NAME = "MRQA"
TRAITS = {"may_abstain": False}


def _is_header(entry: Fields) -> bool:
    return isinstance(entry.get("header"), dict) and "context" not in entry


def matches(first: Fields) -> bool:
    qas = first.get("qas")
    one = Fields(qas[0], first.place) if isinstance(qas, list) and qas and isinstance(qas[0], dict) else first
    return _is_header(first) or "detected_answers" in one


def _detected(qa: Fields) -> Iterator[tuple[str, int | None]]:
    """Each detected answer's text, and where its first span starts."""
    found = qa.nested("detected_answers") or []
    if isinstance(found, dict):
        columns = Fields(found, f"{qa.place}, detected_answers")
        texts, spans = columns.items("text"), columns.items("char_spans")
        if len(texts) != len(spans):
            raise InputError(f"{columns.place}: it has {counted(len(texts), 'text')}, but char_spans for {len(spans)}.")
        found = [{"text": text, "char_spans": each} for text, each in zip(texts, spans, strict=True)]
    for answer in Fields({"detected_answers": found}, qa.place).objects("detected_answers"):
        start = answer.get("char_spans")
        start = start.get("start") if isinstance(start, dict) else start
        while isinstance(start, list):
            start = start[0] if start else None
        yield answer.text("text"), Fields({"char_spans": start}, answer.place).integer("char_spans")


def _example(qa: Fields, passage: str, tally: Tally) -> Example:
    written = question.read(qa, passage, "", tally)
    detected = list(_detected(qa))
    starts = {text.lower(): start for text, start in reversed(detected)}
    answers = []
    for text in written.answer_texts or [text for text, _ in detected]:
        start = starts.get(text.lower())
        there = "" if start is None else passage[start : start + len(text)]
        # Answers were detected without regard to case, and are scored so.
        answers.append(Answer(there if there.lower() == text.lower() else text, start))
    return Example(written.id, written.question, passage, tuple(answers) or written.answers)


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    examples = []
    for entry in entries:
        if not _is_header(entry):
            passage = question.passage_of(entry)
            examples += [_example(qa, passage, tally) for qa in (entry.objects("qas") if "qas" in entry else [entry])]
    return examples, "alternatives"
