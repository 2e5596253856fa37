"""Text in, TFRecords out. Nothing in this package imports JAX."""

from data_prep.conversion import convert
from data_prep.errors import InputError
from data_prep.example import Answer, Example
from data_prep.preparation import prepare, read

__all__ = ["Answer", "Example", "InputError", "convert", "prepare", "read"]
