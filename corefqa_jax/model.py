"""The model as JAX sees it: its weights, batches, logits, loss and decoder, for training code of your own."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from corefqa_jax.core import network, step
from corefqa_jax.core.batching import packing
from corefqa_jax.core.batching import rows as row_arrays
from corefqa_jax.core.batching import segments as segments
from corefqa_jax.core.batching.rows import Batch, PerToken, Row
from corefqa_jax.core.encoders.layers import Key
from corefqa_jax.core.network import Params
from corefqa_jax.core.readers.decoding import Prediction as Prediction
from corefqa_jax.core.readers.decoding import Span as Span
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.inference import loading
from corefqa_jax.inference.model import Model
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.runtime.layout import Layout
from corefqa_jax.storage import models
from corefqa_jax.storage.tokens import Tokenizer
from corefqa_jax.training import feed, material, run_plan, settings, stepper
from data_prep.common.locations import PathLike
from data_prep.errors import InputError


@functools.partial(jax.tree_util.register_dataclass, data_fields=["params", "frozen"], meta_fields=["spec", "_source"])
@dataclasses.dataclass(frozen=True, repr=False)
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

    def batches(self, examples: Any, rows: int = 4, seed: int | None = 0) -> Iterator[Batch]:
        """One pass over the examples, packed into batches of one shape: `rows` rows of `windows.length` tokens.

        Args:
            examples: What `data_prep.read` takes or, for a resolver, a corpus.
            rows: A question's joined windows share a batch, so at most that many of them are read.
            seed: Of their order. With None, every window is there in order, without targets, as `decode` needs.
        """
        if rows < 1:
            raise InputError(f"rows must be at least 1, and is {rows}.")
        length, own = self.spec.windows.length, material.of(self.spec.reader)
        if seed is None:
            for packed in self._to_decode(own.to_decode(self._source, examples)[0], rows):
                inputs = row_arrays.inputs(packed, (rows, length))
                yield Batch(inputs, {}, np.zeros((rows, length), np.float32))
            return
        windows = dataclasses.replace(self.spec.windows, most=min(self.spec.windows.most, rows))
        spec, dataset = dataclasses.replace(self.spec, windows=windows), own.read(examples, None)
        # With the whole set as its batch, an epoch is one update, whose passes are the batches.
        stage = Stage(datasets=(dataset.name,), batch_size=2**31 - 1, epochs=1, seed=seed)
        data = feed.Feed(spec, stage, {dataset.name: dataset}, self._source.tokenizer.with_spec(spec), {})
        laid = Layout(1, rows).laid(spec, data.rows(0))
        for first in range(0, len(laid), rows):
            packed = [row for row in laid[first : first + rows] if row]
            yield step.microbatch(feed.batch_of(data.spec, packed, Layout(1, rows)), 0)

    def apply(self, params: Params, batch: Batch, key: Key = None) -> PerToken:
        """The heads' logits, each [rows, tokens, ...]. With a key, dropout is on."""
        return network.apply(self.spec, self.frozen | params, batch.rows, key)

    def loss(self, params: Params, batch: Batch, key: Key = None) -> jax.Array:
        """The mean over the batch's questions."""
        questions = (batch.rows.positions == 0) & (batch.rows.segments > 0) & ~batch.rows.continues
        return step.summed_losses(self.spec, self.frozen | params, batch, key)["loss"] / jnp.maximum(questions.sum(), 1)

    def decode(self, examples: Any, logits: Iterable[PerToken]) -> list[Any]:
        """Each example's answer or clusters, from the logits of each of `batches(examples, seed=None)`."""
        windows, decode = material.of(self.spec.reader).to_decode(self._source, examples)
        given = list(map(jax.device_get, logits))
        batches = list(self._to_decode(windows, len(next(iter(given[0].values()))) if given else 1))
        if len(batches) != len(given):
            raise InputError("decode takes the logits of each of batches(examples, seed=None), in order.")
        return decode(dict(itertools.chain(*map(row_arrays.unpack, batches, given))))

    def with_params(self, params: Params) -> Model:
        """What `corefqa_jax.load` gives, with these weights: it can `answer` and `resolve`, and be evaluated."""
        weights = sharding.put_weights(jax.device_get(self.frozen | params), self._source.mesh)
        origin = dataclasses.replace(self._source.origin, weights="", dev_checksum="")
        return dataclasses.replace(self._source, params=weights, origin=origin, scales={})

    def _to_decode(self, windows: Sequence[Any], rows: int) -> Iterator[list[Row]]:
        numbers = packing.pack(np.array(list(map(len, windows)), int), self.spec.windows.length)
        packed: list[Row] = [[windows[number] for number in row] for row in numbers]
        return (packed[first : first + rows] for first in range(0, len(packed), rows))


def load(source: PathLike | ConfigDict = "ready", *, reader: str | None = None) -> FlaxModel:
    """From anything that `corefqa_jax.load` opens, or from a config, whose new layers then start at random."""
    mesh = sharding.make_mesh((1, 1, 1), jax.local_devices()[:1])
    if isinstance(source, ConfigDict):
        plan = run_plan.without_data(settings.resolve(source))
        spec, tokenizer, origin, given = plan.spec, plan.tokenizer, plan.inherited, plan.given_weights(mesh)
        weights = stepper.initial_weights(spec, given, source.seed, mesh)
        weights |= stepper.initial_weights(spec, given, source.seed, mesh, frozen=True)
    else:
        stored = models.find(source, reader)
        stored.refuse_retired()
        spec, origin, weights = stored.spec, stored.origin, stored.weights(mesh)
        tokenizer = Tokenizer(stored.encoder.tokenizer, spec)
    # Committed to no device, the weights go wherever the user's own code puts them.
    weights = {name: jnp.asarray(np.asarray(weight)) for name, weight in weights.items()}
    params = {name: weights.pop(name) for name in network.learning_shapes(spec)}
    own = loading.class_for(spec)(spec, {}, tokenizer, loading.copies(), origin)
    # Our fused kernels are divided over our own mesh's axes, and plain attention suits any.
    return FlaxModel(
        params, weights, dataclasses.replace(spec, attention="plain", dtype=devices.dtype(spec, mesh)), own
    )
