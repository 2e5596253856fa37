"""HTML pages that need no other file, from a package's `assets` folder."""

import collections
import importlib.resources
import random
from collections.abc import Callable, Sequence
from typing import Any

DATA_BYTES = 18 * 10**6
"""The most that a page holds of questions and passages, so that it stays under 20 MB."""
_JSON = {"separators": (",", ":"), "ensure_ascii": False}


def size(value: Any) -> int:
    """The bytes that it takes in a page."""
    import jinja2

    return len(jinja2.utils.htmlsafe_json_dumps(value, None, **_JSON).encode())


def questions_that_fit(passages: Sequence[str], stored: Callable[[int], Any], most_bytes: int) -> list[int]:
    """The numbers of all the questions or, if those take too much room, of the questions of random passages.

    `passages` has each question's, and `stored` gives what else a page holds of a question.
    """
    asked = collections.defaultdict(list)
    for number, passage in enumerate(passages):
        asked[passage].append(number)
    shown, room = [], most_bytes
    for passage, own in random.Random(0).sample(list(asked.items()), len(asked)):
        if (needed := size([passage, *map(stored, own)])) <= room:
            shown += own
            room -= needed
        elif room < most_bytes / 100:
            break
    return sorted(shown)


def left_out(name: str, shown: int, questions: int) -> str:
    return (
        f"To stay small, the page lists {shown:,} of the {questions:,} questions of {name}, those of random passages. "
        "Its figures count all."
    )


def render(package: str, template: str, **values: Any) -> str:
    """Every value is escaped unless the template says otherwise. `asset(name)` gives a file's text."""
    import jinja2

    def asset(name: str) -> str:
        return (importlib.resources.files(package) / "assets" / name).read_text("utf-8")

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = _JSON
    return environment.get_template(template).render(asset=asset, **values)
