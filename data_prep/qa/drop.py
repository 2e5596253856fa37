"""DROP (Dua et al. 2019): passages by name, whose answers are a number, a date or spans."""

import dataclasses
from collections.abc import Sequence

from data_prep.common.tally import Tally
from data_prep.example import Answer, Example, Parsed
from data_prep.parsing.fields import Fields
from data_prep.qa import question

NAME = "DROP"
TRAITS = {"may_abstain": False}


def matches(first: Fields) -> bool:
    one = next(iter(first.value.values()), None)
    return "qa_pairs" in first or (isinstance(one, dict) and "qa_pairs" in Fields(one, first.place))


def _texts(answer: Fields) -> list[str]:
    """In the official scorer's order of preference."""
    if number := answer.text("number", "").strip():
        return [number]
    if answer.get("spans"):
        return [Fields({"spans": span}, answer.place).text("spans") for span in answer.items("spans")]
    date = answer.object("date") if "date" in answer else Fields({}, answer.place)
    return [" ".join(filter(None, (date.text(part, "").strip() for part in ("day", "month", "year"))))]


def _validated(qa: Fields, example: Example) -> tuple[tuple[str, ...], ...]:
    """Further annotators' answers. The official scorer takes whichever of all suits the prediction best."""
    listed = qa.objects("validated_answers") if qa.get("validated_answers") else ()
    found = dict.fromkeys(tuple(text for text in _texts(answer) if text.strip()) for answer in listed)
    return tuple(parts for parts in found if parts and list(parts) != example.answer_texts)


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    examples = []
    for entry in entries:
        named = {"": entry} if "qa_pairs" in entry else {name: entry.object(name) for name in entry.value}
        for name, section in named.items():
            passage, document = question.passage_of(section), Fields({"name": name}, entry.place).text("name")
            for qa in section.objects("qa_pairs"):
                answers = None
                if "answer" in qa:
                    answers = tuple(Answer(text) for text in _texts(qa.object("answer")) if text.strip())
                if answers == ():  # DROP has no unanswerable questions, so this is a slip.
                    tally.add("questions_with_a_blank_answer_skipped", qa.place)
                    continue
                example = Example(question.id_of(qa), qa.text("question"), passage, answers, document)
                examples.append(dataclasses.replace(example, other_answers=_validated(qa, example)))
    return examples, "parts"
