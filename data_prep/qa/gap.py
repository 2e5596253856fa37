"""GAP (Webster et al. 2018): a pronoun a row, and two names, of which it refers to one or neither."""

from collections.abc import Sequence

from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import Answer, Example, Parsed, marked_sentence
from data_prep.parsing.fields import Fields
from data_prep.qa import offsets, question

NAME = "GAP"
TRAITS = {"metric": "gap", "may_abstain": False}


def matches(first: Fields) -> bool:
    return all(map(first.key, ("Text", "Pronoun", "A", "B")))


def _mention(row: Fields, column: str, passage: str, tally: Tally) -> tuple[str, int]:
    given = Answer(row.text(column), question.offset(row, f"{column}-offset"))
    found = offsets.locate(given, passage, row.place, tally)
    if found.start is None or given.start is None:
        raise InputError(f'{row.place}: "{column}" must be in the text, and "{column}-offset" must say where.')
    return found.text, found.start


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    examples = []
    for row in entries:
        passage = row.text("Text")
        pronoun, start = _mention(row, "Pronoun", passage, tally)
        names = {column: Answer(*_mention(row, column, passage, tally)) for column in "AB"}
        is_labelled = any(row.get(f"{column}-coref") not in (None, "") for column in names)
        answers = tuple(name for column, name in names.items() if row.flag(f"{column}-coref")) if is_labelled else None
        anaphor = start, start + len(pronoun)
        text, document = marked_sentence(passage, *anaphor), row.text("URL", "")
        examples.append(
            Example(question.id_of(row), text, passage, answers, document, anaphor, candidates=tuple(names.values()))
        )
    return examples, "parts"
