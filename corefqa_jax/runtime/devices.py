"""What to tell the user about the hardware."""

import contextlib
import logging
import os
import pathlib
from collections.abc import Iterator

import jax
from jax.sharding import Mesh

from data_prep.errors import InputError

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


@contextlib.contextmanager
def explained_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise InputError(f"The device ran out of memory. {remedy}") from error
