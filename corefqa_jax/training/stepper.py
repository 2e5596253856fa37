"""The core's update, compiled for a mesh, with state that is sharded from the moment that it exists."""

import functools

import jax
import numpy as np
from jax.sharding import Mesh

from corefqa_jax.core import network, optimizers, step
from corefqa_jax.core.batching.rows import Array, Batch
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec, Optimizer, Stage
from corefqa_jax.core.step import Accumulate, Metrics, State, StepInputs
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.runtime.compilation import SEPARATE_PRODUCTS, CompilerOptions


def initial_weights(spec: ModelSpec, given: Params, seed: int, mesh: Mesh, frozen: bool = False) -> Params:
    """The weights that learn, or else the `frozen` ones, on the mesh. Those that are not given are random."""
    shardings = sharding.of_weights(network.frozen_shapes(spec) if frozen else network.learning_shapes(spec), mesh)
    new = {name: where for name, where in shardings.items() if name not in given}

    def draw(seed: Array) -> Params:
        return {name: w for name, w in network.random_weights(spec, jax.random.key(seed)).items() if name in new}

    drawn = jax.jit(draw, out_shardings=new)(np.int32(seed)) if new else {}
    return drawn | sharding.put_weights(((name, given[name]) for name in shardings if name in given), mesh)


@functools.cache
def _programs(
    spec: ModelSpec,
    settings: Optimizer,
    batch_size: int,
    mesh: Mesh,
    remat: bool,
    options: CompilerOptions,
    accumulate: Accumulate,
) -> tuple[State, jax.stages.Wrapped, jax.stages.Wrapped]:
    """The state's shapes, the optimiser's start, and the update. Cached, since stages and runs often share them."""
    optimizer, shapes = optimizers.build(spec, settings), network.learning_shapes(spec)
    abstract = sharding.abstract(State(shapes, jax.eval_shape(optimizer.init, shapes)), mesh)
    shardings = sharding.of_weights(abstract, mesh)
    unrolled = devices.most_unrolled(spec, mesh, remat)

    def update(state: State, frozen: Params, batch: Batch, inputs: StepInputs) -> tuple[State, Metrics]:
        return step.update(spec, batch_size, optimizer, remat, unrolled, accumulate, state, frozen, batch, inputs)

    return (
        abstract,
        # Without out_shardings, every device would hold all of Adam's moments.
        jax.jit(optimizer.init, out_shardings=shardings.optimizer),
        jax.jit(
            update,
            donate_argnums=0,
            compiler_options=dict(SEPARATE_PRODUCTS + options),
            out_shardings=(shardings, sharding.replicated(mesh)),
        ),
    )


class Stepper:
    def __init__(
        self,
        spec: ModelSpec,
        stage: Stage,
        steps: int,
        mesh: Mesh,
        remat: bool,
        frozen: Params | None = None,
        options: CompilerOptions = (),
        accumulate: Accumulate = step.in_turn,
    ) -> None:
        """A spec that has `frozen` weights needs them to take a step, but not to be compiled."""
        spec = devices.for_training(spec, mesh)
        self._spec, self._mesh, self._seed = spec, mesh, stage.seed
        self._frozen = network.rounded(frozen or {}, spec.dtype)
        self.learning_rates = optimizers.learning_rates(stage, steps)
        self.abstract, self._start, self._update = _programs(
            spec, stage.optimizer, stage.batch_size, mesh, remat, options, accumulate
        )

    @property
    def abstract_frozen(self) -> Params:
        rounded = functools.partial(network.rounded, dtype=self._spec.dtype)
        return sharding.abstract(jax.eval_shape(rounded, network.frozen_shapes(self._spec)), self._mesh)

    def start(self, params: Params) -> State:
        return State(params, self._start(params))

    def _inputs(self, finished: int) -> StepInputs:
        return StepInputs(np.int32(self._seed), np.int32(finished), self.learning_rates[finished])

    def compiled(self, batch: Batch) -> jax.stages.Compiled:
        """The update for batches like this one. It needs no weights, and the mesh's devices need not exist."""
        where = sharding.by_rows(self._mesh, leading_axes=1)
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), batch)
        frozen = self.abstract_frozen
        with jax.sharding.use_abstract_mesh(self._mesh.abstract_mesh):
            return self._update.lower(self.abstract, frozen, shapes, self._inputs(0)).compile()

    def _launch(self, state: State, batch: Batch, inputs: StepInputs) -> tuple[State, Metrics]:
        with jax.set_mesh(self._mesh):
            return self._update(state, self._frozen, sharding.put_rows(batch, self._mesh, leading_axes=1), inputs)

    def __call__(self, state: State, batch: Batch, number: int) -> tuple[State, Metrics]:
        """Launches the update that follows `number` finished ones, and does not wait for it. It consumes `state`."""
        return self._launch(state, batch, self._inputs(number))

    def trial(self, state: State, batch: Batch) -> tuple[State, Metrics]:
        """An update at a rate of 0, for its loss. It keeps the weights, and spoils the optimiser's state."""
        inputs = self._inputs(0)
        return self._launch(state, batch, inputs._replace(learning_rate=np.zeros_like(inputs.learning_rate)[()]))
