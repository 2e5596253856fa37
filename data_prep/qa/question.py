"""One question with its answers, under the names and in the shapes that tools give them."""

import re
import unicodedata
from collections.abc import Sequence

from data_prep.common.tally import Tally
from data_prep.common.wording import counted
from data_prep.errors import InputError
from data_prep.example import Answer, Example
from data_prep.parsing.fields import Fields, plain

ID = ("qid", "question_id", "query_id", "qas_id", "id", "example_id", "uid")
"""The first that is there counts. Beside one that names the question, a bare `id` is a row's or a task's."""
QUESTION = ("question", "question_text", "query")
PASSAGE = ("context", "passage", "paragraph", "story", "passage_text", "context_text")
OR_PASSAGE = ("text", "document", "content", "article")
"""These have other meanings too, so they count only where there is no plainer name."""
ANSWERS = ("answers", "answer", "answer_text", "answers_text", "answers_spans", "gold_answer", "gold_answers", "gold")
START = ("answer_start", "answer_starts", "answers_answer_start", "start")

_NUMBERED = re.compile(r"answers?(?:text)?(\d{1,4})")


def id_of(qa: Fields) -> str:
    return qa.text(qa.key(*ID) or "id", "").strip()


def text_of(qa: Fields) -> str:
    return qa.text(qa.only(*QUESTION) or "question")


def passage_key(holder: Fields) -> str | None:
    return holder.only(*PASSAGE) or holder.only(*OR_PASSAGE)


def passage_of(holder: Fields) -> str:
    return holder.text(passage_key(holder) or holder.key(*PASSAGE, *OR_PASSAGE) or "context")


def answer_keys(qa: Fields) -> list[str]:
    # Flattened SQuAD calls the answer "text", and other tables call the passage that.
    key = qa.only(*ANSWERS) or (qa.key("text") if qa.key(*PASSAGE) else None)
    numbered = {name: int(match[1]) for name in qa.value if (match := _NUMBERED.fullmatch(plain(name)))}
    return [*filter(None, [key]), *sorted(numbered, key=numbered.__getitem__)]


def start_key(holder: Fields, answer_key: str) -> str | None:
    numbered = _NUMBERED.fullmatch(plain(answer_key))
    return holder.key(f"answer_start{numbered[1]}", f"answer{numbered[1]}_start") if numbered else holder.key(*START)


def _is_blank(value: object) -> bool:
    """As pandas, R, SQL and spreadsheets write a missing number."""
    return str(value).strip().casefold() in ("", "none", "null", "nan", "na", "n/a", "#n/a", "<na>", "-", "\\n")


def offset(holder: Fields, key: str) -> int | None:
    return None if _is_blank(holder.get(key)) else holder.integer(key)


def pieces(cell: str) -> list[str]:
    return [piece.strip() for piece in re.split(r"[;|\n]", cell) if piece.strip()]


def pieces_of_cell(cell: str, passage: str) -> list[str]:
    """The answers in a cell such as `Ada; Bo`, if the passage lacks the whole but holds each. Otherwise none."""
    found = pieces(cell)
    return found if len(found) > 1 and cell.strip() not in passage and all(each in passage for each in found) else []


def answers_among(spans: Sequence[Fields], tally: Tally) -> list[Fields]:
    """Annotators who mark several kinds of span, such as the anaphor too, give each a label."""
    labels = [
        unicodedata.normalize("NFKC", str(span.get("labels") or span.get("label") or "")).strip("[']") for span in spans
    ]
    if len(set(labels)) < 2:
        return list(spans)
    kept = [span for span, label in zip(spans, labels, strict=True) if plain(label).startswith("answer")]
    if not kept:
        raise InputError(f'{spans[0].place}: the spans are labelled {sorted(set(labels))!a:.80}. Call one "Answer".')
    tally.add("spans_not_labelled_answer_ignored", spans[0].place, len(spans) - len(kept))
    return kept


def answer_object(answer: Fields, passage: str, tally: Tally) -> list[Answer]:
    if key := answer.key("text", "spans"):
        return _answers_under(answer, key, passage, tally)
    start, end = answer.integer("start"), answer.integer("end")
    if start is None or end is None:
        raise answer.wrong("text", "text")
    if not 0 <= start < end <= len(passage):
        raise InputError(f"{answer.place}: {start} to {end} is no span of a passage of {len(passage)} characters.")
    if max(passage[:end]) > "\uffff":
        raise InputError(
            f"{answer.place}: the span has no text, and an emoji or the like comes before its end, which some tools "
            "count as two characters. Export the spans with their text."
        )
    return [Answer(passage[start:end], start)]


