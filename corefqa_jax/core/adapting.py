"""Between a plain encoder, as checkpoints hold it, and one that has shared layers, frozen layers or adapters."""

import dataclasses

import numpy as np

from corefqa_jax.core import network
from corefqa_jax.core.encoders.dense import ADAPTER_SCALE
from corefqa_jax.core.network import ENCODER, LAYERS, SHARED_LAYERS, STACKED, Params
from corefqa_jax.core.recipe import ModelSpec


def plain(spec: ModelSpec) -> ModelSpec:
    return dataclasses.replace(spec, frozen_layers=0, adapter_rank=0, shared_layers=0, bridge=False)


def divided(params: Params, spec: ModelSpec) -> Params:
    """Plain weights with their stack of layers split as `spec` has it. They hold no adapters."""
    found = dict(params)
    for name, weight in params.items():
        if name.startswith(LAYERS):
            parts = np.split(weight, [spec.shared_layers, spec.frozen_layers])
            found |= {name.replace(LAYERS, stack): part for stack, part in zip(STACKED, parts, strict=True)}
    return {name: found[name] for name in network.shapes(spec) if name in found}


def merged(params: Params, spec: ModelSpec) -> Params:
    """Plain weights: one stack of layers, with each adapter added to its matrix. Any bridge stays as it is."""
    found = dict(params)
    for module in [name.removesuffix(".down") for name in params if name.endswith(".down")]:
        change = ADAPTER_SCALE * params[f"{module}.down"] @ params[f"{module}.up"]
        found[f"{module}.kernel"] = params[f"{module}.kernel"] + change
    names = network.shapes(plain(spec))
    for name in (name for name in names if name.startswith(LAYERS)):
        parts = (name.replace(LAYERS, stack) for stack in STACKED)
        found[name] = np.concatenate([found[part] for part in parts if part in found])
    return {name: found[name] for name in (*names, *network.BRIDGE_WEIGHTS) if name in found}


def shared_part(params: Params, spec: ModelSpec) -> tuple[ModelSpec, Params]:
    """The embeddings and the shared layers, as a plain encoder of that depth."""
    shallow = dataclasses.replace(spec.architecture, layers=spec.shared_layers)
    lower = dataclasses.replace(plain(spec), architecture=shallow)
    names = [name for name in network.shapes(lower) if name.startswith(ENCODER)]
    return lower, {name: params[name.replace(LAYERS, SHARED_LAYERS)] for name in names}
