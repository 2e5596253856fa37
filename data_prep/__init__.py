"""Text in, TFRecords out. Nothing in this package imports JAX.

The functions load on first use, so that the types can be had without the libraries that records need.
"""

import importlib
from typing import TYPE_CHECKING, Any

from data_prep.errors import InputError
from data_prep.example import Answer, Example

if TYPE_CHECKING:
    from data_prep.conversion.converting import convert
    from data_prep.datasets.preparation import prepare, read

__all__ = ["Answer", "Example", "InputError", "convert", "prepare", "read"]

_MODULES = {"convert": "conversion.converting", "prepare": "datasets.preparation", "read": "datasets.preparation"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
