"""Options for the compiler, and keeping its programs from one process to the next."""

import contextlib
import os
import pathlib

import filelock
import jax

from data_prep.common import locations
from data_prep.errors import InputError

CompilerOptions = tuple[tuple[str, bool | int], ...]
DETERMINISTIC: CompilerOptions = (("xla_gpu_deterministic_ops", True),)
"""Without it, a GPU adds in whatever order its threads finish, and picks among kernels by timing them."""
SEPARATE_PRODUCTS: CompilerOptions = (("xla_gpu_dot_merger_threshold_mb", 0),)
"""A GPU would make queries, keys and values in one product, and then copy them apart, and their gradients together."""

_LOCK_SECONDS = 10
_DEFAULTS = {"jax_compilation_cache_max_size": 2 * 10**9, "jax_persistent_cache_min_compile_time_secs": 0.1}


def _remove_half_written(folder: pathlib.Path) -> None:
    """JAX 0.10 writes a program, then its time of use. After a kill between the two, it stores no more programs."""
    # Under JAX's own lock, or the program could be one that another process is writing or reading.
    with filelock.FileLock(folder / ".lockfile", timeout=_LOCK_SECONDS):
        for program in folder.glob("*-cache"):
            if not program.with_name(program.name.removesuffix("cache") + "atime").exists():
                program.unlink()


def keep_programs() -> None:
    """Turns on JAX's own cache, unless the user has told JAX where to keep it. Call it before compiling."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    if jax.distributed.is_initialized():
        return  # GPU hosts tune kernels together, and would wait for one that had found its program.
    with contextlib.suppress(InputError, OSError):  # With a read-only home, programs are just compiled each time.
        folder = pathlib.Path(locations.cache_folder("compiled"))
        _remove_half_written(folder)
        jax.config.update("jax_compilation_cache_dir", os.fspath(folder))
        for option, value in _DEFAULTS.items():
            if option.upper() not in os.environ:
                jax.config.update(option, value)
