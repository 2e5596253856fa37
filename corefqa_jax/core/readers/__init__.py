"""The readers: tasks that answer a question with spans of its passage."""

from collections.abc import Sequence
from typing import Protocol, cast

from corefqa_jax.core import tasks
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Gold, Question, Window
from corefqa_jax.core.readers.decoding import Prediction
from corefqa_jax.core.recipe import ModelSpec


class Reader(tasks.Task, Protocol):
    """It may also define `trained_gold(question)`, and `ideal_outputs(targets)` for a group of windows."""

    def decode(
        self, spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken], may_abstain: bool
    ) -> Prediction:
        """One question's answer, from the logits of all its windows."""


def get(name: str) -> Reader:
    return cast(Reader, tasks.get(name))


def trained_gold(spec: ModelSpec, question: Question) -> tuple[Gold, ...]:
    """The gold spans that must lie in its windows for the reader to learn from a question."""
    reader = get(spec.reader)
    return reader.trained_gold(question) if hasattr(reader, "trained_gold") else question.gold


def ideal_answer(spec: ModelSpec, windows: Sequence[Window], may_abstain: bool) -> list[str]:
    """That of a model which had learnt its targets exactly. Without ideal outputs, it is the gold itself."""
    reader, question = get(spec.reader), windows[0].question
    if not hasattr(reader, "ideal_outputs"):
        return [gold.text for gold in question.gold[: 1 if question.alternatives else None]]
    groups = tasks.groups(spec, windows)
    logits = [each for group in groups for each in reader.ideal_outputs(reader.targets(spec, group))]
    return reader.decode(spec, windows, logits, may_abstain).texts