def _answers_under(holder: Fields, key: str, passage: str, tally: Tally) -> list[Answer]:
    """From a string, an object, or a list of either. Strings may have their offsets in a list beside them."""
    value = holder.get(key)
    if not isinstance(value, str) or value == "[]" or value not in passage:  # A cell such as [1] may be no list.
        value = holder.nested(key)
    values = value if isinstance(value, list) else [value]
    if any(isinstance(each, dict) for each in values):
        objects = [Fields(each, f"{holder.place}, {key}[{index}]") for index, each in enumerate(values)]
        return [answer for each in answers_among(objects, tally) for answer in answer_object(each, passage, tally)]
    start = start_key(holder, key) or "answer_start"
    given = holder.nested(start)
    if isinstance(given, str) and (pair := re.fullmatch(r"\((\d+), *\d+\)", given.strip())):
        given = pair[1]  # A start and an end, as SubjQA has them.
    starts = given if isinstance(given, list) else [given]
    if not values or given == [] or _is_blank(given):
        starts = [None] * len(values)
    if len(starts) != len(values):
        answers, offsets = counted(len(values), "answer"), counted(len(starts), "offset is", "offsets are")
        raise InputError(f'{holder.place}: "{key}" has {answers}, but {offsets} given.')
    rows = (Fields({key: text, start: at}, holder.place) for text, at in zip(values, starts, strict=True))
    return [Answer(row.text(key), offset(row, start)) for row in rows]


def _answers(qa: Fields, passage: str, tally: Tally) -> tuple[Answer, ...] | None:
    keys = [key for key in answer_keys(qa) if key in qa]
    given = [answer for key in keys for answer in _answers_under(qa, key, passage, tally)]
    answers = tuple(answer for answer in given if answer.text.strip())
    if qa.flag("is_impossible"):
        tally.add("answers_of_impossible_questions_ignored", qa.place, count=bool(answers))
        return ()
    tally.add("blank_answers", qa.place, count=bool(given and not answers))
    return answers if keys else None


def _place_of(mention: Fields, passage: str, what: str) -> tuple[int, int]:
    text, start = mention.text("text"), mention.integer("start")
    if start is None or not 0 <= start <= len(passage) or not passage.startswith(text, start):
        raise InputError(f"{mention.place}: {text!r} is not at {start}. Correct the offset, or remove the {what}.")
    return start, start + len(text)


def _anaphor(qa: Fields, passage: str) -> tuple[int, int] | None:
    value = qa.nested("anaphor")
    return _place_of(Fields(value, f"{qa.place}, anaphor"), passage, "anaphor") if value else None


def _candidates(qa: Fields, passage: str) -> tuple[Answer, ...]:
    """As `split` writes GAP's. Other tools' "candidates" are lists of strings, or have no anaphor beside them."""
    listed = qa.get("candidates") if "anaphor" in qa else None
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        return ()
    places = (_place_of(each, passage, "candidate") for each in qa.objects("candidates"))
    return tuple(Answer(passage[start:end], start) for start, end in places)


def _other_answers(qa: Fields) -> tuple[tuple[str, ...], ...]:
    """As `split` writes DROP's."""
    listed = qa.get("other_answers")
    if not isinstance(listed, list) or not all(parts and isinstance(parts, list) for parts in listed):
        return ()
    return tuple(tuple(Fields({"part": part}, qa.place).text("part") for part in parts) for parts in listed)


def read(qa: Fields, passage: str, document: str, tally: Tally) -> Example:
    """The example as written: its offsets are unchecked, and it may have no id."""
    if question_id := id_of(qa):
        qa.place += f" (id {question_id:.80})"
    return Example(
        id=question_id,
        question=text_of(qa),
        passage=passage,
        answers=_answers(qa, passage, tally),
        document=document,
        anaphor=_anaphor(qa, passage),
        original_id=qa.text("original_id", "").strip(),
        candidates=_candidates(qa, passage),
        other_answers=_other_answers(qa),
    )
