"""The paper's guideline for a question that needs coreference reasoning.

The page applies the same rules in `assets/guideline.js`, to the same analysis, and a test holds the two together.
"""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

from data_prep.common.occurrences import Range
from data_prep.coref import mentions
from data_prep.coref.mentions import Kind
from data_prep.example import Example
from data_prep.shortcuts import language
from data_prep.shortcuts.people import TITLES

RULES = {
    "same_sentence": "The referring expression and its antecedent are in different sentences",
    "antecedent_not_more_informative": "The antecedent says more: a name over a description over a pronoun",
    "answer_in_question": "The question does not hold the answer",
}
FAULTS = {
    "same_sentence": "The referring expression and its antecedent are in the same sentence",
    "antecedent_not_more_informative": "The antecedent says no more than the referring expression",
    "answer_in_question": "The question gives away the answer, or a part of its name",
}
"""What is wrong, where a rule is broken."""
NAMING_NOBODY = TITLES | set("An At His Her In Its Their Who What Which When Where How".split())
"""Words of a name that give nothing away."""


@dataclasses.dataclass(frozen=True)
class Analysis:
    """`words` have their kinds, and leave out punctuation and possessive endings."""

    sentences: list[Range]
    words: list[tuple[int, int, Kind]]
    pronouns: list[Range]
    entities: list[Range]


def _kind(token: Any, named: set[int]) -> Kind:
    # The tagger alone would miss "those", and the list alone would take the "One" of "Air Force One".
    if token.i in named and token.text != token.lower_:
        return Kind.NAME
    if mentions.is_english_pronoun(token.text):
        return Kind.PRONOUN
    return Kind.NAME if token.pos_ == "PROPN" and token.text != token.lower_ else Kind.DESCRIPTION


def analyse(passages: Iterable[str]) -> dict[str, Analysis]:
    found = {}
    for passage, document in language.analysed(passages, tagged=True):
        entities = language.named_entities(document)
        named = {token.i for entity in entities for token in entity}
        words = [t for t in document if any(map(str.isalnum, t.text)) and t.tag_ != "POS"]
        found[passage] = Analysis(
            sentences=language.sentences(passage),
            words=[(t.idx, t.idx + len(t), _kind(t, named)) for t in words],
            pronouns=[(t.idx, t.idx + len(t)) for t in words if t.tag_ in ("PRP", "PRP$") and t.i not in named],
            entities=[(entity.start_char, entity.end_char) for entity in entities],
        )
    return found


def _overlapping(ranges: Iterable[tuple[int, ...]], span: Range) -> list[tuple[int, ...]]:
    return [each for each in ranges if each[0] < span[1] and span[0] < each[1]]


def kind_of(analysis: Analysis, span: Range) -> int:
    """By its last word, so that "Ada's mother" is a description and "the poet Ada" a name."""
    kinds = [word[2] for word in _overlapping(analysis.words, span)]
    return max(kinds[-1], Kind.DESCRIPTION if any(kinds) else Kind.PRONOUN) if kinds else Kind.DESCRIPTION


def _spaced(text: str) -> str:
    return " {} ".format(" ".join(re.findall(r"[^\W_]+", text.lower())))


def _name_words(answer: str) -> list[str]:
    """The capitalised words of each name in it. "Ada's mother" and "the mayor of London" are descriptions."""

    def is_name(part: str) -> bool:
        head = [word for word in re.split(" (?:of|in|from|at|the) ", part)[0].split() if any(map(str.isalpha, word))]
        return bool(head) and any(map(str.isupper, head[-1]))

    words = re.findall(r"[^\W_]+", " ".join(filter(is_name, re.split("[,(]| and ", answer))))
    return [word for word in words if word[0].isupper() and len(word) > 1 and word not in NAMING_NOBODY]


def _gives_away(question: str, answer: str) -> bool:
    """Whether it holds the whole answer in any case, or with its capital, one word of a name."""
    answer = re.sub(r"['’][sS]\b", "", answer)
    if _spaced(answer).strip() and _spaced(answer) in _spaced(question):
        return True
    asked = set(re.findall(r"[^\W_]+", question))
    return any({word, f"{word}s"} & asked for word in _name_words(answer))


def broken(example: Example, analysis: Analysis | None) -> list[str]:
    """The rules that it breaks. The first two need its anaphor, and an analysis of its passage."""
    faults = set()
    if any(_gives_away(example.question, text) for text in example.answer_texts):
        faults.add("answer_in_question")
    if example.anaphor and analysis:
        for span in ((a.start, a.start + len(a.text)) for a in example.answers or () if a.start is not None):
            if _overlapping(_overlapping(analysis.sentences, example.anaphor), span):
                faults.add("same_sentence")
            if kind_of(analysis, span) <= kind_of(analysis, example.anaphor):
                faults.add("antecedent_not_more_informative")
    return [rule for rule in RULES if rule in faults]
