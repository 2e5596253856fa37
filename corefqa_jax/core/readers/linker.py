"""TASE for questions, with a head that points at the antecedents of marked anaphors. It is the ready model's linker."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.encoders.layers import Key
from corefqa_jax.core.encoders.stack import Hidden
from corefqa_jax.core.readers import antecedents, tase
from corefqa_jax.core.readers.decoding import Prediction
from corefqa_jax.core.readers.tase import trained_gold as trained_gold
from corefqa_jax.core.recipe import ModelSpec

POINTS = True
HEAD = "antecedent"


class Heads(tase.Heads):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        super().__init__(spec, rngs)
        self.antecedents = antecedents.Head(spec, rngs)

    def __call__(self, hidden: Hidden, rows: Rows, key: Key) -> PerToken:
        # A QA checkpoint's last layer keeps little of a token but whether it is the answer.
        return {**super().__call__(hidden, rows, key), **self.antecedents(hidden.mean, rows)}


def targets(spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
    return [{**own, **antecedents.targets(w)} for own, w in zip(tase.targets(spec, windows), windows, strict=True)]


def losses(spec: ModelSpec, logits: PerToken, targets: PerToken, rows: Rows) -> dict[str, jax.Array]:
    points = segments.total(rows.anaphors, rows.segments) > 0
    found = {name: jnp.where(points, 0.0, each) for name, each in tase.losses(spec, logits, targets, rows).items()}
    own = antecedents.loss(logits, targets, rows)
    return found | {"antecedent_loss": own, "loss": found["loss"] + own}


def ideal_outputs(spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
    return [antecedents.ideal_outputs(windows[0])] if windows[0].question.links else tase.ideal_outputs(spec, windows)


def decode(spec: ModelSpec, windows: Sequence[Window], logits: Sequence[PerToken], may_abstain: bool) -> Prediction:
    if not windows[0].question.links:
        return tase.decode(spec, windows, logits, may_abstain)
    spans, none = antecedents.likeliest(windows[0], logits[0])
    return Prediction(() if may_abstain and none > 0.5 else tuple(antecedents.ranked(spans)[:1]), HEAD)
