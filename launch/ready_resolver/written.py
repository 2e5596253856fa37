"""The model-written texts in `texts/`, which show what the public corpora have little of.

That is everyday prose, speakers who take turns, and groups whose members are named apart. Texts are separated by a
line `---`. A mention is `[words|cluster]`, and a group's first mention lists its members, as in `[they|5=1+2]`.
"""

import collections
import pathlib
import re

from data_prep.coref.annotated import Annotated, Range

FOLDER = pathlib.Path(__file__).parent / "texts"

_MARK = re.compile(r"\[|\|(?P<cluster>\d+)(?:=(?P<members>[\d+]+))?\]")


def parse(name: str, marked: str) -> Annotated:
    text, at, opened = "", 0, []
    clusters: dict[str, list[Range]] = collections.defaultdict(list)
    members = {}
    for mark in _MARK.finditer(marked):
        text, at = text + marked[at : mark.start()], mark.end()
        if not mark["cluster"]:
            opened.append(len(text))
            continue
        clusters[mark["cluster"]].append((opened.pop(), len(text)))
        if mark["members"]:
            members[mark["cluster"]] = mark["members"].split("+")
    if opened:
        raise ValueError(f"{name} has a bracket that is not closed.")
    numbers = {cluster: number for number, cluster in enumerate(clusters)}
    groups = tuple((numbers[group], tuple(numbers[each] for each in parts)) for group, parts in members.items())
    return Annotated(name, text + marked[at:], tuple(tuple(sorted(own)) for own in clusters.values()), groups)


def documents() -> list[Annotated]:
    return [
        parse(f"{path.stem}-{number}", marked.strip())
        for path in sorted(FOLDER.glob("*.txt"))
        for number, marked in enumerate(path.read_text("utf-8").split("\n---\n"), 1)
    ]
