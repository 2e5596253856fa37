"""Where a run's first weights come from: a pretrained encoder, or the model that `config.init` names."""

import jax
from jax.sharding import Mesh

from corefqa_jax.core import adapting, network, tasks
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
    """The settings with the model's encoder. Unless the user says otherwise, it goes on in the form that it has."""
    own, spec = stored_config.set_by_user(asked), model.spec
    encoder = {"encoder": model.base, "encoder_revision": model.encoder.revision}
    for key, value in encoder.items():
        if key in own and asked[key] != value:
            raise InputError(f"config.init brings its own encoder, {model.base}. Leave out config.{key}.")

    changes: dict[str, object] = {"layers": 0}
    both_adapt = asked["adapter_rank"] and spec.adapter_rank
    both_freeze = asked["frozen_layers"] != 0 and spec.frozen_layers
    if (both_adapt or both_freeze) and "layers" not in own:
        changes["frozen_layers"] = spec.frozen_layers
    if both_adapt and "adapter_rank" not in own:
        changes["adapter_rank"] = spec.adapter_rank
        # An adapter of a higher rank moves its matrix further at the same rate.
        for key, rate in stored_config.flattened(asked):
            if key.endswith("learning_rate"):
                changes[key] = rate * min(asked["adapter_rank"] / spec.adapter_rank, 1)
    if spec.reader == asked["reader"]:
        changes["head_width"] = spec.head_width
        changes["decoding.window_length"] = spec.decoding.window_length
    return stored_config.replaced(asked, {key: value for key, value in changes.items() if key not in own} | encoder)


def given_weights(settings: Settings, spec: ModelSpec, revision: str, model: StoredModel | None, mesh: Mesh) -> Params:
    """On the host. The weights that are not among them start at random."""
    if not model:
        return hosts.everywhere(lambda: pretrained.weights(settings["encoder"], spec, revision))
    gathered = jax.jit(lambda weights: weights, out_shardings=sharding.replicated(mesh))
    stored = jax.device_get(gathered(model.weights(mesh)))
    given = adapting.carried_over(stored, model.spec, spec)
    if any(network.is_pretrained(name, spec) for name in network.shapes(spec).keys() - given.keys()):
        # A resolver has no use for its base model's answer layer, but a reader does.
        return hosts.everywhere(lambda: pretrained.weights(model.base, spec, revision)) | given
    return given
