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
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.runtime.compilation import CompilerOptions
from data_prep.errors import InputError

_NOT_FINITE = "The model's outputs are not finite: its weights are damaged, or its training diverged."


@functools.cache
def _program(spec: ModelSpec, mesh: Mesh, options: CompilerOptions) -> Callable[[Params, Rows], PerToken]:
    """Cached, so that a process compiles it once for each length of row."""
    apply = functools.partial(network.apply, spec)
    return jax.jit(apply, out_shardings=sharding.replicated(mesh), compiler_options=dict(options))


@functools.partial(jax.jit, static_argnums=1)
def _merged(layers: Params, dtype: str) -> dict[str, Any]:
    with jax.default_matmul_precision("highest"):
        return network.unstacked(network.rounded(adapting.without_adapters(layers), dtype))


def _for_many_passes(spec: ModelSpec, params: Params) -> tuple[ModelSpec, dict[str, Any]]:
    """Adapters would add a tenth to each pass. They stay only if their matrices are too coarse to take them in."""
    layers = {name: weight for name, weight in params.items() if name.startswith(network.LAYERS)}
    if not spec.adapter_rank or any(weight.dtype != np.float32 for weight in layers.values()):
        return spec, network.unstacked(network.rounded(params, spec.dtype))
    # The frozen layers stay out of `_merged`, which would copy them.
    others = network.rounded({name: weight for name, weight in params.items() if name not in layers}, spec.dtype)
    return dataclasses.replace(spec, adapter_rank=0), network.unstacked(others) | _merged(layers, spec.dtype)


def _filled(row: Row) -> int:
    return sum(map(len, row))


class Forward:
    def __init__(self, spec: ModelSpec, params: Params, mesh: Mesh, options: CompilerOptions) -> None:
        with jax.set_mesh(mesh):  # In place of any that the caller has set.
            self._spec, self._weights = _for_many_passes(devices.for_answers(spec, mesh), params)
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
