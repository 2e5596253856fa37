"""Unrelated text beside training passages, so that a reader does not learn to answer with whoever opens the text.

It goes only where a question's rows would hold padding or overlap, so training takes hardly any longer.
"""

import dataclasses
import logging
import random
from collections.abc import Sequence

from corefqa_jax.core.batching.pieces import Passage
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.recipe import Windowing
from corefqa_jax.storage.tokens import Tokenizer
from data_prep.common import sentences
from data_prep.common.tally import Tally
from data_prep.example import Answer, Example, QASet

_MARGIN = 4
"""The line break is a piece, and a text's first and last words may be cut otherwise once it has a neighbour."""
_CANDIDATES = 8
"""How many passages are drawn for a question before it is left without a distractor."""

_log = logging.getLogger(__name__)


def _spare_pieces(cut: Sequence[Window], windowing: Windowing) -> int:
    """How much longer the passage could be without another row. Short ones share a row, and so have none to spare."""
    question = cut[0].question
    if question.links or 2 * len(cut[0]) <= windowing.row_length or len(cut) > windowing.most:
        return 0
    room = windowing.row_length - len(question.template) - len(question.ids)
    return room + (len(cut) - 1) * (room - windowing.overlap) - len(question.passage) - _MARGIN


def _opening(passage: Passage, pieces: int) -> str:
    """As many of its first sentences as fit. A broken one would show a reader where the distractor ends."""
    if len(passage) <= pieces:
        return passage.text.strip()
    cut = int(passage.starts[pieces])
    return passage.text[: sentences.around(passage.text, cut, cut + 1)[0]].strip()


def _is_unrelated(other: Example, example: Example) -> bool:
    return other.passage != example.passage and not any(text in other.passage for text in example.answer_texts)


def _behind(text: str, example: Example) -> Example:
    shift = len(text) + 1

    def moved(answers: Sequence[Answer]) -> tuple[Answer, ...]:
        return tuple(each if each.start is None else Answer(each.text, each.start + shift) for each in answers)

    return dataclasses.replace(
        example,
        passage=f"{text}\n{example.passage}",
        answers=moved(example.answers or ()),
        candidates=moved(example.candidates),
        anaphor=example.anaphor and (example.anaphor[0] + shift, example.anaphor[1] + shift),
    )


def added(qa_set: QASet, tokenizer: Tokenizer, windowing: Windowing, seed: int) -> QASet:
    """Each passage that has room gets the opening of another, before or behind it with equal chance."""
    chance = random.Random(seed)
    cuts = tokenizer.windows(qa_set, Tally(), training=True)
    examples = []
    for example, cut in zip(qa_set, cuts, strict=True):
        # Other text might answer a question that its own passage does not.
        spare = _spare_pieces(cut, windowing) if example.answers else 0
        drawn = chance.choices(range(len(qa_set)), k=_CANDIDATES) if spare > 0 else []
        others = (cuts[index][0].question.passage for index in drawn if _is_unrelated(qa_set[index], example))
        if not (text := next(filter(None, (_opening(other, spare) for other in others)), "")):
            examples.append(example)
        elif chance.random() < 0.5:
            examples.append(_behind(text, example))
        else:
            examples.append(dataclasses.replace(example, passage=f"{example.passage}\n{text}"))
    changed = sum(new is not old for new, old in zip(examples, qa_set, strict=True))
    _log.info("%s: %s of %s questions have a distractor.", qa_set.name, f"{changed:,}", f"{len(examples):,}")
    return dataclasses.replace(qa_set, examples=tuple(examples))
