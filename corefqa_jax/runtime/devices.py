"""What suits the hardware, and what to tell the user about it."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import logging
import os
import pathlib
from collections.abc import Iterable, Iterator

import jax
import jax.numpy as jnp
import psutil
from jax.sharding import Mesh

from corefqa_jax.core import network
from corefqa_jax.core.encoders.attention import has_pallas
from corefqa_jax.core.encoders.stack import MOST_UNROLLED
from corefqa_jax.core.recipe import NO_DROPOUT, ModelSpec, Windows
from corefqa_jax.runtime import sharding
from corefqa_jax.schema import Precision
from data_prep.errors import InputError

KERNEL_BLOCK = 128
"""A fused kernel takes rows whose length is a multiple of this."""

CPU_PACKED_LENGTH = 512
"""A CPU runs rows at several lengths, and in a fuller one would only pay for the attention between two long windows."""

_CPU_INFO = pathlib.Path("/proc/cpuinfo")
_CUDA_EXTRAS = {"cuda": ("jax-cuda13-plugin", 580), "cuda12": ("jax-cuda12-plugin", 525)}
"""Each one's package, and the least NVIDIA driver that it needs."""
_TOKENS_A_PASS = 8192  # For answers. This many keep an accelerator busy.
_LONG_ROW = 1024
_LEAST_DEVICE_BYTES = 16 * 10**9  # For a device that does not say.
_ROOM_TO_WORK = 1.5  # Times what a pass saves.

_log = logging.getLogger(__name__)


def _accelerator_present() -> bool:
    return any(any(pathlib.Path("/dev").glob(pattern)) for pattern in ("nvidia[0-9]*", "accel[0-9]*"))


def _nvidia_driver() -> int | None:
    version = pathlib.Path("/sys/module/nvidia/version")
    return int(version.read_text().split(".")[0]) if version.exists() else None


def why_no_accelerator(driver: int | None, installed: Iterable[str]) -> str:
    """From the major version of any NVIDIA driver, and the names of the installed packages."""
    names = {name.replace("_", "-") for name in installed if name}
    has = [extra for extra, (plugin, _) in _CUDA_EXTRAS.items() if plugin in names]
    if driver is None:
        return "No NVIDIA driver is loaded." if has else "Install the extra cuda, cuda12 or tpu."
    suits = [extra for extra, (_, least) in _CUDA_EXTRAS.items() if driver >= least]
    if not suits:
        return f"The NVIDIA driver is {driver}, and JAX needs {_CUDA_EXTRAS['cuda12'][1]} or later."
    if not has:
        return f"With NVIDIA driver {driver}, install the extra {suits[0]}."
    if has[0] not in suits:
        plugin, least = _CUDA_EXTRAS[has[0]]
        return (
            f"The extra {has[0]} needs NVIDIA driver {least}, and this is {driver}. Uninstall {plugin} and "
            f"{plugin.replace('plugin', 'pjrt')}, and install the extra {suits[0]}."
        )
    return "Its CUDA plugin is installed, and did not start. Run with JAX_PLATFORMS=cuda to see why."


def describe(mesh: Mesh) -> str:
    return f"{mesh.size} x {mesh.devices.flat[0].device_kind}"


def announce(mesh: Mesh) -> None:
    first = mesh.devices.flat[0]
    where = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    _log.info("Devices: %s%s (mesh %s).", describe(mesh), where, ", ".join(f"{k}={v}" for k, v in mesh.shape.items()))
    if first.platform == "cpu" and not os.environ.get("JAX_PLATFORMS") and _accelerator_present():
        _log.warning(
            "THIS MACHINE HAS AN ACCELERATOR, BUT JAX IS RUNNING ON THE CPU. %s Set JAX_PLATFORMS=cpu if you mean it.",
            why_no_accelerator(_nvidia_driver(), {each.name for each in importlib.metadata.distributions()}),
        )


def is_cpu(mesh: Mesh) -> bool:
    return mesh.devices.flat[0].platform == "cpu"


