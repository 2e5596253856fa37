"""Where a run's first weights come from: a pretrained encoder, or the model that `config.init` names."""

import jax
from jax.sharding import Mesh

from corefqa_jax.core import adapting, tasks
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.runtime import hosts, sharding
from corefqa_jax.storage import exports, models, pretrained, stored_config
from corefqa_jax.storage.models import StoredModel
from corefqa_jax.storage.run_folder import Init
from corefqa_jax.storage.stored_config import Settings
from data_prep.errors import InputError


def find(settings: Settings) -> StoredModel:
    name = settings["init"]
    if name == exports.READY and models.is_shipped(name) and settings["reader"] == tasks.RESOLVER:
        name = exports.READY_RESOLVER
    model = models.find(name, settings["reader"])
    model.refuse_retired()
    return model


def record(settings: Settings, model: StoredModel) -> Init:
    identity = model.identity()
    return {"name": settings["init"], "identity": identity, "experiment": model.experiment or identity}


def inherited(asked: Settings, model: StoredModel) -> Settings:
    """The settings with the model's encoder and, where both have adapters, its own, unless the user set others."""
    own, spec = stored_config.set_by_user(asked), model.spec
    if "encoder" in own and asked["encoder"] != model.base:
        raise InputError(f"config.init brings its own encoder, {model.base}. Leave out config.encoder.")
    changes: dict[str, object] = {"layers": 0}
    if asked["adapter_rank"] and spec.adapter_rank and own.isdisjoint(("adapter_rank", "frozen_layers", "layers")):
        changes |= {"adapter_rank": spec.adapter_rank, "frozen_layers": spec.frozen_layers}
        # An adapter of a higher rank moves its matrix further at the same rate.
        rates = (each for each in stored_config.flattened(asked) if each[0].endswith("learning_rate"))
        changes |= {key: rate * asked["adapter_rank"] / spec.adapter_rank for key, rate in rates}
        if spec.reader == asked["reader"]:
            changes["decoding.window_length"] = spec.decoding.window_length
    changes = {key: value for key, value in changes.items() if key not in own}
    return stored_config.replaced(asked, changes | {"encoder": model.base, "encoder_revision": model.encoder.revision})


def given_weights(settings: Settings, spec: ModelSpec, revision: str, model: StoredModel | None, mesh: Mesh) -> Params:
    """On the host. The weights that are not among them start at random."""
    if not model:
        return hosts.everywhere(lambda: pretrained.weights(settings["encoder"], spec, revision))
    gathered = jax.jit(lambda weights: weights, out_shardings=sharding.replicated(mesh))
    stored = jax.device_get(gathered(model.weights(mesh)))
    return adapting.carried_over(stored, model.spec, spec)
