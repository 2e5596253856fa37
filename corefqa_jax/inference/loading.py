"""Opening a model: the ready one, a run folder, an exported folder, or a Hugging Face extractive-QA checkpoint."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping

import jax
from jax.sharding import Mesh

from corefqa_jax.core import tasks
from corefqa_jax.core.batching.rows import Array
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.inference.model import Model
from corefqa_jax.inference.resolver import Resolver
from corefqa_jax.runtime import sharding
from corefqa_jax.storage import exports, models, pretrained
from corefqa_jax.storage.models import StoredModel
from corefqa_jax.storage.tokens import Tokenizer
from data_prep.common.locations import PathLike


class _OnFirstUse(collections.UserDict[str, Array]):
    """Weights that are read only when something asks for one."""

    def __init__(self, read: Callable[[], Params]) -> None:
        self._read = read

    @functools.cached_property
    def data(self) -> Params:  # type: ignore[override]
        return self._read()


def class_for(spec: ModelSpec) -> type[Model]:
    return Resolver if spec.reader == tasks.RESOLVER else Model


def on_mesh(stored: StoredModel, mesh: Mesh, lazily: bool = False) -> Model:
    if stored.retired:
        from corefqa_jax.older import models as older

        return older.load(stored, mesh)
    params: Mapping[str, Array] = _OnFirstUse(lambda: stored.weights(mesh)) if lazily else stored.weights(mesh)
    tokenizer = Tokenizer(stored.encoder.tokenizer, stored.spec)
    return class_for(stored.spec)(stored.spec, params, tokenizer, mesh, stored.origin, scales=stored.scales)


def copies() -> Mesh:
    """A copy of the weights on each device."""
    return sharding.make_mesh((jax.device_count(), 1, 1))


def load(model: PathLike = exports.READY, *, reader: str | None = None) -> Model:
    """Opens a run folder, an exported folder, or a Hugging Face extractive-QA model, with a copy on each device.

    With no argument, it is the ready model, and "ready-large" has a larger reader. They know English only, and each
    downloads its base model once. They share a resolver, which fetches `ready`'s base model when it is first used.
    A model with a reader of your own opens only if `reader` names that module.
    """
    stored, mesh = models.find(model, reader), copies()
    if not models.is_ready_reader(model):
        return on_mesh(stored, mesh)
    pretrained.weight_files(stored.base, stored.encoder.revision)  # Whoever loads it may mean to go offline afterwards.
    resolver = functools.cache(lambda: on_mesh(models.shipped(exports.READY_RESOLVER), mesh, lazily=True))
    return dataclasses.replace(on_mesh(stored, mesh, lazily=True), resolver=resolver)
