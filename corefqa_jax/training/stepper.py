"""The core's update, compiled for a mesh, with state that is sharded from the moment that it exists."""

import functools

import jax
import numpy as np
from jax.sharding import Mesh

from corefqa_jax.core import network, optimizers, step
from corefqa_jax.core.batching.rows import Array
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec, Optimizer, Stage
from corefqa_jax.core.step import Batch, State, StepInputs
from corefqa_jax.runtime import devices, sharding


def initial_weights(spec: ModelSpec, given: Params, seed: int, mesh: Mesh) -> Params:
    """The given weights on the mesh, and random ones for all the others."""
    shardings = sharding.of_weights(network.shapes(spec), mesh)
    new = {name: where for name, where in shardings.items() if name not in given}

    def draw(seed: Array) -> Params:
        return {name: w for name, w in network.random_weights(spec, jax.random.key(seed)).items() if name in new}

    drawn = jax.jit(draw, out_shardings=new)(np.int32(seed)) if new else {}
    return drawn | sharding.put_weights(given, mesh)


@functools.cache
def _programs(
    spec: ModelSpec, settings: Optimizer, batch_size: int, mesh: Mesh, remat: bool
) -> tuple[State, jax.stages.Wrapped, jax.stages.Wrapped]:
    """The state's shapes, the optimiser's start, and the update. Cached, since stages and runs often share them."""
    optimizer, shapes = optimizers.build(spec, settings), network.shapes(spec)
    abstract = sharding.abstract(State(shapes, jax.eval_shape(optimizer.init, shapes)), mesh)
    shardings = sharding.of_weights(abstract, mesh)

    def update(state: State, batch: Batch, inputs: StepInputs) -> tuple[State, dict[str, jax.Array]]:
        return step.update(spec, batch_size, optimizer, remat, state, batch, inputs)

    return (
        abstract,
        # Without out_shardings, every device would hold all of Adam's moments.
        jax.jit(optimizer.init, out_shardings=shardings.optimizer),
        jax.jit(update, donate_argnums=0, out_shardings=(shardings, sharding.replicated(mesh))),
    )


class Stepper:
    def __init__(self, spec: ModelSpec, stage: Stage, steps: int, mesh: Mesh, remat: bool) -> None:
        self._mesh, self._seed = mesh, stage.seed
        self.learning_rates = optimizers.learning_rates(stage, steps)
        self.abstract, self._start, self._update = _programs(
            devices.with_kernel(spec, mesh), stage.optimizer, stage.batch_size, mesh, remat
        )

    def start(self, params: Params) -> State:
        return State(params, self._start(params))

    def _inputs(self, finished: int) -> StepInputs:
        return StepInputs(np.int32(self._seed), np.int32(finished), self.learning_rates[finished])

    def compiled(self, batch: Batch) -> jax.stages.Compiled:
        """The update for batches like this one. It needs no weights, and the mesh's devices need not exist."""
        where = sharding.by_rows(self._mesh, leading_axes=1)
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), batch)
        with jax.sharding.use_abstract_mesh(self._mesh.abstract_mesh):
            return self._update.lower(self.abstract, shapes, self._inputs(0)).compile()

    def __call__(self, state: State, batch: Batch, number: int) -> tuple[State, dict[str, jax.Array]]:
        """Launches the update that follows `number` finished ones, and does not wait for it. It consumes `state`."""
        with jax.set_mesh(self._mesh):
            batch = jax.tree.map(lambda x: sharding.put(x, sharding.by_rows(self._mesh, leading_axes=1)), batch)
            return self._update(state, batch, self._inputs(number))
