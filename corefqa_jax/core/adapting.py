"""Between a plain encoder, as checkpoints hold it, and one that has frozen layers or adapters."""

import dataclasses

import numpy as np

from corefqa_jax.core import network
from corefqa_jax.core.encoders.dense import ADAPTER_SCALE
from corefqa_jax.core.network import FROZEN_LAYERS, LAYERS, STACKED, Params
from corefqa_jax.core.recipe import ModelSpec


def plain(spec: ModelSpec) -> ModelSpec:
    return dataclasses.replace(spec, frozen_layers=0, adapter_rank=0)


def divided(params: Params, spec: ModelSpec) -> Params:
    """Plain weights with their stack of layers split as `spec` has it, less any that it lacks. None is an adapter."""
    found = dict(params)
    for name, weight in params.items():
        if name.startswith(LAYERS):
            found[name.replace(LAYERS, FROZEN_LAYERS)] = weight[: spec.frozen_layers]
            found[name] = weight[spec.frozen_layers : spec.architecture.layers]
    return {name: found[name] for name in network.shapes(spec) if name in found}


def without_adapters(params: Params) -> Params:
    """Each is added to its matrix."""
    found = {name: weight for name, weight in params.items() if not network.is_adapter(name)}
    for module in [name.removesuffix(".down") for name in params if name.endswith(".down")]:
        change = ADAPTER_SCALE * params[f"{module}.down"] @ params[f"{module}.up"]
        found[f"{module}.kernel"] = params[f"{module}.kernel"] + change
    return found


def merged(params: Params, spec: ModelSpec) -> Params:
    """Plain weights: one stack of layers, and no adapters."""
    found = without_adapters(params)
    names = network.shapes(plain(spec))
    for name in (name for name in names if name.startswith(LAYERS)):
        parts = (name.replace(LAYERS, stack) for stack in STACKED)
        found[name] = np.concatenate([found[part] for part in parts if part in found])
    return {name: found[name] for name in names}


def carried_over(params: Params, old: ModelSpec, new: ModelSpec) -> Params:
    """The weights that a model of the `new` spec can start from. Adapters that do not fit it are merged."""
    layouts = {(spec.architecture.layers, spec.frozen_layers, spec.adapter_rank) for spec in (old, new)}
    if len(layouts) > 1:
        params = divided(merged(params, old), new)
    shapes = network.shapes(new)
    return {name: weight for name, weight in params.items() if name in shapes and weight.shape == shapes[name].shape}
