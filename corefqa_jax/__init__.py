"""Coreference reasoning in reading comprehension. Names load on first use, so that scoring needs no JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corefqa_jax.auditing.running import audit
    from corefqa_jax.inference.evaluation import evaluate
    from corefqa_jax.inference.loading import load
    from corefqa_jax.scoring.comparison import compare
    from corefqa_jax.scoring.systems import score
    from corefqa_jax.training.settings import load_config
    from corefqa_jax.training.stages import train

__all__ = ["audit", "compare", "evaluate", "load", "load_config", "score", "train"]

_MODULES = {
    "audit": "auditing.running",
    "compare": "scoring.comparison",
    "evaluate": "inference.evaluation",
    "load": "inference.loading",
    "load_config": "training.settings",
    "score": "scoring.systems",
    "train": "training.stages",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
