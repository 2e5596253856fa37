"""Several processes as one. Host 0, the leader, writes all but the checkpoints' shards, and reads to decide.

Every host must make the same calls here in the same order. With one host they are plain calls.
"""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from data_prep.errors import InputError, Transient

T = TypeVar("T")

# How long a silent host, or one that has left early, can keep the others waiting. JAX then ends them all.
_HEARTBEAT_SECONDS = 60
_SHUTDOWN_SECONDS = 30
_SIGNS_OF_LOSS = ("NCCL", "UNAVAILABLE", "DEADLINE_EXCEEDED", "CoordinationService")


def join(coordinator: str | None, count: int | None, index: int | None) -> None:
    """With no coordinator, JAX finds the others itself, and may ask a cloud's metadata service to do so."""
    # JAX's own handler would take SIGTERM from ours, which also serves one host and Ctrl-C.
    jax.config.update("jax_enable_preemption_service", False)
    local = coordinator is not None and coordinator.startswith(("127.", "localhost:", "[::1]:"))
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator if local else None,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
        )
    except (ValueError, RuntimeError) as error:
        raise (InputError if isinstance(error, ValueError) else Transient)(
            f"The hosts could not meet ({error!s:.200}). Outside a TPU slice, Slurm and Open MPI, give each process "
            "--coordinator, --hosts and --host."
        ) from error


def several() -> bool:
    return jax.process_count() > 1


def is_leader() -> bool:
    return jax.process_index() == 0


def gather(value: Any) -> list[Any]:
    """Each host's JSON value, in the hosts' order. No host returns before all have called."""
    if not several():
        return [value]
    text = json.dumps(value).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    # A power of two, since each new size is compiled.
    padded = np.frombuffer(text.ljust(max(256, 1 << longest.bit_length())), np.uint8)
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def everywhere(action: Callable[[], T]) -> T:
    """Runs on each host what needs no other. If it fails on any, it fails on all, so that none is left waiting."""
    try:
        result = action()
    except Exception as error:
        if not lost(error):
            ours = isinstance(error, InputError)
            gather(
                [str(error) if ours else f"{type(error).__name__}: {error}", not ours or isinstance(error, Transient)]
            )
        raise
    for index, problem in enumerate(gather(None)):
        if problem is not None:
            raise (Transient if problem[1] else InputError)(f"On host {index}: {problem[0]}")
    return result


def on_leader(action: Callable[[], Any]) -> Any:
    """Runs on the leader once all hosts are here, and gives each the JSON result or the error."""
    gather(None)
    return gather(everywhere(action if is_leader() else lambda: None))[0]


def check_same(facts: dict[str, Any]) -> None:
    """Hosts that disagreed would train on a mixture in silence, or wait for each other for ever."""
    first, *others = gather(facts)
    for index, other in enumerate(others, 1):
        if differing := [key for key in first | other if first.get(key) != other.get(key)]:
            raise InputError(
                f"Hosts 0 and {index} differ in {', '.join(differing)}. Give every host the same command and data."
            )


def lost(error: Exception) -> bool:
    """Whether the error is how a collective or a barrier reports that another host is gone."""
    # A bucket can be UNAVAILABLE too, but not in an error of JAX's.
    of_jax = isinstance(error, jax.errors.JaxRuntimeError) and any(sign in str(error) for sign in _SIGNS_OF_LOSS)
    return jax.distributed.is_initialized() and (of_jax or "Gloo" in str(error))


@contextlib.contextmanager
def explained_loss() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not lost(error):
            raise
        raise ConnectionAbortedError(
            "Another host has stopped or cannot be reached; its own log may say why. Start the same command on every "
            f"host to go on from the last checkpoint. ({str(error).splitlines()[0]:.200})"
        ) from error
