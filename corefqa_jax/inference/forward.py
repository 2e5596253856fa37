"""Running windows through a network on its devices, packed into rows."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from corefqa_jax.core import adapting, network
from corefqa_jax.core.batching import packing, rows
from corefqa_jax.core.batching.rows import PerToken, Row, Rows
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.encoders.stack import MOST_UNROLLED
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.runtime.compilation import CompilerOptions
from data_prep.errors import InputError

_NOT_FINITE = "The model's outputs are not finite: its weights are damaged, or its training diverged."
_CHEAP_RANK_SHARE = 1 / 64
"""Of the width. Adapters can add a tenth to each pass, but thinner ones are not worth a second copy of their layers."""


@functools.cache
def _program(spec: ModelSpec, mesh: Mesh, options: CompilerOptions) -> Callable[[Params, Rows], PerToken]:
    """Cached, so that a process compiles it once for each length of row."""
    apply = functools.partial(network.apply, spec)
    return jax.jit(apply, out_shardings=sharding.replicated(mesh), compiler_options=dict(options))


@functools.partial(jax.jit, static_argnums=(1, 2))
def _merged(layers: Params, dtype: str, most_unrolled: int) -> dict[str, Any]:
    with jax.default_matmul_precision("highest"):
        return network.unstacked(network.rounded(adapting.without_adapters(layers), dtype), most_unrolled)


def _for_many_passes(spec: ModelSpec, params: Params, mesh: Mesh) -> tuple[ModelSpec, dict[str, Any]]:
    """Adapters are merged, unless they cost little, or their matrices are too coarse to take them in."""
    # Before it scans a stack of 16-bit layers, a CPU widens all of it, in every pass.
    widens = devices.is_cpu(mesh) and spec.dtype != "float32"
    most_unrolled = spec.architecture.layers if widens else MOST_UNROLLED
    layers = {name: weight for name, weight in params.items() if name.startswith(network.LAYERS)}
    are_cheap = spec.adapter_rank < _CHEAP_RANK_SHARE * spec.architecture.width
    prepared: dict[str, Any] = {}
    if not are_cheap and all(weight.dtype == np.float32 for weight in layers.values()):
        spec, prepared = dataclasses.replace(spec, adapter_rank=0), _merged(layers, spec.dtype, most_unrolled)
        params = {name: weight for name, weight in params.items() if name not in layers}
    for name, weight in params.items():  # One at a time, since each step may copy it.
        prepared |= jax.block_until_ready(network.unstacked(network.rounded({name: weight}, spec.dtype), most_unrolled))
    return spec, prepared


def _filled(row: Row) -> int:
    return sum(map(len, row))


class Forward:
    def __init__(self, spec: ModelSpec, params: Params, mesh: Mesh, options: CompilerOptions) -> None:
        with jax.set_mesh(mesh):  # In place of any that the caller has set.
            self._spec, self._weights = _for_many_passes(devices.for_answers(spec, mesh), params, mesh)
        self._mesh, self._program = mesh, _program(self._spec, mesh, options)

    def _launched(self, windows: Sequence[Window]) -> Iterator[tuple[list[list[Window]], PerToken]]:
        """The windows of each pass, and its outputs, which the devices may still be working on."""
        windowing = self._spec.answer_windows
        numbers = packing.pack(np.array(list(map(len, windows))), devices.packed_length(self._mesh, windowing))
        # A single question runs alone. Any other number of rows would be one more program to compile.
        is_alone = len(numbers) <= (shards := sharding.row_shards(self._mesh))
        waiting = iter(sorted(([windows[i] for i in row] for row in numbers), key=_filled, reverse=True))
        for fullest in waiting:
            length = devices.row_length(self._mesh, _filled(fullest), windowing.length)
            size = shards if is_alone else devices.rows_for_answers(self._spec, self._mesh, length)
            batch = [fullest, *itertools.islice(waiting, size - 1)]
            with jax.set_mesh(self._mesh):
                running = self._program(
                    self._weights, sharding.put_rows(rows.inputs(batch, (size, length)), self._mesh)
                )
            yield batch, running

    def __call__(self, windows: Sequence[Window]) -> Iterator[tuple[Window, PerToken]]:
        """Each window with its outputs, in any order."""
        with devices.explained_memory("Free the device, or use one with more memory."):
            # The next pass is launched first, so that the device works while this one is fetched.
            for (batch, running), _ in itertools.pairwise(itertools.chain(self._launched(windows), [([], {})])):
                outputs = jax.device_get(running)
                if not all(np.isfinite(values).all() for values in outputs.values()):
                    raise InputError(_NOT_FINITE)
                yield from rows.unpack(batch, outputs)
