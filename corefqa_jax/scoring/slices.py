"""A set divided by kind of question. Each built-in family of slices holds every question once."""

import collections
import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from data_prep.common import extras
from data_prep.coref import mentions
from data_prep.errors import InputError
from data_prep.example import AnswerMode, Example, QASet, marked_place
from data_prep.parsing import by_id
from data_prep.shortcuts import aliases, people

Families = dict[str, dict[str, list[int]]]
"""By family and then by label, the indices of the questions."""

_UNKNOWN, _UNLABELLED = "unknown", "unlabelled"
_MOST_LABELS = 100
_SPANS = {"0": 0, "1": 1, "2": 2, "3 or more": 3}
_THIRDS = ("first third", "middle third", "last third")
_PEOPLE = {"0 to 1": 0, "2 to 3": 2, "4 to 6": 4, "7 or more": 7}
_WORDS = {"under 10 words": 0, "10 to 29 words": 10, "30 to 99 words": 30, "100 words or more": 100}
_MEANINGS = {
    "spans": "the number of spans in the gold answer",
    "answer's place": "where in the passage the gold answer starts",
    "people": "the number of people whom the passage names",
    "anaphor": "the kind of anaphor",
    "distance": "the distance from the anaphor to the gold answer",
}

_log = logging.getLogger(__name__)


def _band(least_by_label: Mapping[str, int], value: int) -> str:
    return [label for label, least in least_by_label.items() if value >= least][-1]


def _family(labels: Iterable[str], found: Sequence[str]) -> dict[str, list[int]]:
    indices = {label: [at for at, own in enumerate(found) if own == label] for label in (*labels, _UNKNOWN)}
    return {label: own for label, own in indices.items() if own}


def _answer_place(example: Example) -> str:
    starts = [answer.start for answer in example.answers or () if answer.start is not None]
    return _THIRDS[3 * min(starts) // len(example.passage)] if starts else _UNKNOWN


def _anaphor_kind(example: Example, start: int, end: int) -> str:
    return mentions.kind_of_text(example.passage[start:end]).name.lower()


def _distance(example: Example, start: int, end: int) -> str:
    """The words between the anaphor and the nearest gold span."""
    gaps = [
        example.passage[min(end, answer.start + len(answer.text)) : max(start, answer.start)]
        for answer in example.answers or ()
        if answer.start is not None
    ]
    words = (sum(any(map(str.isalnum, word)) for word in gap.split()) for gap in gaps)
    return _band(_WORDS, min(words)) if gaps else _UNKNOWN


def built_in(examples: Sequence[Example], mode: AnswerMode) -> Families:
    counts = [len(e.answer_texts) if mode == "parts" else min(len(e.answer_texts), 1) for e in examples]
    found = {
        "spans": _family(_SPANS, [_band(_SPANS, count) for count in counts]),
        "answer's place": _family(_THIRDS, list(map(_answer_place, examples))),
    }
    try:
        extras.english_pipeline()
    except InputError as error:
        _log.warning("There are no slices by the number of people. %s", error)
    else:
        named = people.by_passage(example.passage for example in examples)
        bands = {passage: _band(_PEOPLE, aliases.count_people(passage, own)) for passage, own in named.items()}
        found["people"] = _family(_PEOPLE, [bands[example.passage] for example in examples])
    anaphors = [example.anaphor or marked_place(example.question, example.passage) for example in examples]

    def by_anaphor(label_of: Callable[[Example, int, int], str]) -> list[str]:
        return [label_of(e, *anaphor) if anaphor else _UNKNOWN for e, anaphor in zip(examples, anaphors, strict=True)]

    if any(anaphors):
        found["anaphor"] = _family((kind.name.lower() for kind in mentions.Kind), by_anaphor(_anaphor_kind))
        found["distance"] = _family(_WORDS, by_anaphor(_distance))
    return found


def _label_text(label: object) -> str:
    """pandas has NaN for a blank, and writes 1 as 1.0 in a column that has one."""
    text = "" if label is None or label != label else " ".join(str(label).split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)


class Labels:
    """A user's own slices. Each column beside the id is a family, and a question may have several rows."""

    def __init__(self, source: by_id.Source) -> None:
        self.name = str(source) if isinstance(source, str | os.PathLike) else "The slices"
        self._ids: dict[str, dict[str, set[str]]] = collections.defaultdict(lambda: collections.defaultdict(set))
        rows = by_id.read(source, "label")
        for key, row in rows:
            for column, value in row.value.items():
                for label in value if isinstance(value, list | tuple | set) else [value]:
                    if isinstance(label, dict | list):
                        raise row.wrong(column, "a label, or a list of labels")
                    if text := _label_text(label):
                        self._ids[column.strip()][text].add(key)
        if not self._ids:
            raise InputError(f"{self.name} has no labels. It needs an id column and a label column.")
        self.columns = set(self._ids)
        self._listed = {key for key, _ in rows}

    def are_for(self, examples: Sequence[Example]) -> bool:
        """Different sets reuse a few ids, so half of the table's or of the set's must be in the other."""
        return 2 * sum(example.id in self._listed for example in examples) >= min(len(self._listed), len(examples))

    def families(self, examples: Sequence[Example], set_name: str) -> Families:
        unknown = self._listed - {example.id for example in examples}
        if not self.are_for(examples):
            raise InputError(
                f"{self.name} is for another set: most of its ids, such as {min(unknown)!a}, are not in {set_name}."
            )
        if unknown:
            _log.warning("%s: %d ids (such as %a) are not in %s.", self.name, len(unknown), min(unknown), set_name)
        found: Families = {}
        for column, by_label in self._ids.items():
            if len(by_label) > _MOST_LABELS:
                raise InputError(f"{self.name}: the column {column!a} has over {_MOST_LABELS} labels. Remove it.")
            others = {example.id for example in examples}.difference(*by_label.values())
            labelled = {
                **dict(sorted(by_label.items(), key=lambda each: each[0].zfill(9 * each[0].isdecimal()))),
                _UNLABELLED: by_label.get(_UNLABELLED, set()) | others,
            }
            indices = {label: [at for at, e in enumerate(examples) if e.id in ids] for label, ids in labelled.items()}
            found[column] = {label: own for label, own in indices.items() if own}
        return found


def divide(examples: Sequence[Example], mode: AnswerMode, name: str, standard: bool, own: Labels | None) -> Families:
    theirs = own.families(examples, name) if own else {}
    ours = built_in(examples, mode) if standard else {}
    return ours | {f"your {family}" if family in ours else family: labels for family, labels in theirs.items()}


def meaning(family: str, families: Families, own: Labels | None) -> str:
    """What one of the families that `divide` gave divides by. A user's column may have a built-in family's name."""
    is_theirs = own is not None and family in own.columns and f"your {family}" not in families
    return family if is_theirs else _MEANINGS.get(family, family)


def of_set(gold: QASet, standard: bool, table: by_id.Source | None) -> dict[str, list[int]]:
    """The indices among the set's counted questions, by the slice's whole name."""
    families = divide(gold.counted, gold.answer_mode, gold.name, standard, None if table is None else Labels(table))
    return {f"{family}: {label}": indices for family, own in families.items() for label, indices in own.items()}
