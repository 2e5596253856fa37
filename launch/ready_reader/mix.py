"""What each stage trains on, and the held-out questions that calibrate the result."""

import dataclasses
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from data_prep.common import hashing, passages
from data_prep.example import Example, QASet
from launch.ready_reader import unanswerable

_SEED = 0
_HELD_OUT_SHARE = 0.05
_SPLIT_BY_DOCUMENT = ("quoref", "fairytaleqa")
"""The others are split by passage. SQuAD and AdversarialQA share some, and those must fall on the same side."""
STAGES, HELD_OUT = ("ready_stage_1", "ready_stage_2", "ready_stage_3"), "ready_held_out"


def _answerable(examples: Sequence[Example]) -> Iterable[Example]:
    return (example for example in examples if example.answers)


def _unanswerable(examples: Sequence[Example]) -> Iterable[Example]:
    return (example for example in examples if not example.answers)


def _several_spans(examples: Sequence[Example]) -> Iterable[Example]:
    return (example for example in examples if len(example.answer_texts) > 1)


def _one_span_of_words(examples: Sequence[Example]) -> Iterable[Example]:
    """DROP's numbers are counts and sums, which stand in the passage only by chance."""
    return (e for e in examples if len(e.answer_texts) == 1 and any(map(str.isalpha, e.answer_texts[0])))


def _elsewhere(examples: Sequence[Example]) -> Iterable[Example]:
    return unanswerable.against_other_passages(examples, _SEED)


class Ingredient(NamedTuple):
    """`shares` are its questions for each of Quoref's, in each stage and then in the held-out set."""

    source: str
    select: Callable[[Sequence[Example]], Iterable[Example]]
    shares: tuple[float, ...]


# The last stage has the most SQuAD, since the earlier ones wear away the base model's "no answer".
# That model has trained on all of SQuAD, so none of it can be held out.
INGREDIENTS = {
    "quoref": Ingredient("quoref", _answerable, (1, 1, 1, 1)),
    "quoref_elsewhere": Ingredient("quoref", _elsewhere, (0.06, 0.06, 0.06, 0.3)),
    "squad2": Ingredient("squad2", _answerable, (0.16, 0.14, 0.45, 0)),
    "squad2_unanswerable": Ingredient("squad2", _unanswerable, (0.16, 0.16, 0.55, 0)),
    "adversarialqa": Ingredient("adversarialqa", _answerable, (0.18, 0, 0, 0.2)),
    "fairytaleqa": Ingredient("fairytaleqa", _answerable, (0.16, 0.14, 0.18, 0.8)),
    "fairytaleqa_elsewhere": Ingredient("fairytaleqa", _elsewhere, (0.04, 0.04, 0.08, 0.4)),
    "drop": Ingredient("drop", _one_span_of_words, (0.05, 0, 0, 0.1)),
    "drop_several": Ingredient("drop", _several_spans, (0.1, 0.04, 0.03, 0.1)),
    "multispanqa": Ingredient("multispanqa", _answerable, (0.16, 0.07, 0.04, 0.2)),
}


def _usable(qa_set: QASet) -> Iterator[Example]:
    """Those that a reader can learn. The mix takes answers as parts, so of alternatives the first is kept."""
    for example in qa_set:
        if example.answers is None or not qa_set.is_extractable(example):
            continue
        answers = tuple(answer for answer in example.answers if answer.start is not None)
        yield dataclasses.replace(example, answers=answers[:1] if qa_set.answer_mode == "alternatives" else answers)


def _is_held_out(source: str, example: Example) -> bool:
    """By a checksum, so that a question stays on its side whichever others are given with it."""
    key = example.document if source in _SPLIT_BY_DOCUMENT and example.document else "".join(example.passage.split())
    return int(hashing.digest([_SEED, key])[:8], 16) < _HELD_OUT_SHARE * 16**8


def pools(sources: Mapping[str, QASet], held_out: bool) -> dict[str, list[Example]]:
    """Each ingredient's questions on one side of the split, shuffled. An id starts with its ingredient's name."""
    sides = {name: [e for e in _usable(each) if _is_held_out(name, e) == held_out] for name, each in sources.items()}
    found = {}
    for name, ingredient in INGREDIENTS.items():
        selected = ingredient.select(sides[ingredient.source])
        found[name] = [dataclasses.replace(e, id=f"{name}/{number}") for number, e in enumerate(selected)]
        random.Random(_SEED).shuffle(found[name])
    return found


def _drawn(pools: Mapping[str, Sequence[Example]], columns: Iterable[int]) -> Iterator[dict[str, list[Example]]]:
    """For each column of the shares, each ingredient's next questions. They come round again only when all are used."""
    cycles = {name: itertools.cycle(pool) for name, pool in pools.items()}
    for column in columns:
        wanted = {name: round(each.shares[column] * len(pools["quoref"])) for name, each in INGREDIENTS.items()}
        yield {name: list(itertools.islice(cycles[name], min(wanted[name], len(pools[name])))) for name in pools}


def _as_set(name: str, drawn: Mapping[str, Sequence[Example]], sources: Mapping[str, QASet]) -> QASet:
    examples = tuple(itertools.chain(*drawn.values()))
    provenance = {
        "mix": {ingredient: len(own) for ingredient, own in drawn.items()},
        "mixed_from": {source: qa_set.provenance.get("sources", []) for source, qa_set in sources.items()},
    }
    return QASet(name, examples, "parts", provenance=provenance)


def sets(sources: Mapping[str, QASet]) -> list[QASet]:
    """One for each stage, and the held-out one."""
    drawn = _drawn(pools(sources, held_out=False), range(len(STAGES)))
    stages = [_as_set(name, each, sources) for name, each in zip(STAGES, drawn, strict=True)]
    held_out = pools(sources, held_out=True)
    trained_on = passages.fingerprints(example.passage for stage in stages for example in stage)
    copies = passages.among((example.passage for pool in held_out.values() for example in pool), trained_on)
    unseen = {name: [e for e in pool if e.passage not in copies] for name, pool in held_out.items()}
    return [*stages, _as_set(HELD_OUT, next(_drawn(unseen, [len(STAGES)])), sources)]
