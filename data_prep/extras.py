"""Loading what an installation may lack, with the command that supplies it."""

import functools
import importlib
from types import ModuleType
from typing import Any

from data_prep.errors import InputError

SPACY_MODEL = "en_core_web_sm"


def torch_module(name: str) -> ModuleType:
    """A package of the `torch` extra."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"This needs {name}, which is in the `torch` extra. In corefqa's folder, run: pip install '.[torch]'"
        ) from error


@functools.cache
def english_pipeline() -> Any:
    import spacy

    try:
        return spacy.load(SPACY_MODEL)
    except OSError as error:
        raise InputError(f"This needs spaCy's English model. Run: python -m spacy download {SPACY_MODEL}") from error
