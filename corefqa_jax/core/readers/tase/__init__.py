"""TASE IO+SSE (Segal et al. 2020): a tag head and a span head, mixed by a selector."""

from collections.abc import Sequence

import jax

from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Gold, Question, Window
from corefqa_jax.core.readers.decoding import Prediction
from corefqa_jax.core.readers.tase import by_window, joined
from corefqa_jax.core.readers.tase.heads import Heads as Heads
from corefqa_jax.core.recipe import ModelSpec

POINTS = False


def _has_papers_loss(spec: ModelSpec) -> bool:
    """Separate losses are the joined ones even window by window, where each window is a passage of its own."""
    return not spec.windowing.joined and spec.head_loss == "marginal"


def trained_gold(question: Question) -> tuple[Gold, ...]:
    return question.gold


def targets(spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
    return list(map(by_window.targets, windows)) if _has_papers_loss(spec) else joined.targets(windows)


def losses(spec: ModelSpec, logits: PerToken, targets: PerToken, rows: Rows) -> dict[str, jax.Array]:
    if _has_papers_loss(spec):
        return by_window.losses(logits, targets, rows)
    return joined.losses(spec.head_loss, logits, targets, rows)


def ideal_outputs(spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
    return joined.ideal_outputs(windows) if spec.windowing.joined else list(map(by_window.ideal_outputs, windows))


def decode(spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken], may_abstain: bool) -> Prediction:
    rule = joined.decode if spec.windowing.joined else by_window.decode
    return rule(windows, logits, spec.decoding, may_abstain)
