"""What each stage trains on, and the held-out questions that calibrate the result."""

import dataclasses
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from data_prep.common import hashing, passages
from data_prep.example import Example, QASet
from launch.ready_reader import excerpts, unanswerable

_SEED = 0
_HELD_OUT_SHARE = 0.05
_SPLIT_BY_DOCUMENT = ("quoref", "fairytaleqa")
"""The others are split by passage. SQuAD and AdversarialQA share some, and those must fall on the same side."""
_SHORT, _ONE_WINDOW = 120, 365
"""The most words in a short passage, and in one that nearly always fits a window."""
HELD_OUT = "ready_held_out"

Selection = Callable[[Sequence[Example]], Iterable[Example]]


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


def _at_most(words: int, select: Selection) -> Selection:
    return lambda examples: (e for e in select(examples) if len(e.passage.split()) <= words)


class Ingredient(NamedTuple):
    source: str
    select: Selection


INGREDIENTS = {
    "quoref": Ingredient("quoref", _answerable),
    "quoref_elsewhere": Ingredient("quoref", _elsewhere),
    "quoref_one_window": Ingredient("quoref", _at_most(_ONE_WINDOW, _answerable)),
    "quoref_several": Ingredient("quoref", _at_most(_ONE_WINDOW, _several_spans)),
    "quoref_excerpts": Ingredient("quoref", excerpts.of_the_near),
    "quoref_excerpts_elsewhere": Ingredient("quoref", lambda each: _elsewhere(list(excerpts.of_the_near(each)))),
    "quoref_far": Ingredient("quoref", _at_most(_ONE_WINDOW, excerpts.the_far)),
    "squad2": Ingredient("squad2", _answerable),
    "squad2_unanswerable": Ingredient("squad2", _unanswerable),
    "adversarialqa": Ingredient("adversarialqa", _answerable),
    "fairytaleqa": Ingredient("fairytaleqa", _answerable),
    "fairytaleqa_elsewhere": Ingredient("fairytaleqa", _elsewhere),
    "drop": Ingredient("drop", _one_span_of_words),
    "drop_several": Ingredient("drop", _several_spans),
    "multispanqa": Ingredient("multispanqa", _answerable),
}
INGREDIENTS |= {
    f"{name}_short": Ingredient(source, _at_most(_SHORT, select)) for name, (source, select) in INGREDIENTS.items()
}

Shares = Mapping[str, tuple[float, ...]]
"""An ingredient's questions for each of Quoref's, in each stage."""

RECIPES: dict[str, Shares] = {
    # The last stage has the most SQuAD, since the earlier ones wear away the base model's "no answer".
    "ready": {
        "quoref": (1, 1, 1),
        "quoref_elsewhere": (0.06, 0.06, 0.06),
        "squad2": (0.16, 0.14, 0.45),
        "squad2_unanswerable": (0.16, 0.16, 0.55),
        "adversarialqa": (0.18, 0, 0),
        "fairytaleqa": (0.16, 0.14, 0.18),
        "fairytaleqa_elsewhere": (0.04, 0.04, 0.08),
        "drop": (0.05, 0, 0),
        "drop_several": (0.1, 0.04, 0.03),
        "multispanqa": (0.16, 0.07, 0.04),
    },
    # Its encoder has never seen a question, and short passages cost the least. So it starts on general questions, goes
    # on to Quoref's excerpts, and meets whole passages last. Only those teach it to find an answer that stands late.
    "ready-large": {
        "quoref_excerpts": (0, 1, 0, 0),
        "quoref_excerpts_elsewhere": (0, 0.025, 0, 0.01),
        "quoref_one_window": (0, 0, 0.035, 0.25),
        "quoref_far": (0, 0, 0.04, 0.15),
        "quoref_several": (0, 0, 0.012, 0.035),
        "squad2_short": (0.16, 0.015, 0.015, 0.1),
        "squad2_unanswerable_short": (0.06, 0.025, 0.022, 0.11),
        "fairytaleqa_short": (0.05, 0.015, 0.01, 0.05),
        "fairytaleqa_elsewhere_short": (0.015, 0.01, 0.008, 0.025),
        "drop_several_short": (0.015, 0.015, 0, 0.01),
        "multispanqa_short": (0.01, 0.005, 0, 0.01),
    },
}
# `ready`'s base model has trained on all of SQuAD, so none of it can be held out.
_HELD_OUT_SHARES: Shares = {
    "quoref": (1,),
    "quoref_elsewhere": (0.3,),
    "adversarialqa": (0.2,),
    "fairytaleqa": (0.8,),
    "fairytaleqa_elsewhere": (0.4,),
    "drop": (0.1,),
    "drop_several": (0.1,),
    "multispanqa": (0.2,),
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


def _pools(sources: Mapping[str, QASet], shares: Shares, held_out: bool) -> dict[str, list[Example]]:
    """Each ingredient's questions on one side of the split, shuffled. An id starts with its ingredient's name."""
    sides = {name: [e for e in _usable(each) if _is_held_out(name, e) == held_out] for name, each in sources.items()}
    found = {}
    for name in dict.fromkeys(["quoref", *shares]):
        selected = INGREDIENTS[name].select(sides[INGREDIENTS[name].source])
        found[name] = [dataclasses.replace(e, id=f"{name}/{number}") for number, e in enumerate(selected)]
        random.Random(_SEED).shuffle(found[name])
    return found


def _drawn(pools: Mapping[str, Sequence[Example]], shares: Shares) -> Iterator[dict[str, list[Example]]]:
    """For each stage, each ingredient's next questions. They come round again only when all are used."""
    cycles = {name: itertools.cycle(pool) for name, pool in pools.items()}
    for column in zip(*shares.values(), strict=True):
        wanted = {name: round(share * len(pools["quoref"])) for name, share in zip(shares, column, strict=True)}
        yield {name: list(itertools.islice(cycles[name], min(wanted[name], len(pools[name])))) for name in shares}


def _as_set(name: str, drawn: Mapping[str, Sequence[Example]], sources: Mapping[str, QASet]) -> QASet:
    examples = tuple(itertools.chain(*drawn.values()))
    provenance = {
        "mix": {ingredient: len(own) for ingredient, own in drawn.items()},
        "mixed_from": {source: qa_set.provenance.get("sources", []) for source, qa_set in sources.items()},
    }
    return QASet(name, examples, "parts", provenance=provenance)


def sets(sources: Mapping[str, QASet], model: str) -> list[QASet]:
    """One for each of the model's stages, and the held-out one."""
    drawn = _drawn(_pools(sources, RECIPES[model], held_out=False), RECIPES[model])
    stages = [_as_set(f"{model.replace('-', '_')}_stage_{n}", each, sources) for n, each in enumerate(drawn, 1)]
    held_out = _pools(sources, _HELD_OUT_SHARES, held_out=True)
    trained_on = passages.fingerprints(example.passage for stage in stages for example in stage)
    copies = passages.among((example.passage for pool in held_out.values() for example in pool), trained_on)
    unseen = {name: [e for e in pool if e.passage not in copies] for name, pool in held_out.items()}
    return [*stages, _as_set(HELD_OUT, next(_drawn(unseen, _HELD_OUT_SHARES)), sources)]
