"""What the ways of wording a question share."""

import dataclasses
import re
from collections.abc import Callable, Sequence

from data_prep.conversion.pairs import Pair
from data_prep.coref import mentions

SPEAKERS = frozenset("i me my mine myself we us our ours ourselves you your yours yourself thou thee thy".split())
FOR_PEOPLE = SPEAKERS | frozenset("he him his himself she her hers herself".split())
FOR_THINGS = frozenset(["it", "its", "itself"])
_ARTICLES = ("a", "an", "the")


@dataclasses.dataclass(frozen=True)
class Skip:
    """In place of a question: why the pair gives none."""

    reason: str


Writer = Callable[[Sequence[Pair]], Sequence[str | Skip]]


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def holds(text: str, part: str) -> bool:
    """Whether the words of `part` occur in a row in `text`, whatever their case, articles and punctuation."""
    whole, inner = (" ".join(word for word in words(each) if word not in _ARTICLES) for each in (text, part))
    return bool(inner) and f" {inner} " in f" {whole} "


def unless_it_gives_the_answer(question: str, pair: Pair) -> str | Skip:
    answers = map(mentions.without_possessive, pair.answer_texts)
    return Skip("question_holds_its_answer") if any(holds(question, answer) for answer in answers) else question


def grounded_share(question: str, sentence: str) -> float:
    """The share of the question's content words that the sentence has. Four letters stand for a word's stem."""
    from spacy.lang.en.stop_words import STOP_WORDS

    stems = {word[:4] for word in words(sentence)}
    content = [word for word in words(question) if len(word) > 1 and word not in STOP_WORDS]
    return sum(word[:4] in stems for word in content) / len(content) if content else 0.0
