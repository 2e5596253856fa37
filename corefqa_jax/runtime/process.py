"""What a command sets up for its whole process. Nothing that a Python program calls does any of it."""

import importlib.util
import logging
import re
import sys
from typing import Any

import jax

from corefqa_jax.runtime import compilation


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


def set_up() -> None:
    """Call it before JAX is used, and after any other hosts are joined."""
    # With the TPU compiler installed for `plan`, JAX would start it in every command, slowly and with a page of errors.
    # On a real TPU, JAX has named its platforms by now.
    has_only_the_compiler = importlib.util.find_spec("libtpu") and not importlib.util.find_spec("jax_plugins")
    if has_only_the_compiler and not jax.config.values["jax_platforms"]:
        jax.config.update("jax_platforms", "cpu")
    compilation.keep_programs()
    sys.unraisablehook = _report_unraisable
    logging.getLogger("asyncio").addFilter(_is_not_of_orbax)
    logging.getLogger("absl").addFilter(_is_other_news)