def rows_per_device(spec: ModelSpec, mesh: Mesh) -> int:
    """The default rows in one pass of training. A CPU gains nothing from more than fit its cache."""
    return 1 if is_cpu(mesh) else max(16 * min(spec.windows.length, 512) // spec.windows.length, 1)


def most_unrolled(spec: ModelSpec, mesh: Mesh, remat: bool) -> int:
    """The layers that training runs without a scan. On a GPU, its copies would be a third of all traffic."""
    return spec.architecture.layers if mesh.devices.flat[0].platform == "gpu" and not remat else MOST_UNROLLED


def memory_bytes(mesh: Mesh) -> int:
    """Of one device."""
    if is_cpu(mesh):
        return psutil.virtual_memory().total // len(mesh.local_devices)
    return (mesh.local_devices[0].memory_stats() or {}).get("bytes_limit", _LEAST_DEVICE_BYTES)


def needs_remat(spec: ModelSpec, mesh: Mesh, rows: int, device_bytes: int) -> bool:
    """Whether a pass of so many rows, over all devices, would not fit with what it saves for the backward pass."""
    spec = for_training(spec, mesh)
    shape, length, size = spec.architecture, spec.windows.length, jnp.dtype(spec.dtype).itemsize
    attention_weights = shape.heads * length * (size + 5) * (spec.attention == "plain")
    token_bytes = (8 * size + 2) * shape.width + 2 * size * shape.mlp_width + attention_weights
    saved = (shape.layers - spec.frozen_layers) * token_bytes * length * rows / sharding.row_shards(mesh)
    # In fp32, and what learns has Adam's two moments, a gradient and a sum of gradients too.
    state = sum(4 * w.size for w in network.frozen_shapes(spec).values())
    state += sum(20 * w.size for w in network.learning_shapes(spec).values())
    return state * mesh.shape["data"] / mesh.size + _ROOM_TO_WORK * saved > device_bytes


def rows_that_fit(spec: ModelSpec, length: int, device_bytes: int) -> int:
    """The rows in one device's pass for answers, such that a layer's values take at most a quarter of its memory."""
    shape = spec.architecture
    weights = 2 * shape.heads * length if spec.attention == "plain" else length  # A fused kernel has only the mask.
    row_bytes = 4 * length * (6 * shape.width + 2 * shape.mlp_width + weights)
    return max(min(_TOKENS_A_PASS // length, device_bytes // 4 // row_bytes), 1)


def rows_for_answers(spec: ModelSpec, mesh: Mesh, length: int) -> int:
    """The rows in one pass, over all devices. `spec` is `for_answers`."""
    if is_cpu(mesh):
        return sharding.row_shards(mesh)
    return sharding.row_shards(mesh) * rows_that_fit(spec, length, memory_bytes(mesh))


def packed_length(mesh: Mesh, windowing: Windows) -> int:
    """How full a row is packed for answers. A longer window has a row to itself."""
    return min(windowing.length, CPU_PACKED_LENGTH) if is_cpu(mesh) else min(windowing.length, _LONG_ROW)


def row_length(mesh: Mesh, filled: int, longest: int) -> int:
    """How long a row to run for answers. An accelerator would lose more by compiling many lengths than it saved."""
    power_of_two = 1 << (filled - 1).bit_length()
    if not is_cpu(mesh):
        return min(max(power_of_two, _LONG_ROW), longest)
    unit = 32 if filled <= 32 else max(power_of_two // 16, 64)  # Most single sentences fit the first.
    return min(-(-filled // unit) * unit, longest)


def _is_a100_or_later(device: jax.Device) -> bool:
    # AMD's capabilities are names, such as gfx942.
    generation = str(device.compute_capability).split(".")[0] if device.platform == "gpu" else ""
    return generation.isdecimal() and int(generation) >= 8


@functools.cache
def _fused_kernel(attention: str, device: jax.Device) -> str | None:
    if device.platform == "tpu":
        return "splash"
    if _is_a100_or_later(device):
        if attention == "pallas" and not has_pallas():
            _log.warning("Using cuDNN's attention: JAX %s no longer has Pallas's kernel for a GPU.", jax.__version__)
        return "pallas" if attention == "pallas" and has_pallas() else "cudnn"
    _log.warning("Using plain attention: a fused kernel needs a TPU, or an NVIDIA GPU from the A100 on.")
    return None


def with_kernel(spec: ModelSpec, mesh: Mesh) -> ModelSpec:
    """Names these devices' attention kernel. All give one result, so a model trained with one runs anywhere."""
    device = mesh.devices.flat[0]
    has_bf16_kernel = not is_cpu(mesh) and _has_bf16(device) and dtype(spec, mesh) == "bfloat16"
    is_wanted = has_bf16_kernel if spec.attention == "auto" else spec.attention != "plain"
    if is_wanted and (fused := _fused_kernel(spec.attention, device)):
        return dataclasses.replace(spec, attention=fused)
    suits_cpu = device.platform == "cpu" and not spec.dropout.attention
    return dataclasses.replace(spec, attention="cpu" if suits_cpu else "plain")


@functools.cache
def _cpu_has_bf16() -> bool:
    return _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text().split()


def _has_bf16(device: jax.Device) -> bool:
    return _cpu_has_bf16() if device.platform == "cpu" else device.platform == "tpu" or _is_a100_or_later(device)


def dtype(spec: ModelSpec, mesh: Mesh) -> Precision:
    """The type of the encoder's products. "auto" is bf16 where these devices have instructions for it."""
    if spec.dtype != "auto":
        return spec.dtype
    return "bfloat16" if _has_bf16(mesh.devices.flat[0]) else "float32"


def for_training(spec: ModelSpec, mesh: Mesh) -> ModelSpec:
    return dataclasses.replace(with_kernel(spec, mesh), dtype=dtype(spec, mesh))


def for_answers(spec: ModelSpec, mesh: Mesh) -> ModelSpec:
    """As these devices run it: without dropout, and with any fused kernel that its config names."""
    is_plain = is_cpu(mesh) or dtype(spec, mesh) == "float32" or spec.attention == "auto"
    attention = "plain" if is_plain else spec.attention
    spec = with_kernel(dataclasses.replace(spec, attention=attention, dropout=NO_DROPOUT), mesh)
    return dataclasses.replace(spec, dtype=dtype(spec, mesh))


def peak_bytes() -> int | None:
    """The most memory that this host's fullest accelerator has held."""
    return max(((d.memory_stats() or {}).get("peak_bytes_in_use", 0) for d in jax.local_devices()), default=0) or None


@contextlib.contextmanager
def explained_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise InputError(f"The device ran out of memory. {remedy}") from error
