"""`--columns`: the user's word for which column holds what, in a table that uses names of its own."""

from collections.abc import Mapping

from data_prep.errors import InputError
from data_prep.parsing.fields import Fields, plain
from data_prep.qa import question

Columns = Mapping[str, str]
"""A column's name by its role."""

EXAMPLE = "--columns question=NAME,context=NAME,answers=NAME"

_USUAL_NAMES = {
    "id": question.ID,
    "question": question.QUESTION,
    "context": (*question.PASSAGE, *question.OR_PASSAGE),
    "answers": (*question.ANSWERS, "text"),
    "answer_start": question.START,
    "title": ("title",),
    "prediction": ("prediction", "response"),
}
_ROLES = {plain(name): role for role, names in reversed(_USUAL_NAMES.items()) for name in names}


def parse(given: str | Columns | None) -> Columns:
    items = [item.partition("=")[::2] for item in given.split(",")] if isinstance(given, str) else (given or {}).items()
    columns = {_ROLES.get(plain(role), ""): name.strip() for role, name in items}
    if "" in columns or "" in columns.values() or len(columns) < len(items):
        raise InputError(f"--columns {given}: name each of {', '.join(_USUAL_NAMES)} at most once, as in {EXAMPLE}.")
    return columns


def renamed(row: Fields, columns: Columns, strict: bool = True) -> Fields:
    """With those columns under their roles, and without any other that would be taken for the same role."""
    keys = {role: row.key(name) for role, name in columns.items()}
    if strict and (absent := [columns[role] for role, key in keys.items() if key is None]):
        raise InputError(f"{row.place}: --columns names {absent[0]!a}, and the columns are {row.names()}.")
    found = {role: key for role, key in keys.items() if key}
    # "text" is the passage, unless another column is, and so it goes only with that role.
    rivals = {plain(name) for role in found for name in _USUAL_NAMES[role] if (role, name) != ("answers", "text")}
    others = {key: value for key, value in row.value.items() if key not in found.values() and plain(key) not in rivals}
    return type(row)(others | {role: row.value[key] for role, key in found.items()}, row.place, row.line)
