"""Typed access to parsed JSON and to rows, with errors that name the place."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from data_prep.errors import InputError

_TRUE = ("true", "yes", "y", "1")


def checked_text(value: str, place: str) -> str:
    """Refuses half of a UTF-16 pair, which JSON can spell and no tokenizer or file can hold."""
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{place}: character {error.start} is a lone surrogate ({value[error.start]!a}), "
            "as when an emoji is cut in two. Remove it."
        ) from error
    return value


def whole_number(value: Any) -> int | None:
    """The number however it is spelt (7, 7.0 or "7"), or None for anything else."""
    try:
        return int(float(value)) if not isinstance(value, bool) and float(value).is_integer() else None
    except (TypeError, ValueError, OverflowError):
        return None


@functools.lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """The same for `answer_start`, `answerStart` and `Answer start:`."""
    return re.sub(r"[\s_.:*\-\u200b\ufeff]", "", name.casefold())


@functools.lru_cache(maxsize=64)
def _spellings(keys: tuple[str, ...]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(plain(key), []).append(key)
    return spellings


class Fields:
    """A JSON object or a row, and where it stands in its file. Its keys may be in any case, and hold spaces.

    Only a row of a CSV or TSV file has a `line`.
    """

    def __init__(self, value: Any, place: str, line: int | None = None) -> None:
        if not isinstance(value, dict):
            raise InputError(f"{place}: expected an object, found {value!r:.60}.")
        self.value = value
        self.place = place
        self.line = line

    def key(self, *names: str) -> str | None:
        """The first of the names that the object has, as it is spelt there."""
        for name in names:
            if name in self.value:
                return name
            spelt = _spellings(tuple(self.value)).get(plain(name), [])
            if len(spelt) > 1:
                raise InputError(f'{self.place}: both {spelt[0]!a} and {spelt[1]!a} could be "{name}". Keep one.')
            if spelt:
                return spelt[0]
        return None

    def only(self, *names: str) -> str | None:
        """As `key`, for names that mean the same, so that two of them with different values are ambiguous."""
        keys = [key for key in map(self.key, names) if key and key in self]
        if other := next((key for key in keys[1:] if self.get(key) != self.get(keys[0])), None):
            raise InputError(f'{self.place}: both {keys[0]!a} and {other!a} could be "{names[0]}". Rename one.')
        return keys[0] if keys else None

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def get(self, key: str | None) -> Any:
        return self.value.get(key and self.key(key))

    def nested(self, key: str | None) -> Any:
        """A value that may be a list or an object. A table has those as text."""
        return self.get(key)

    def names(self) -> str:
        return f"{', '.join(map(ascii, self.value)) or 'none':.200}"

    def wrong(self, key: str, expected: str) -> InputError:
        if self.key(key) is None:
            return InputError(f'{self.place}: "{key}" is missing (its keys: {self.names()}). Add it, as {expected}.')
        return InputError(f'{self.place}: "{key}" must be {expected}, not {self.get(key)!r:.60}.')

    def text(self, key: str, default: str | None = None) -> str:
        """A string. A number counts as one, since tools write ids and years that way."""
        value = self.get(key)
        if value is None and default is not None:
            return default
        if type(value) is int or (type(value) is float and abs(value) < 2**53):  # A larger one has lost digits.
            return str(value).removesuffix(".0")
        if not isinstance(value, str):
            raise self.wrong(key, "text")
        return checked_text(value, f'{self.place}, "{key}"')

    def flag(self, key: str) -> bool:
        """True or false, as JSON or a spreadsheet spells it. False if there is none."""
        spelt = str(self.get(key)).strip().casefold().removesuffix(".0")
        if spelt not in (*_TRUE, "false", "no", "n", "0", "none", ""):
            raise self.wrong(key, "true or false")
        return spelt in _TRUE

    def integer(self, key: str) -> int | None:
        """A whole number, or None if the field is absent or blank."""
        value = self.get(key)
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        if (number := whole_number(value)) is None:
            raise self.wrong(key, "a whole number")
        return number

    def items(self, key: str) -> list[Any]:
        value = self.get(key)
        if not isinstance(value, list):
            raise self.wrong(key, "a list")
        return value

    def object(self, key: str) -> "Fields":
        if not isinstance(self.get(key), dict):
            raise self.wrong(key, "an object")
        return Fields(self.get(key), f"{self.place}, {key}")

    def objects(self, key: str) -> Iterator["Fields"]:
        for index, value in enumerate(self.items(key)):
            yield Fields(value, f"{self.place}, {key}[{index}]")
