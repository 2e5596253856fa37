"""Between our weights and a Hugging Face checkpoint's tensors. Those hold a plain encoder and its span head."""

import collections
from collections.abc import Callable, Iterator

import numpy as np

from corefqa_jax.core import encoders, network
from corefqa_jax.core.encoders import Theirs
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import Architecture, ModelSpec
from data_prep.errors import InputError

Readers = dict[str, Callable[[], np.ndarray]]
"""For each tensor of a checkpoint, what reads it."""


def tensors_of(weight: str, shape: Architecture) -> tuple[Theirs, list[str]]:
    """Its module in a checkpoint, and the tensors that hold it: one for each layer that has it, if it is stacked."""
    (module, kind), family = weight.rsplit(".", 1), encoders.get(shape.family)
    if weight.startswith(network.SPAN_HEAD):
        theirs = family.ANSWER_MODULES[module.removeprefix(network.SPAN_HEAD)]
    else:
        theirs = family.MODULES[module.removeprefix(network.ENCODER)]
    name = f"{theirs.name}.{'bias' if kind == 'bias' else 'weight'}"
    layers = range(theirs.first_layer, shape.layers)
    return theirs, list(map(name.format, layers)) if weight.startswith(network.STACKED) else [name]


def from_theirs(readers: Readers, spec: ModelSpec, checkpoint: str) -> Iterator[tuple[str, np.ndarray]]:
    """The weights that a checkpoint gives, in fp32. Its tensors' names have lost any prefix for the encoder."""
    for ours, expected in network.shapes(spec).items():
        if not network.is_pretrained(ours, spec):
            continue
        theirs, names = tensors_of(ours.replace(network.FROZEN_LAYERS, network.LAYERS), spec.architecture)
        is_stacked = ours.startswith(network.STACKED)
        weight = np.empty(expected.shape, np.float32)
        first = spec.frozen_layers if ours.startswith(network.LAYERS) else 0
        for layer, part in enumerate(weight if is_stacked else [weight], first):
            if layer < theirs.first_layer:
                part[...] = 1
                continue
            if (name := names[layer - theirs.first_layer]) not in readers:
                raise InputError(f"{checkpoint} lacks the weight {name}. Download or save the model again.")
            whole = readers[name]().T if ours.endswith(".kernel") else readers[name]()
            if whole.shape != (implied := (*part.shape[:-1], part.shape[-1] * theirs.parts)):
                raise InputError(f"{checkpoint}: {name} has shape {whole.shape}, but config.json implies {implied}.")
            part[...] = np.split(whole, theirs.parts, -1)[theirs.part]
        yield ours, weight


def to_theirs(params: Params, shape: Architecture, prefix: str) -> dict[str, np.ndarray]:
    """The way back. `prefix` is the encoder's, such as "roberta."."""
    parts: dict[str, dict[int, np.ndarray]] = collections.defaultdict(dict)
    for ours, weight in params.items():
        theirs, names = tensors_of(ours, shape)
        by_layer = weight[theirs.first_layer :] if ours.startswith(network.STACKED) else [weight]
        for name, part in zip(names, by_layer, strict=True):
            own_name = prefix + name if ours.startswith(network.ENCODER) else name
            parts[own_name][theirs.part] = part.T if ours.endswith(".kernel") else part
    return {name: np.concatenate([own[part] for part in sorted(own)]) for name, own in parts.items()}
