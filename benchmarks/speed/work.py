"""What the contests have in common. A contender can be run again and again, and gives its figures each time."""

import itertools
import pathlib
import random
from collections.abc import Callable, Sequence

import corefqa_jax
import data_prep
from corefqa_jax.core import encoders
from corefqa_jax.core.recipe import Architecture, ModelSpec
from corefqa_jax.storage import pretrained
from corefqa_jax.storage.stored_config import Settings
from corefqa_jax.storage.tokens import Tokenizer
from corefqa_jax.training import settings
from data_prep import Example
from data_prep.common import writing

Figures = dict[str, float]
Contenders = dict[str, Callable[[], Figures]]

_LIKE_THE_PEERS = (
    "windows.joined=False",
    "decoding.window_length=0",
    "frozen_layers=0",
    "adapter_rank=0",
    "batch_size=12",
)
"""They read each window by itself, and train every layer."""


class Disagreement(Exception):
    """The contenders did not do the same work, so their times say nothing."""


def write_rows(path: pathlib.Path, examples: Sequence[Example]) -> pathlib.Path:
    rows = [
        {
            "id": e.id,
            "question": e.question,
            "context": e.passage,
            "answers": [{"text": a.text, "answer_start": a.start} for a in e.answers or ()],
        }
        for e in examples
    ]
    writing.write_json(path.with_suffix(".rows"), rows)
    writing.write_json(
        path, {"data": [{"paragraphs": [{"context": row.pop("context"), "qas": [row]} for row in rows]}]}
    )
    return path


def with_the_peers_recipe(variant: str, overrides: Sequence[str]) -> list[str]:
    precision = [] if "fast" in variant else ["dtype=float32"]
    return [*precision, *_LIKE_THE_PEERS, *overrides]


def plan_of(setup: str, overrides: Sequence[str]) -> tuple[Settings, ModelSpec, Tokenizer]:
    resolved = settings.resolve(corefqa_jax.load_config(setup, with_the_peers_recipe(setup, overrides)))
    encoder = pretrained.describe(resolved["encoder"])
    spec = settings.model_spec(resolved, encoders.architecture(encoder.config, resolved["encoder"]))
    return resolved, spec, Tokenizer(encoder.tokenizer, spec)


def forward_operations(shape: Architecture, lengths: Sequence[int]) -> float:
    """The multiplications and additions that a forward pass needs: real tokens, each attending to its own window."""
    weights = 4 * shape.width**2 + 2 * shape.width * shape.mlp_width
    return shape.layers * sum(2 * weights * n + 4 * shape.width * n**2 for n in lengths)


def rates(tokens: int, questions: float, operations: float, slots: int, seconds: float) -> Figures:
    return {
        "questions_per_second": questions / seconds,
        "tokens_per_second": tokens / seconds,
        "padding": 1 - tokens / slots,
        "operations_per_second": operations / seconds,
    }


def by_passage(source: str, questions: int) -> list[Example]:
    """All the questions of random passages, so that the sample has as many to a passage as the set has."""
    asked: dict[str, list[Example]] = {}
    for example in data_prep.read(source):
        asked.setdefault(example.passage, []).append(example)
    return list(itertools.chain(*random.Random(0).sample(list(asked.values()), len(asked))))[:questions]
