"""A sheet: a file in the Quoref layout whose passages may have no questions yet, and which may name who wrote it."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

from data_prep import files, preparation
from data_prep.example import Example
from data_prep.fields import Fields
from data_prep.qa import reading, squad
from data_prep.tally import Tally


@dataclasses.dataclass(frozen=True)
class Sheet:
    """`documents` has every passage, with its title. `examples` are as written: their offsets are unchecked."""

    name: str
    documents: dict[str, str]
    examples: list[Example]
    annotator: str = ""
    blind: bool = False


def read(source: files.PathLike, data_dir: files.PathLike | None) -> Sheet:
    """Any QA file or prepared set is one too."""
    name = os.fspath(source)
    if not files.is_file(name):
        examples = list(preparation.read(name, data_dir=data_dir))
        return Sheet(name, {e.passage: e.document for e in examples}, examples)
    value, tally = files.read_json(name), Tally()
    examples, _ = reading.parse(value, name, tally)
    tally.warn(name)
    if not isinstance(value, dict) or not all("paragraphs" in article for article in value["data"]):
        return Sheet(name, {e.passage: e.document for e in examples}, examples)
    top = Fields(value, name)
    documents = {p.text("context"): a.text("title", "") for a in top.objects("data") for p in a.objects("paragraphs")}
    return Sheet(name, documents, examples, top.text("annotator", ""), top.get("blind") is True)


def to_json(documents: Mapping[str, str], examples: Iterable[Example] = ()) -> dict[str, Any]:
    questions: dict[str, list[Any]] = {passage: [] for passage in documents}
    for example in examples:
        questions[example.passage].append(squad.qa_json(example))
    data = [{"title": documents[p], "paragraphs": [{"context": p, "qas": qas}]} for p, qas in questions.items()]
    return {"answer_mode": "parts", "data": data}
