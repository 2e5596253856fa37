"""One update: gradients accumulated over microbatches, then the optimiser."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from corefqa_jax.core import network, readers
from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.rows import Array, PerToken, Rows
from corefqa_jax.core.encoders.layers import Key
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec


class State(NamedTuple):
    params: Params
    optimizer: optax.OptState


class Batch(NamedTuple):
    """Each array has a first axis of microbatches. Empty rows come last."""

    rows: Rows
    targets: PerToken


class StepInputs(NamedTuple):
    """Given as values, not compiled in, so that one program serves every seed, rate and length of run."""

    seed: Array
    finished: Array
    learning_rate: Array


def summed_loss(spec: ModelSpec, params: Params, batch: Batch, key: Key = None, remat: bool = False) -> jax.Array:
    """The sum over one microbatch's windows."""
    outputs = network.apply(spec, params, batch.rows, key, remat)
    losses = readers.get(spec.reader).loss(outputs, batch.targets, batch.rows)
    return jnp.where(segments.occupied(batch.rows.segments), losses, 0.0).sum()


def update(
    spec: ModelSpec,
    batch_size: int,
    optimizer: optax.GradientTransformation,
    remat: bool,
    state: State,
    batch: Batch,
    inputs: StepInputs,
) -> tuple[State, dict[str, jax.Array]]:
    """Dropout depends on the seed and the step alone, so a resumed run has no random state to restore."""
    step_key = jax.random.fold_in(jax.random.key(inputs.seed), inputs.finished)
    params = network.unstacked(state.params)

    def gradient(index: Array) -> tuple[jax.Array, Params]:
        microbatch = jax.tree.map(lambda x: x[index], batch)
        key = jax.random.fold_in(step_key, index)
        # A constant divisor gives every window the same weight, whichever update it falls in.
        return jax.value_and_grad(lambda p: summed_loss(spec, p, microbatch, key, remat) / batch_size)(params)

    if len(batch.rows.ids) == 1:
        loss, gradients = gradient(0)
    else:
        in_use = (batch.rows.segments > 0).any((1, 2)).sum()
        zeros = jnp.zeros(()), optax.tree.zeros_like(params)
        loss, gradients = jax.lax.fori_loop(0, in_use, lambda i, sums: optax.tree.add(sums, gradient(i)), zeros)
    gradients = network.restacked(gradients)
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    updates = optax.tree.scale(-inputs.learning_rate, updates)
    metrics = {"loss": loss, "gradient_norm": optax.tree.norm(gradients)}
    return State(optax.apply_updates(state.params, updates), optimizer_state), metrics
