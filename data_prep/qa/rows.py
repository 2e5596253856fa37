"""A question a row, with its passage: Hugging Face's layout, and that of a spreadsheet."""

import dataclasses
import sys
from collections.abc import Iterator, Sequence

from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import Answer, Example, Parsed
from data_prep.parsing import tables
from data_prep.parsing.fields import Fields
from data_prep.qa import columns, near_misses, question

NAME = "rows"
COLUMNS = (
    "a question column, a passage or context column, and an answer column if there are answers "
    f"(for other names, pass {columns.EXAMPLE} to `prepare`, `inspect` or `score`)"
)


def matches(first: Fields) -> bool:
    return bool(first.key(*question.QUESTION) and first.key(*question.PASSAGE, *question.OR_PASSAGE))


def _count_unused(first: Fields, tally: Tally) -> None:
    answers = question.answer_keys(first)
    used = {
        *answers,
        *(question.start_key(first, key) for key in answers),
        *(first.key(*names) for names in (question.ID, question.QUESTION)),
        *map(first.key, ("title", "is_impossible", "anaphor", "original_id")),
        question.passage_key(first),
    }
    for name in first.value:
        tally.add("columns_ignored", ascii(name), name not in used)


def _respelt(example: Example, row: Fields, tally: Tally) -> Example:
    """A keyboard and a word processor give different quotes for one keystroke, and people mind no capitals."""

    def answer_of(typed: Answer) -> Answer:
        text = near_misses.respelt(typed.text, example.passage)
        if text == typed.text and text.strip() not in example.passage:
            pieces = question.pieces(text)
            found = [near_misses.respelt(piece, example.passage) for piece in pieces]
            if found != pieces and all(piece in example.passage for piece in found):
                text = "; ".join(found)
        tally.add("answers_respelt_as_in_passage", f"{row.place}: {typed.text!r} is {text!r}", text != typed.text)
        return Answer(text, typed.start)

    return dataclasses.replace(example, answers=example.answers and tuple(map(answer_of, example.answers)))


def _typed(example: Example, row: Fields, tally: Tally) -> Example:
    """A table's row, checked for what goes wrong in a spreadsheet."""
    for what in ("question", "passage"):
        if not getattr(example, what).strip():
            raise InputError(f"{row.place}: the {what} is empty. Give it in every row, and remove notes and totals.")
    # Not an entry of a list, which already says where each answer ends.
    is_cell = len(example.answer_texts) == 1 and example.answer_texts[0] in row.value.values()
    example = _respelt(example, row, tally)
    if is_cell and (pieces := question.pieces_of_cell(example.answer_texts[0], example.passage)):
        tally.add("cells_split_into_several_answers", f"{row.place}: {pieces!r:.80}")
        example = dataclasses.replace(example, answers=tuple(map(Answer, pieces)))
    return dataclasses.replace(example, question=example.question.strip())


def _merged(examples: Sequence[Example], tally: Tally) -> Iterator[Example]:
    """Where a row has room for one answer, a question with several takes several rows."""
    groups: dict[tuple[str, str, str], list[Example]] = {}
    for example in examples:
        groups.setdefault((example.id, example.question, example.passage), []).append(example)
    for first, *others in groups.values():
        answers = tuple(dict.fromkeys(answer for each in (first, *others) for answer in each.answers or ()))
        if all(other.answers == first.answers for other in others):
            yield from (first, *others)
        else:
            tally.add("rows_merged_into_one_question", f"{first.question!r:.80}", len(others))
            yield dataclasses.replace(first, answers=answers)


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    first, in_table = entries[0], isinstance(entries[0], tables.TableRow)
    keys = question.answer_keys(first)
    if in_table or not keys:
        _count_unused(first, tally)
    if not keys and "columns_ignored" in tally.counts:
        tally.add("no_column_of_answers", "if an ignored column holds them, pass --columns answers=ITS_NAME")
    examples = []
    for row in entries:
        passage = sys.intern(question.passage_of(row))  # One copy, however many questions it has.
        example = question.read(row, passage, row.text("title", ""), tally)
        examples.append(_typed(example, row, tally) if in_table else example)
    if len(keys) == 1 and not any(isinstance(row.get(keys[0]), list | dict) for row in entries):
        examples = list(_merged(examples, tally))
    # A column or a row for each answer is also how several annotators' are kept.
    return examples, "either" if len(keys) > 1 or len(examples) < len(entries) else None
