"""The six sets that the ready reader learns from: their official downloads, or files that stand in for them."""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence

from data_prep.datasets import catalog, download
from data_prep.datasets.catalog import KnownSet
from data_prep.example import Answer, AnswerMode, Example, QASet
from data_prep.qa import loader

MODES: dict[str, AnswerMode] = {
    "quoref": "parts",
    "squad2": "alternatives",
    "adversarialqa": "alternatives",
    "fairytaleqa": "alternatives",
    "drop": "parts",
    "multispanqa": "parts",
}
DOWNLOADS = {
    "quoref": catalog.SETS["quoref_train"],
    "squad2": KnownSet(
        "https://rajpurkar.github.io/SQuAD-explorer/dataset/train-v2.0.json",
        130319,
        "68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002",
    ),
    "adversarialqa": KnownSet(
        "https://adversarialqa.github.io/data/aqa_v1.0.zip",
        30000,
        "f4f3c23224a5060b28c35e35581bd5cf46256dda3665418fb83d036d0e0c93cf",
        member="combined/train.json",
    ),
    "drop": KnownSet(
        "https://s3-us-west-2.amazonaws.com/allennlp/datasets/drop/drop_dataset.zip",
        77409,
        "39d2278a29fd729de301b111a45f434c24834f40df8f4ff116d864589e3249d6",
        member="drop_dataset/drop_dataset_train.json",
    ),
    # No checksum is on record for these two, but their addresses name a commit.
    "multispanqa": KnownSet(
        "https://raw.githubusercontent.com/haonan-li/MultiSpanQA/6d48f8cc0f385f85119a180cc5bfac2b1e75494d"
        "/data/MultiSpanQA_data/train.json",
        5230,
    ),
    "fairytaleqa": KnownSet("https://github.com/uci-soe/FairytaleQAData/archive/a24ddc1.zip", 8548),
}


def _table(archive: zipfile.ZipFile, member: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(archive.read(member).decode("utf-8-sig"), newline="")))


def _fairytales(archive: zipfile.ZipFile) -> Iterator[Example]:
    """The training questions that are marked explicit, and whose answer stands in the sections that they cite."""
    for member in sorted(archive.namelist()):
        if "/data-by-train-split/questions/train/" not in member or not member.endswith("-questions.csv"):
            continue
        stem = member.removesuffix("-questions.csv")
        story = _table(archive, stem.replace("/questions/", "/section-stories/") + "-story.csv")
        sections, title = {row["section"]: " ".join(row["text"].split()) for row in story}, stem.rpartition("/")[2]
        for number, row in enumerate(_table(archive, member)):
            passage = " ".join(sections.get(cited.strip(), "") for cited in row["cor_section"].split(","))
            answer = row["answer1"].strip().removesuffix(".")
            if row["ex-or-im1"] == "explicit" and answer and answer in passage:
                yield Example(f"{title}-{number}", row["question"], passage, (Answer(answer),), title)


def read(name: str, stand_ins: Sequence[str]) -> QASet:
    if stand_ins:
        return loader.read_files(stand_ins, MODES[name])
    path = download.file_of(DOWNLOADS[name])
    if name != "fairytaleqa":
        return loader.read_files([path], MODES[name])
    with zipfile.ZipFile(path) as archive:
        return loader.read_files([list(_fairytales(archive))], MODES[name])
