"""Loading what an installation may lack, with the command that supplies it."""

import functools
import importlib
from types import ModuleType
from typing import Any

from data_prep.errors import InputError, missing_extra

SPACY_MODEL = "en_core_web_sm"


def torch_module(name: str) -> ModuleType:
    """A package of the `torch` extra."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise missing_extra(f"This uses {name}, and so", "torch") from error


@functools.cache
def english_pipeline() -> Any:
    import spacy

    try:
        return spacy.load(SPACY_MODEL)
    except OSError as error:
        raise InputError(f"This needs spaCy's English model. Run: python -m spacy download {SPACY_MODEL}") from error
