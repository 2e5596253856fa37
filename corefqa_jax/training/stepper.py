"""The core's update, compiled for a mesh, with state that is sharded from the moment that it exists."""

import jax
import numpy as np
from jax.sharding import Mesh

from corefqa_jax.core import network, optimizers, step
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.core.rows import Array
from corefqa_jax.core.step import Batch, State
from corefqa_jax.runtime import sharding


def initial_weights(spec: ModelSpec, given: Params, seed: int, mesh: Mesh) -> Params:
    """The given weights on the mesh, and random ones for all the others."""
    shardings = sharding.of_weights(network.shapes(spec), mesh)
    new = {name: where for name, where in shardings.items() if name not in given}

    def draw(key: jax.Array) -> Params:
        return {name: weight for name, weight in network.random_weights(spec, key).items() if name in new}

    drawn = jax.jit(draw, out_shardings=new)(jax.random.key(seed)) if new else {}
    return drawn | sharding.put_weights(given, mesh)


class Stepper:
    def __init__(self, spec: ModelSpec, stage: Stage, steps: int, mesh: Mesh, remat: bool) -> None:
        self._mesh = mesh
        self._optimizer = optimizers.build(spec, stage, steps)
        shapes = network.shapes(spec)
        self.abstract: State = sharding.abstract(State(shapes, jax.eval_shape(self._optimizer.init, shapes)), mesh)
        self._shardings: State = sharding.of_weights(self.abstract, mesh)

        def update(state: State, batch: Batch, number: Array) -> tuple[State, dict[str, jax.Array]]:
            return step.update(spec, stage, self._optimizer, remat, state, batch, number)

        self._update = jax.jit(update, donate_argnums=0, out_shardings=(self._shardings, sharding.replicated(mesh)))

    def start(self, params: Params) -> State:
        # Without out_shardings, every device would hold all of Adam's moments.
        return State(params, jax.jit(self._optimizer.init, out_shardings=self._shardings.optimizer)(params))

    def compiled(self, batch: Batch) -> jax.stages.Compiled:
        """The update for batches like this one. It needs no weights, and the mesh's devices need not exist."""
        where = sharding.by_rows(self._mesh, leading_axes=1)
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), batch)
        with jax.sharding.use_abstract_mesh(self._mesh.abstract_mesh):
            return self._update.lower(self.abstract, shapes, jax.ShapeDtypeStruct((), np.int32)).compile()

    def __call__(self, state: State, batch: Batch, number: int) -> tuple[State, dict[str, jax.Array]]:
        """Launches the update that follows `number` finished ones. It consumes `state`."""
        with jax.set_mesh(self._mesh):
            batch = jax.tree.map(lambda x: sharding.put(x, sharding.by_rows(self._mesh, leading_axes=1)), batch)
            return self._update(state, batch, np.int32(number))
