"""How far bfloat16 moves a trained reader's gradients, beside how far its dropout does.

    python -m benchmarks.precision RUN SET [--updates 12]

Two trainings drift apart after any change, however small, so their scores cannot tell rounding from chance. This takes
each update's gradient at the same weights instead: in float32, in bfloat16, and in float32 with dropout. It gives the
distance of the last two from the first, as a share of its length. An error that always pointed one way would be a
larger share of the updates' sum than of each.
"""

import argparse
import dataclasses
import json
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import optax

import corefqa_jax
import data_prep
from corefqa_jax.core import network, recipe
from corefqa_jax.inference.model import Model
from corefqa_jax.training import feed, stepper
from data_prep.example import QASet

_UNCLIPPED = recipe.Optimizer(name="adamw", weight_decay=0.0, clip=0.0)


def _gradients(model: Model, data: feed.Feed, stage: recipe.Stage, **changes: Any) -> np.ndarray:
    """A row for each update. It is Adam's first moment after one step, so a constant times the gradient."""
    spec = dataclasses.replace(data.spec, **changes)
    frozen = {name: model.params[name] for name in network.frozen_shapes(spec)}
    update = stepper.Stepper(spec, stage, data.steps, model.mesh, remat=False, frozen=frozen)
    layout = data.layout(model.mesh, rows_per_device=1)
    found = []
    for step in range(data.steps):
        # An update consumes its state, so each starts from a copy.
        state = update.start({name: jax.numpy.copy(model.params[name]) for name in network.learning_shapes(spec)})
        state, _ = update(state, data.batch(step, layout), step)
        found.append(np.concatenate([np.ravel(each) for each in optax.tree.get(state.optimizer, "mu").values()]))
    return np.array(found)


def measure(model: Model, qa_set: QASet, updates: int) -> Iterator[dict[str, Any]]:
    stage = recipe.Stage(
        datasets=("set",), learning_rate=0.0, batch_size=8, epochs=1, max_steps=updates, optimizer=_UNCLIPPED
    )
    data, no_dropout = feed.Feed(model.spec, stage, {"set": qa_set}, model.tokenizer, {}), recipe.NO_DROPOUT
    exact = _gradients(model, data, stage, dtype="float32", dropout=no_dropout)
    for cause, dtype, dropout in (("bfloat16", "bfloat16", no_dropout), ("dropout", "float32", model.spec.dropout)):
        errors = _gradients(model, data, stage, dtype=dtype, dropout=dropout) - exact
        shares = np.linalg.norm(errors, axis=1) / np.linalg.norm(exact, axis=1)
        yield {
            "moved_by": cause,
            "updates": data.steps,
            "median": float(np.median(shares)),
            "most": float(shares.max()),
            "of_the_sum": float(np.linalg.norm(errors.sum(0)) / np.linalg.norm(exact.sum(0))),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("set")
    parser.add_argument("--updates", type=int, default=12)
    args = parser.parse_args()
    for figures in measure(corefqa_jax.load(args.model), data_prep.read(args.set), args.updates):
        print(json.dumps(figures), flush=True)
