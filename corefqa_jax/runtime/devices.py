"""What suits the hardware, and what to tell the user about it."""

import contextlib
import dataclasses
import functools
import logging
import os
import pathlib
from collections.abc import Iterator

import jax
from jax.sharding import Mesh

from corefqa_jax.core.recipe import ModelSpec
from data_prep.errors import InputError

_CPU_INFO = pathlib.Path("/proc/cpuinfo")

_log = logging.getLogger(__name__)


def _accelerator_present() -> bool:
    return any(any(pathlib.Path("/dev").glob(pattern)) for pattern in ("nvidia[0-9]*", "accel[0-9]*"))


def describe(mesh: Mesh) -> str:
    return f"{mesh.size} x {mesh.devices.flat[0].device_kind}"


def announce(mesh: Mesh) -> None:
    first = mesh.devices.flat[0]
    where = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    _log.info("Devices: %s%s (mesh %s).", describe(mesh), where, ", ".join(f"{k}={v}" for k, v in mesh.shape.items()))
    if first.platform == "cpu" and not os.environ.get("JAX_PLATFORMS") and _accelerator_present():
        _log.warning(
            "THIS MACHINE HAS AN ACCELERATOR, BUT JAX IS RUNNING ON THE CPU. Install the extra cuda or tpu, "
            "or set JAX_PLATFORMS=cpu if you mean it."
        )


def rows_per_device(mesh: Mesh) -> int:
    """The default rows in one pass. A CPU gains nothing from more than fit its cache."""
    return 1 if mesh.devices.flat[0].platform == "cpu" else 16


def row_length(mesh: Mesh, filled: int, longest: int) -> int:
    """How long a row to run for answers. An accelerator would lose more by compiling each length than it saved."""
    return min(-(-filled // 64) * 64, longest) if mesh.devices.flat[0].platform == "cpu" else longest


def _is_a100_or_later(device: jax.Device) -> bool:
    # AMD's capabilities are names, such as gfx942.
    generation = str(device.compute_capability).split(".")[0] if device.platform == "gpu" else ""
    return generation.isdecimal() and int(generation) >= 8


@functools.cache
def _fused_kernel(attention: str, device: jax.Device) -> str | None:
    if device.platform == "tpu":
        return "splash"
    if _is_a100_or_later(device):
        return "pallas" if attention == "pallas" else "cudnn"
    _log.warning("Using plain attention: a fused kernel needs a TPU, or an NVIDIA GPU from the A100 on.")
    return None


def with_kernel(spec: ModelSpec, mesh: Mesh) -> ModelSpec:
    """Names these devices' attention kernel. All give one result, so a model trained with one runs anywhere."""
    device = mesh.devices.flat[0]
    if spec.attention != "plain" and (fused := _fused_kernel(spec.attention, device)):
        return dataclasses.replace(spec, attention=fused)
    # The CPU's kernel rounds less in 16 bits, which could change the answers of a stored window-by-window run.
    keeps_its_rounding = spec.dtype == "bfloat16" and not spec.windowing.joined
    suits_cpu = device.platform == "cpu" and not spec.dropout.attention and not keeps_its_rounding
    return dataclasses.replace(spec, attention="cpu" if suits_cpu else "plain")


@functools.cache
def _cpu_has_bf16() -> bool:
    return _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text().split()


def dtype(spec: ModelSpec, mesh: Mesh) -> str:
    """The type of the encoder's products. "auto" is bf16 where these devices have instructions for it."""
    if spec.dtype != "auto":
        return spec.dtype
    device = mesh.devices.flat[0]
    has_bf16 = _cpu_has_bf16() if device.platform == "cpu" else device.platform == "tpu" or _is_a100_or_later(device)
    return "bfloat16" if has_bf16 else "float32"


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
