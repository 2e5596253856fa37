"""Choosing passages to write about: those with many people and things, and many references to them."""

from typing import TypedDict

from data_prep.challenge import guideline, sheets
from data_prep.common import writing
from data_prep.common.locations import PathLike
from data_prep.coref import mentions
from data_prep.errors import InputError


class _Counts(TypedDict):
    entities: int
    pronouns: int


class RankedPassage(_Counts):
    title: str
    opening: str


class Ranking(TypedDict):
    """`passages` counts all of the source's; `ranked` are those that were written, the best first."""

    path: str
    passages: int
    ranked: list[RankedPassage]


def _counts(passage: str, analysis: guideline.Analysis) -> _Counts:
    names = {mentions.without_possessive(passage[start:end]).casefold() for start, end in analysis.entities}
    return {"entities": len(names), "pronouns": len(analysis.pronouns)}


def rank(source: PathLike, top: int, out: PathLike, data_dir: PathLike | None) -> Ranking:
    """Writes the best passages without their questions, which would lead a writer."""
    sheets.check_output(out, [source])
    documents = sheets.read(source, data_dir).documents
    if not documents:
        raise InputError(f"{source} holds no passages.")
    counts = {passage: _counts(passage, analysis) for passage, analysis in guideline.analyse(documents).items()}

    def merit(passage: str) -> tuple[int, int]:
        # A product, since by a sum a bibliography comes first, with nothing that refers to anything.
        entities, pronouns = counts[passage]["entities"], counts[passage]["pronouns"]
        return entities * pronouns, entities + pronouns

    best = sorted(counts, key=merit, reverse=True)[:top]
    sheet = sheets.to_json({passage: documents[passage] for passage in best})
    for article, passage in zip(sheet["data"], best, strict=True):
        article["paragraphs"][0] |= counts[passage]
    writing.write_json(out, sheet)
    ranked: list[RankedPassage] = [
        {"title": documents[passage], "opening": passage[:50], **counts[passage]} for passage in best
    ]
    return {"path": str(out), "passages": len(documents), "ranked": ranked}
