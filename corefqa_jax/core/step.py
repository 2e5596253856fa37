"""One update: gradients accumulated over microbatches, then the optimiser."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from corefqa_jax.core import imitation, network, readers
from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.rows import Array, PerToken, Rows
from corefqa_jax.core.encoders.layers import Key
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec

WEIGHT = "weight"
"""Beside a reader's targets, a batch may have each token's question's weight in the loss."""


class State(NamedTuple):
    """What a checkpoint holds. Frozen weights are no part of it."""

    params: Params
    optimizer: optax.OptState


class Batch(NamedTuple):
    """Each array has a first axis of microbatches. Empty microbatches come last."""

    rows: Rows
    targets: PerToken


class PassShape(NamedTuple):
    """How much of a microbatch goes through the network: its first rows, and the first tokens of each."""

    rows: Array
    length: Array

    def holds(self, other: "PassShape") -> Array:
        return (other.rows <= self.rows) & (other.length <= self.length)


class StepInputs(NamedTuple):
    """Given as values, not compiled in, so that one program serves every seed, rate and length of run."""

    seed: Array
    finished: Array
    learning_rate: Array


Metrics = dict[str, jax.Array]


def summed_losses(spec: ModelSpec, params: Params, batch: Batch, key: Key = None, remat: bool = False) -> Metrics:
    """The sums over one microbatch: of `loss`, and of its parts, for the log."""
    is_taught = imitation.TAUGHT["states"] in batch.targets
    outputs = network.apply(spec, params, batch.rows, key, remat, with_states=is_taught)
    losses = readers.get(spec.reader).losses(spec, outputs, batch.targets, batch.rows)
    if is_taught:
        added = imitation.losses(outputs, batch.targets, batch.rows)
        losses = {**losses, **added, "loss": sum(added.values(), losses["loss"])}
    if WEIGHT in batch.targets:
        weights = segments.total(batch.targets[WEIGHT] * (batch.rows.positions == 0), batch.rows.segments)
        losses = {name: weights * values for name, values in losses.items()}
    occupied = segments.occupied(batch.rows.segments)
    return {name: jnp.where(occupied, values, 0.0).sum() for name, values in losses.items()}


def update(
    spec: ModelSpec,
    batch_size: int,
    optimizer: optax.GradientTransformation,
    remat: bool,
    trims: Sequence[PassShape],
    state: State,
    frozen: Params,
    batch: Batch,
    inputs: StepInputs,
) -> tuple[State, Metrics]:
    """Dropout depends on the seed and the step alone, so a resumed run has no random state to restore.

    If there are `trims`, each microbatch is cut to the first of them that holds it.
    """
    step_key = jax.random.fold_in(jax.random.key(inputs.seed), inputs.finished)
    params, frozen = network.unstacked(state.params), network.unstacked(frozen)

    # Jitted so that it is traced once, for its shapes and for the loop.
    @functools.partial(jax.jit, static_argnums=2)
    def gradient(params: Params, index: Array, shape: PassShape) -> tuple[Params, Metrics]:
        microbatch = jax.tree.map(lambda x: x[index, : shape.rows, : shape.length], batch)

        def losses(params: Params) -> tuple[jax.Array, Metrics]:
            sums = summed_losses(spec, frozen | params, microbatch, jax.random.fold_in(step_key, index), remat)
            # A constant divisor gives every question the same weight, whichever update it falls in.
            means = {name: total / batch_size for name, total in sums.items()}
            return means["loss"], means

        return jax.grad(losses, has_aux=True)(params)

    def added(sums: tuple[Params, Metrics], chosen: jax.Array, shape: PassShape) -> tuple[Params, Metrics]:
        indices = jnp.flatnonzero(chosen, size=len(chosen))
        return jax.lax.fori_loop(
            0, chosen.sum(), lambda i, sums: optax.tree.add(sums, gradient(params, indices[i], shape)), sums
        )

    filled = (batch.rows.segments > 0).sum(-1)
    shapes = trims or [PassShape(*batch.rows.ids.shape[1:])]
    if len(filled) == len(shapes) == 1:
        gradients, metrics = gradient(params, 0, shapes[0])
    else:
        needs = PassShape((filled > 0).sum(-1), filled.max(-1))
        sums, waiting = optax.tree.zeros_like(gradient.eval_shape(params, filled.sum(), shapes[0])), needs.rows > 0
        for shape in shapes:
            sums, waiting = added(sums, waiting & shape.holds(needs), shape), waiting & ~shape.holds(needs)
        gradients, metrics = sums
    gradients = network.restacked(gradients)
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    updates = optax.tree.scale(-inputs.learning_rate, updates)
    metrics["gradient_norm"] = optax.tree.norm(gradients)
    return State(optax.apply_updates(state.params, updates), optimizer_state), metrics
