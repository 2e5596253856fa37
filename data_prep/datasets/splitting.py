"""Dividing a QA set so that no document or passage is on two sides."""

import collections
import dataclasses
import logging
import math
from collections.abc import Mapping
from typing import TypedDict

from data_prep.common import hashing, locations, passages, reading, writing
from data_prep.common.locations import Path, PathLike
from data_prep.datasets import preparation, records
from data_prep.errors import InputError
from data_prep.example import AnswerMode, QASet, WrittenSet
from data_prep.qa import squad


class SplitResult(TypedDict):
    parts: dict[str, WrittenSet]


def parse_parts(text: str) -> dict[str, float]:
    problem = InputError(
        f"--parts {text}: give two or more distinct names whose shares add up to 1, as in a=0.9,b=0.1."
    )
    try:
        items = [(name.strip(), float(share)) for name, share in (item.split("=") for item in text.split(","))]
    except ValueError:
        raise problem from None
    parts = dict(items)
    if (
        not 2 <= len(parts) == len(items)
        or min(parts.values()) <= 0
        or not math.isclose(sum(parts.values()), 1, abs_tol=0.011)
    ):
        raise problem
    return parts


def _groups(qa_set: QASet) -> list[str]:
    """Each example's group: its document, joined with any other that has one of its passages or a near copy."""
    from scipy.cluster.hierarchy import DisjointSet

    keys = {passage: f"passage {original}" for passage, original in passages.originals(qa_set.passages).items()}
    links = [(keys[e.passage], f"document {e.document}" if e.document else keys[e.passage]) for e in qa_set]
    joined = DisjointSet(key for link in links for key in link)
    for link in links:
        joined.merge(*link)
    names = {joined[min(group)]: min(group) for group in joined.subsets()}
    return [names[joined[passage]] for passage, _ in links]


def divide(qa_set: QASet, parts: Mapping[str, float], seed: int) -> dict[str, QASet]:
    """Each document in turn goes to the part that is furthest below its share of the questions."""
    groups = _groups(qa_set)
    sizes = collections.Counter(groups)
    if len(sizes) < len(parts):
        raise InputError(
            f"{qa_set.name} has {len(sizes)} documents, too few for {len(parts)} parts. "
            "Those with near copies of one passage count as one."
        )
    filled = dict.fromkeys(parts, 0)
    part_of = {}
    for group in sorted(sizes, key=lambda group: hashing.digest([seed, group])):
        part = min(parts, key=lambda part: (bool(filled[part]), (filled[part] + sizes[group] / 2) / parts[part]))
        part_of[group] = part
        filled[part] += sizes[group]
    for part, share in parts.items():
        if not 0.8 < filled[part] / (share * len(qa_set)) < 1.25:
            message = "%s gets %.0f%% of the questions, not %.0f%%, since documents stay whole."
            logging.getLogger(__name__).warning(message, part, 100 * filled[part] / len(qa_set), 100 * share)
    return {
        part: dataclasses.replace(
            qa_set,
            examples=tuple(e for e, group in zip(qa_set, groups, strict=True) if part_of[group] == part),
            notes={},
            provenance={**qa_set.provenance, "split": {"parts": dict(parts), "part": part, "seed": seed}},
        )
        for part in parts
    }


def _check_unchanged(part: QASet, path: Path) -> None:
    if locations.is_file(path) and reading.read_bytes(path) != writing.as_json(squad.to_json(part)).encode():
        raise InputError(
            f"{path} has other contents, and would be overwritten. Choose another --out, or pass --replace."
        )


def split(
    source: PathLike,
    parts: Mapping[str, float],
    seed: int = 0,
    out: PathLike | None = None,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    replace: bool = False,
) -> SplitResult:
    """Writes each part as a prepared set of its name, or with `out`, as NAME.json in that folder."""
    for name in parts:
        records.check_name(name, data_dir)
        if out:
            writing.check_output(Path(out) / f"{name}.json", [source])
        elif name == str(source):
            raise InputError(f"The part {name} would replace the set that is being split. Give it another name.")
    divided = divide(preparation.read(source, data_dir=data_dir, answers=answers), parts, seed)
    # All are checked first. Parts of two different splits would share passages.
    for name, part in () if replace else divided.items():
        if out:
            _check_unchanged(part, Path(out) / f"{name}.json")
        else:
            records.check_unchanged(part, name, data_dir)
    return {
        "parts": {
            name: squad.write(part, Path(out) / f"{name}.json") if out else records.write(part, name, data_dir, replace)
            for name, part in divided.items()
        }
    }
