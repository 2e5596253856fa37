"""One update: gradients accumulated over microbatches, then the optimiser."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from corefqa_jax.core import network, tasks
from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.rows import Array, Batch
from corefqa_jax.core.encoders.layers import Key
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec
from data_prep.errors import InputError


class State(NamedTuple):
    """What a checkpoint holds. Frozen weights are no part of it."""

    params: Params
    optimizer: optax.OptState


class StepInputs(NamedTuple):
    """Given as values, not compiled in, so that one program serves every seed, rate and length of run."""

    seed: Array
    finished: Array
    learning_rate: Array


Metrics = dict[str, jax.Array]
Gradient = Callable[[Batch, Array], tuple[Params, Metrics]]
"""From a microbatch and its number."""
Accumulate = Callable[[Gradient, Batch], tuple[Params, Metrics]]
"""Sums the gradient over a batch whose arrays have a first axis of microbatches, the empty ones last."""


def summed_losses(spec: ModelSpec, params: Params, batch: Batch, key: Key = None, remat: bool = False) -> Metrics:
    """The sums over one microbatch: of `loss`, and of its parts, for the log."""
    rows = batch.rows
    losses = tasks.get(spec.reader).losses(spec, network.apply(spec, params, rows, key, remat), batch.targets, rows)
    weights = segments.total(batch.weights * (rows.positions == 0), rows.segments)
    occupied = segments.occupied(rows.segments)
    is_named = isinstance(losses, Mapping) and "loss" in losses
    # Another shape might be broadcast without an error.
    if not is_named or any(jnp.shape(values) != occupied.shape for values in losses.values()):
        raise InputError(
            f"The reader {spec.reader} gives losses of the shapes {jax.tree.map(jnp.shape, losses)}. It must give a "
            f"dictionary with `loss`, each {occupied.shape}: one for each window, as `segments.total` gives."
        )
    return {name: jnp.where(occupied, weights * values, 0.0).sum() for name, values in losses.items()}


def microbatch(batch: Batch, index: Array) -> Batch:
    return jax.tree.map(lambda x: x[index], batch)


def zeros(gradient: Gradient, batch: Batch) -> tuple[Params, Metrics]:
    return optax.tree.zeros_like(jax.eval_shape(gradient, microbatch(batch, 0), jnp.zeros((), int)))


def in_turn(gradient: Gradient, batch: Batch) -> tuple[Params, Metrics]:
    if len(batch.weights) == 1:
        return gradient(microbatch(batch, 0), 0)

    def add(index: Array, sums: Any) -> Any:
        return optax.tree.add(sums, gradient(microbatch(batch, index), index))

    filled = (batch.rows.segments > 0).any((1, 2)).sum()
    return jax.lax.fori_loop(0, filled, add, zeros(gradient, batch))


def update(
    spec: ModelSpec,
    batch_size: int,
    optimizer: optax.GradientTransformation,
    remat: bool,
    most_unrolled: int,
    accumulate: Accumulate,
    state: State,
    frozen: Params,
    batch: Batch,
    inputs: StepInputs,
) -> tuple[State, Metrics]:
    """Dropout depends on the seed and the step alone, so a resumed run has no random state to restore."""
    step_key = jax.random.fold_in(jax.random.key(inputs.seed), inputs.finished)
    params, frozen = (network.unstacked(weights, most_unrolled) for weights in (state.params, frozen))

    def losses(params: Params, batch: Batch, index: Array) -> tuple[jax.Array, Metrics]:
        sums = summed_losses(spec, frozen | params, batch, jax.random.fold_in(step_key, index), remat)
        # A constant divisor gives every question the same weight, whichever update it falls in.
        means = {name: total / batch_size for name, total in sums.items()}
        return means["loss"], means

    # Jitted so that it is traced once for each shape, however often it is called.
    gradient = jax.jit(jax.grad(losses, has_aux=True))
    gradients, metrics = accumulate(functools.partial(gradient, params), batch)
    gradients = network.restacked(gradients)
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    updates = optax.tree.scale(-inputs.learning_rate, updates)
    metrics["gradient_norm"] = optax.tree.norm(gradients)
    return State(optax.apply_updates(state.params, updates), optimizer_state), metrics
