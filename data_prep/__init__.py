"""Text in, TFRecords out. Nothing in this package imports JAX.

The public names are in `__init__.pyi`. They load on first use, so that the types need none of the records' libraries.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
