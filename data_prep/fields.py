"""Typed access to parsed JSON, with errors that name the place."""

from collections.abc import Iterator
from typing import Any

from data_prep.errors import InputError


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


class Fields:
    """A JSON object and where it stands in its file."""

    def __init__(self, value: Any, place: str) -> None:
        if not isinstance(value, dict):
            raise InputError(f"{place}: expected an object, found {value!r:.60}.")
        self._value = value
        self.place = place

    def __contains__(self, key: str) -> bool:
        return self._value.get(key) is not None

    def get(self, key: str) -> Any:
        return self._value.get(key)

    def wrong(self, key: str, expected: str) -> InputError:
        if key not in self._value:
            keys = ", ".join(map(ascii, self._value)) or "none"
            return InputError(f'{self.place}: "{key}" is missing (its keys: {keys:.200}). Add it, as {expected}.')
        return InputError(f'{self.place}: "{key}" must be {expected}, not {self._value[key]!r:.60}.')

    def text(self, key: str, default: str | None = None) -> str:
        """A string. A whole number counts as one, since tools write ids and years that way."""
        value = self.get(key)
        if value is None and default is not None:
            return default
        if type(value) is int:
            return str(value)
        if not isinstance(value, str):
            raise self.wrong(key, "text")
        return checked_text(value, f'{self.place}, "{key}"')

    def integer(self, key: str) -> int | None:
        """A whole number however it is spelt (7, 7.0 or "7"), or None if there is none."""
        value = self.get(key)
        if value is None or value == "":
            return None
        try:
            if not isinstance(value, bool) and float(value).is_integer():
                return int(float(value))
        except (TypeError, ValueError, OverflowError):
            pass
        raise self.wrong(key, "a whole number")

    def items(self, key: str) -> list[Any]:
        value = self.get(key)
        if not isinstance(value, list):
            raise self.wrong(key, "a list")
        return value

    def objects(self, key: str) -> Iterator["Fields"]:
        for index, value in enumerate(self.items(key)):
            yield Fields(value, f"{self.place}, {key}[{index}]")
