"""The model as JAX sees it: its weights, batches, logits, loss and decoder, for training code of your own."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from corefqa_jax.core import network, step
from corefqa_jax.core.batching import packing, segments
from corefqa_jax.core.batching import rows as row_arrays
from corefqa_jax.core.batching.rows import Batch, PerToken
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.encoders.layers import Key
from corefqa_jax.core.network import Params
from corefqa_jax.core.readers.decoding import Prediction, Span
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.inference import loading
from corefqa_jax.inference.model import Model
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.runtime.layout import Layout
from corefqa_jax.storage import exports, models
from corefqa_jax.storage.models import Origin
from corefqa_jax.storage.tokens import Tokenizer
from corefqa_jax.training import feed, material, run_plan, settings, stepper
from data_prep.common import limits
from data_prep.common.locations import PathLike
from data_prep.errors import InputError

__all__ = ["FlaxModel", "Prediction", "Span", "load", "segments"]


@functools.partial(jax.tree_util.register_dataclass, data_fields=["params", "frozen"], meta_fields=["spec", "_source"])
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FlaxModel:
    """A pytree. Pass it to a jitted function as an argument, or its frozen weights are compiled in as constants.

    Attributes:
        params: The weights that learn, by dotted name.
        frozen: The others.
    """

    params: Params
    frozen: Params
    spec: ModelSpec
    _source: Model

    def batches(self, examples: Any, rows: int = 4, seed: int = 0) -> Iterator[Batch]:
        """One pass over the examples, packed into batches of one shape.

        Args:
            examples: What `data_prep.read` takes or, for a resolver, a corpus's name or path.
            rows: Of a batch. A question's joined windows share a batch, so at most that many of them are read.
            seed: Of their order.
        """
        limits.check_count(rows, "rows", 1)
        limits.check_count(seed, "seed", 0)
        windows = dataclasses.replace(self.spec.windows, most=min(self.spec.windows.most, rows))
        spec, layout = dataclasses.replace(self.spec, windows=windows), Layout(microbatches=1, rows=rows)
        dataset = material.of(spec.reader).read(examples, None)
        # With the whole set as its batch, an epoch is one update, whose passes are the batches.
        stage = Stage(datasets=(dataset.name,), batch_size=2**31 - 1, seed=seed)
        data = feed.Feed(spec, stage, {dataset.name: dataset}, self._source.tokenizer.with_spec(spec), {})
        laid = layout.laid(spec, data.rows(0))
        for first in range(0, len(laid), rows):
            packed = [row for row in laid[first : first + rows] if row]
            yield step.microbatch(feed.batch_of(data.spec, packed, layout), 0)

    def apply(self, params: Params, batch: Batch, key: Key = None) -> PerToken:
        """The heads' logits, each [rows, tokens, ...]. With a key, dropout is on."""
        by_row = PartitionSpec(jax.typeof(batch.rows.ids).sharding.spec[0])
        return _on_any_mesh(network.apply, by_row, self.spec, self._with_frozen(params), batch.rows, key)

    def loss(self, params: Params, batch: Batch, key: Key = None) -> jax.Array:
        """The mean over the batch's questions, or over its windows if those are not joined."""
        return _on_any_mesh(_mean_loss, PartitionSpec(), self.spec, self._with_frozen(params), batch, key)

    def decode(self, examples: Any, logits_of: Callable[[Batch], PerToken], rows: int = 4) -> list[Any]:
        """Each example's answer or clusters. `logits_of` gets batches of all their windows, without targets."""
        limits.check_count(rows, "rows", 1)
        windows, decode = material.of(self.spec.reader).to_decode(self._source, examples)
        lengths = np.array(list(map(len, windows)), int)
        longest = min(self.spec.answer_windows.length, feed.fitted_length(lengths.max(initial=0)))
        packed = [[windows[number] for number in row] for row in packing.pack(lengths, longest)]
        outputs: dict[Window, PerToken] = {}
        for first in range(0, len(packed), rows):
            own = packed[first : first + rows]
            batch = Batch(row_arrays.inputs(own, (rows, longest)), {}, np.zeros((rows, longest), np.float32))
            outputs.update(row_arrays.unpack(own, jax.device_get(logits_of(batch))))
        return decode(outputs)

    def with_params(self, params: Params) -> Model:
        """What `corefqa_jax.load` gives, with these weights: it can `answer` and `resolve`, and be evaluated."""
        weights = sharding.put_weights(jax.device_get(self._with_frozen(params)).items(), self._source.mesh)
        return dataclasses.replace(self._source, params=weights)

    def _with_frozen(self, params: Params) -> Params:
        """NNX matches weights by their order alone, so it would take a misnamed one for another."""
        if not isinstance(params, Mapping):
            raise InputError(f"params must be a dictionary like model.params, and is {params!r:.60}.")
        weights = self.frozen | dict(params)
        given = {name: np.shape(weight) for name, weight in weights.items()}
        needed = {name: weight.shape for name, weight in network.shapes(self.spec).items()}
        for name in given | needed:
            if given.get(name) != needed.get(name):
                raise InputError(
                    f"params has {given.get(name, 'nothing')} for {name}, where this model has "
                    f"{needed.get(name, 'nothing')}. Give the names and shapes of model.params."
                )
        return weights


