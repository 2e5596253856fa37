"""Training sets with something taken away, so that a model can learn only a shortcut. Ids are kept."""

import dataclasses
from collections.abc import Sequence

from data_prep.common.occurrences import Range
from data_prep.common.tally import Tally
from data_prep.example import Answer, Example, QASet
from data_prep.shortcuts import language

_WH_WORDS = ("what", "which", "who", "whom", "whose", "where", "why", "how", "when")
_HOW = ("how far", "how long", "how many", "how much", "how old")


def wh_word_of(question: str) -> str:
    """The released code's choice: the first in its own list that occurs, not the first in the question."""
    text = question.lower().strip()
    words = language.words(text)
    found = next((word for word in _WH_WORDS if word in words), words[0] if words else "")
    return next((phrase for phrase in reversed(_HOW) if found == "how" and phrase in text), found)


def _with_questions(qa_set: QASet, questions: Sequence[str]) -> QASet:
    examples = (dataclasses.replace(e, question=q) for e, q in zip(qa_set, questions, strict=True))
    return dataclasses.replace(qa_set, examples=tuple(examples))


def wh_word(qa_set: QASet) -> QASet:
    return _with_questions(qa_set, [wh_word_of(example.question) for example in qa_set])


def empty_question(qa_set: QASet) -> QASet:
    """The released code puts the word itself."""
    return _with_questions(qa_set, ["empty"] * len(qa_set))


def answers_within(example: Example, sentence: Range | None) -> tuple[Answer, ...]:
    """The gold strings that the sentence holds, wherever their offsets point, as it spells and places them."""
    text = example.passage[slice(*sentence)] if sentence else ""
    starts = ((language.find_at_word(gold, text), len(gold)) for gold in example.answer_texts)
    return tuple(dict.fromkeys(Answer(text[at : at + size], at) for at, size in starts if at is not None))


def short_distance(qa_set: QASet, closest: Sequence[Range | None], tally: Tally) -> QASet:
    """Each passage cut to the sentence that is most like the question, if that holds any of the answer."""
    kept = []
    for example, sentence in zip(qa_set, closest, strict=True):
        answers = answers_within(example, sentence)
        if sentence and (answers or not example.answers):
            passage = example.passage[slice(*sentence)]
            kept.append(dataclasses.replace(example, passage=passage, answers=answers, anaphor=None))
        else:
            tally.add("left_out_answer_not_in_the_closest_sentence")
    return dataclasses.replace(qa_set, examples=tuple(kept))
