"""What a command sets up for its whole process. Nothing that a Python program calls does any of it."""

import contextlib
import ctypes
import importlib.util
import logging
import platform
import re
import sys
from typing import Any

import jax
import numpy as np

from corefqa_jax.runtime import compilation

_KEEP_MEMORY = {-1: 2**31 - 1, -4: 0, -8: 1}
"""For glibc's `mallopt`: M_TRIM_THRESHOLD, M_MMAP_MAX and M_ARENA_MAX."""
_HUGE_HEAP_BYTES = 18 * 10**8


def says_the_disk_is_full(text: str) -> bool:
    return any(sign in text for sign in ("No space left", "quota exceeded", "File too large"))


def _is_other_news(record: logging.LogRecord) -> bool:
    """Each of Orbax's threads logs a traceback of a full disk, which a checkpoint's writer reports in a sentence."""
    return not says_the_disk_is_full(f"{record.getMessage()} {record.exc_info and record.exc_info[1]}")


def _is_not_of_orbax(record: logging.LogRecord) -> bool:
    return not re.search("orbax|OCDBT", record.getMessage())


def _report_unraisable(unraisable: Any) -> None:
    """When one read fails, Orbax 0.12 abandons the others, and each would print a page as it is collected."""
    of_orbax = "orbax" in getattr(getattr(unraisable.object, "cr_code", None), "co_filename", "")
    # TensorStore's threads report to a loop that Orbax has closed.
    of_tensorstore = unraisable.object is None and str(unraisable.exc_value) == "Event loop is closed"
    if not (of_orbax or of_tensorstore):
        sys.__unraisablehook__(unraisable)


def _keep_freed_memory() -> None:
    """By default, each large array goes back to the kernel, and the next pass on a CPU faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in _KEEP_MEMORY.items():
            ctypes.CDLL(None).mallopt(option, value)
        # NumPy asks for huge pages under a large array. This one is never touched, and leaves them to all that follows.
        with contextlib.suppress(MemoryError):
            np.empty(_HUGE_HEAP_BYTES, np.uint8)


def set_up() -> None:
    """Call it before JAX is used, and after any other hosts are joined."""
    # With the TPU compiler installed for `plan`, JAX would start it in every command, slowly and with a page of errors.
    # On a real TPU, JAX has named its platforms by now.
    has_tpu, has_gpu = map(importlib.util.find_spec, ("libtpu", "jax_plugins"))
    if has_tpu and not has_gpu and not jax.config.values["jax_platforms"]:
        jax.config.update("jax_platforms", "cpu")
    if not has_tpu and not has_gpu:
        _keep_freed_memory()
    compilation.keep_programs()
    sys.unraisablehook = _report_unraisable
    logging.getLogger("asyncio").addFilter(_is_not_of_orbax)
    logging.getLogger("absl").addFilter(_is_other_news)