def _mean_loss(spec: ModelSpec, weights: Params, batch: Batch, key: Key) -> jax.Array:
    return step.summed_losses(spec, weights, batch, key)["loss"] / segments.Questions(batch.rows).counted.sum().clip(1)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _on_any_mesh(function: Callable[..., Any], result: PartitionSpec, spec: ModelSpec, *arrays: Any) -> Any:
    """Explicit axes, which `jax.make_mesh` gives by default, would need a sharding stated for each product."""
    call = functools.partial(function, spec)
    for array in jax.tree.leaves(arrays):
        if (mesh := jax.typeof(array).sharding.mesh).explicit_axes:
            return jax.sharding.auto_axes(call, axes=mesh.explicit_axes, out_sharding=NamedSharding(mesh, result))(
                *arrays
            )
    return call(*arrays)


def _from_config(config: ConfigDict, mesh: jax.sharding.Mesh) -> tuple[ModelSpec, Tokenizer, Origin, Params]:
    config = copy.deepcopy(config)
    config.data.train = config.data.train or "examples"  # A stage must name a set, though none is read.
    plan = run_plan.without_data(settings.resolve(config))
    draw = functools.partial(stepper.initial_weights, plan.spec, plan.given_weights(mesh), config.seed, mesh)
    return plan.spec, plan.tokenizer, plan.inherited, draw(frozen=False) | draw(frozen=True)


def _from_stored(stored: models.StoredModel, mesh: jax.sharding.Mesh) -> tuple[ModelSpec, Tokenizer, Origin, Params]:
    stored.refuse_retired()
    return stored.spec, Tokenizer(stored.encoder.tokenizer, stored.spec), stored.origin, stored.weights(mesh)


def load(source: PathLike | ConfigDict = exports.READY, *, reader: str | None = None) -> FlaxModel:
    """From anything that `corefqa_jax.load` opens, or from a config, whose new layers then start at random."""
    mesh = sharding.make_mesh((1, 1, 1), jax.local_devices()[:1])
    with jax.set_mesh(mesh):  # In place of any that the caller has set.
        spec, tokenizer, origin, weights = (
            _from_config(source, mesh)
            if isinstance(source, ConfigDict)
            else _from_stored(models.find(source, reader), mesh)
        )
    # Committed to no device, the weights go wherever the user's own code puts them.
    frozen = jax.device_put(jax.device_get(weights))
    params = {name: frozen.pop(name) for name in network.learning_shapes(spec)}
    # The user changes its weights, so it lacks their identity and their calibration.
    own = loading.class_for(spec)(spec, {}, tokenizer, loading.copies(), dataclasses.replace(origin, weights=""))
    # Our fused kernels are divided over our own mesh's axes, and plain attention suits any.
    spec = dataclasses.replace(spec, attention="plain", dtype=devices.dtype(spec, mesh))
    return FlaxModel(params, frozen, spec, own)
