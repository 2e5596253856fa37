"""The mesh, and the one table of how weights lie on it.

`data` copies the weights and divides the rows. `fsdp` divides both. `model` divides each layer's heads and
MLP, so it can use more devices than an update has rows.
"""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from corefqa_jax.core.encoders.layers import BATCH_AXES, MODEL_AXIS
from corefqa_jax.core.recipe import Architecture
from data_prep.errors import InputError

AXES = (*BATCH_AXES, MODEL_AXIS)

# For the encoder. The first match wins. Layers are stacked on a first axis. What matches nothing is small, and copied.
_RULES = (
    (r"embedding$", P(None, ("fsdp", "model"))),  # By width: 50,265 words divide by almost nothing.
    (r"(query|key|value|mlp_in|mlp_gate)\.kernel$", P(None, "fsdp", "model")),
    (r"(query|key|value|mlp_in|mlp_gate)\.bias$", P(None, "model")),
    (r"(attention_out|mlp_out)\.kernel$", P(None, "model", "fsdp")),
    (r"(query|key|value|mlp_in|mlp_gate)\.down$", P(None, "fsdp", None)),  # An adapter's two sides follow its matrix's.
    (r"(query|key|value|mlp_in|mlp_gate)\.up$", P(None, None, "model")),
    (r"(attention_out|mlp_out)\.down$", P(None, "model", None)),
    (r"(attention_out|mlp_out)\.up$", P(None, None, "fsdp")),
)


def _divides(fsdp: int, model: int, shape: Architecture) -> bool:
    return not (shape.width % (fsdp * model) or shape.heads % model or shape.mlp_width % model)


def mesh_shape(
    devices: int, shape: Architecture, batch_size: int, data: int = 0, fsdp: int = 0, model: int = 0
) -> tuple[int, int, int]:
    """Fills in the axes given as 0: as little `model` as keeps every device busy, then all the `fsdp` that fits."""
    divisors = [n for n in range(1, devices + 1) if devices % n == 0]
    options = [
        (devices // (f * m), f, m)
        for f in divisors
        for m in divisors
        if devices % (f * m) == 0 and data in (0, devices // (f * m)) and fsdp in (0, f) and model in (0, m)
    ]
    asked = f"mesh.data={data}, mesh.fsdp={fsdp}, mesh.model={model}"
    if not options:
        raise InputError(f"{asked} cannot multiply to the {devices} devices found. Set an axis to 0 to fill it in.")
    options = [option for option in options if _divides(option[1], option[2], shape)]
    if not options:
        raise InputError(
            f"{asked} does not divide this encoder on {devices} devices: model must divide its {shape.heads} heads, "
            f"and fsdp times model its width of {shape.width}. Give more of the devices to mesh.data."
        )
    rows = 2 ** math.ceil(math.log2(batch_size))
    return min(options, key=lambda option: (max(option[0] * option[1], rows), option[2], option[0]))


def make_mesh(sizes: tuple[int, int, int], devices: Sequence[jax.Device] | None = None) -> Mesh:
    # jax.make_mesh refuses an axis that cuts across a slice's own, as 16 x 16 does on a v4's 4 x 8 x 8.
    grid = mesh_utils.create_device_mesh(sizes, devices, allow_split_physical_axes=True)
    return Mesh(grid, AXES, (AxisType.Auto,) * len(AXES))


def row_shards(mesh: Mesh) -> int:
    """Into how many parts the mesh divides a batch's rows."""
    return math.prod(mesh.shape[axis] for axis in BATCH_AXES)


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, P())


def by_rows(mesh: Mesh, leading_axes: int = 0) -> NamedSharding:
    return NamedSharding(mesh, P(*(None for _ in range(leading_axes)), BATCH_AXES))


def of_weights(tree: Any, mesh: Mesh) -> Any:
    """A sharding for each leaf of the weights, or of an optimiser state, whose moments bear the weights' names."""

    def rule(path: tuple[Any, ...], weight: Any) -> NamedSharding:
        name = str(getattr(path[-1], "key", ""))
        if name.startswith("heads."):  # A user's own may have any name and shape.
            divides = name.endswith("kernel") and not weight.shape[0] % (mesh.shape["fsdp"] * mesh.shape["model"])
            return NamedSharding(mesh, P(("fsdp", "model"), None) if divides else P())
        return NamedSharding(mesh, next((spec for pattern, spec in _RULES if re.search(pattern, name)), P()))

    return jax.tree.map_with_path(rule, tree)


def abstract(tree: Any, mesh: Mesh) -> Any:
    """The shapes of weights or state, each with its sharding."""
    return jax.tree.map(lambda x, s: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=s), tree, of_weights(tree, mesh))


def put(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
    """Sends each of this host's devices its own slice, and nothing else."""
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])


def put_rows(arrays: Any, mesh: Mesh, leading_axes: int = 0) -> Any:
    return jax.tree.map(lambda array: put(array, by_rows(mesh, leading_axes)), arrays)


def put_weights(weights: Iterable[tuple[str, np.ndarray]], mesh: Mesh) -> dict[str, jax.Array]:
    """One at a time, so that the host need not hold them all."""
    return {name: put(w, of_weights({name: w}, mesh)[name]).block_until_ready() for name, w in weights}
