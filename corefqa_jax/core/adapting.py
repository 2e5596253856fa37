"""Between a plain encoder, as checkpoints hold it, and one that has frozen layers or adapters."""

import dataclasses

import numpy as np

from corefqa_jax.core import network
from corefqa_jax.core.encoders.dense import ADAPTER_SCALE
from corefqa_jax.core.network import FROZEN_LAYERS, LAYERS, Params
from corefqa_jax.core.recipe import ModelSpec


def plain(spec: ModelSpec) -> ModelSpec:
    return dataclasses.replace(spec, frozen_layers=0, adapter_rank=0)


def divided(params: Params, spec: ModelSpec) -> Params:
    """Plain weights with their stack of layers split as `spec` has it. They hold no adapters."""
    found = dict(params)
    for name, weight in params.items():
        if name.startswith(LAYERS):
            found[name.replace(LAYERS, FROZEN_LAYERS)], found[name] = np.split(weight, [spec.frozen_layers])
    return {name: found[name] for name in network.shapes(spec) if name in found}


def merged(params: Params, spec: ModelSpec) -> Params:
    """The plain weights that compute the same: one stack of layers, with each adapter added to its matrix."""
    found = dict(params)
    for module in [name.removesuffix(".down") for name in params if name.endswith(".down")]:
        change = ADAPTER_SCALE * params[f"{module}.down"] @ params[f"{module}.up"]
        found[f"{module}.kernel"] = params[f"{module}.kernel"] + change
    for lower in [name for name in params if name.startswith(FROZEN_LAYERS)]:
        name = lower.replace(FROZEN_LAYERS, LAYERS)
        found[name] = np.concatenate([found[each] for each in (lower, name) if each in found])
    return {name: found[name] for name in network.shapes(plain(spec))}
