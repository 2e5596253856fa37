"""Coreference reasoning in reading comprehension.

The public names are in `__init__.pyi`. They load on first use, so that scoring needs no JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
