"""Questions that a program holds: `Example`s, or rows such as a Hugging Face `Dataset` gives.

They are read as the JSON file that would hold them, so they get the same checks and repairs.
"""

import dataclasses
import json
import math
import os
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from data_prep.common.locations import PathLike
from data_prep.errors import InputError
from data_prep.example import Example, QASet, Slice
from data_prep.parsing import inputs
from data_prep.qa import gap

NAME = "examples"

Rows = Iterable[Example | Mapping[str, Any]]
Source = PathLike | Rows


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def folder_name(source: Source) -> str:
    """What the folder of a set's results is called."""
    name = source.name if isinstance(source, QASet) else source
    return inputs.stem(name) if isinstance(name, str | os.PathLike) else NAME


def several(sources: Source | Iterable[Source]) -> list[Source]:
    """For an argument that is one source or a list of them."""
    if isinstance(sources, str | os.PathLike | QASet | Slice) or not isinstance(sources, Iterable):
        return [sources]
    _refuse_columns(sources)
    items: list[Any] = list(sources)
    return [items] if any(isinstance(item, Example | Mapping) for item in items) else items


def _refuse_columns(rows: object) -> None:
    """Both would be taken for the list of their columns' names."""
    if hasattr(rows, "to_dict") and hasattr(rows, "columns"):
        raise InputError('Give a DataFrame as its rows: frame.to_dict("records").')
    if isinstance(rows, Mapping):
        raise InputError(f"Give a list of rows or one split's Dataset, and not a dictionary of {list(rows)!r:.80}.")


def _row(item: object, number: int) -> Mapping[str, Any]:
    if isinstance(item, Mapping):
        # pandas has NaN for whatever is missing.
        return {key: None if isinstance(value, float) and math.isnan(value) else value for key, value in item.items()}
    if not isinstance(item, Example):
        raise InputError(f"{NAME}[{number}] must be an Example or a dictionary, and is {item!r:.60}.")
    row = dataclasses.asdict(item) | {"title": item.document, "anaphor": None}
    del row["document"]
    if item.anaphor:
        row["anaphor"] = {"text": item.passage[slice(*item.anaphor)], "start": item.anaphor[0]}
    if item.answers is None:
        del row["answers"]
    elif not item.answers and not item.candidates:
        row["is_impossible"] = True
    return row


def _plain(value: Any) -> Any:
    """A column of images or dates does no harm. Where it stands for text, that is refused as missing."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, set | frozenset | uuid.UUID):
        return str(value) if isinstance(value, uuid.UUID) else sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else None


def as_json(rows: Rows) -> bytes:
    _refuse_columns(rows)
    if not isinstance(rows, Iterable):
        raise InputError(f"Give a path, a prepared set's name, or a list of examples or rows, and not {rows!r:.60}.")
    items = list(rows)
    whole: dict[str, Any] = {"data": [_row(item, number) for number, item in enumerate(items)]}
    if items and all(isinstance(item, Example) and item.candidates for item in items):
        whole["provenance"] = gap.TRAITS
    return json.dumps(whole, default=_plain, skipkeys=True).encode()
