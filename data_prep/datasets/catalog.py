"""The sets that are known by name: where they are, and how to tell that a copy is the real one."""

import dataclasses

from data_prep.example import AnswerMode, QASet

_AUTHORS = (
    "https://raw.githubusercontent.com/UKPLab/coref-reasoning-in-qa/dab12f986007f27baf19f0a18f54bc9f9e33579c/data"
)
_CONTRAST = "https://raw.githubusercontent.com/allenai/contrast-sets/e2b87316ba7b30093bc9ffbc340e6550cab79f67/quoref"
_QUOREF = "https://quoref-dataset.s3-us-west-2.amazonaws.com/train_and_dev/quoref-train-dev-v0.1.zip"
_QUOREF_SHA256 = "aacde0863c04ba6e9ab46995ea844a5b0c6cea58a77ab6fd86a128e33a3ad8fb"
_QUOREF_DEV_SHA256 = "7ce660aba76c4bb6daabffacaeb1ab7b0a39cbf1d8a9c4e4436d35c9e2e8fdd2"
_GAP = (
    "https://raw.githubusercontent.com/google-research-datasets/gap-coreference/"
    "83135f26025cdd705c04f77e940d0c9201116b80"
)
_GAP_PARTS = {
    "development": (2000, "b9a01434fcf58d8c2f9bc762480c27e58ce466cf1ffe8b09cfecbc7a20d2d634"),
    "validation": (454, "2d784f66b390404f554704b9aef6dcde8845e79dda9886b8391cf7e9a24fdb98"),
    "test": (2000, "1c35e36d5b14f6313ec3f6cd67b275de282595dd59e59390e00cfff9897a6819"),
}
_SQUAD = "https://rajpurkar.github.io/SQuAD-explorer/dataset"

LITBANK_URL = "https://github.com/dbamman/litbank/archive/3e50db0ffc033d7ccbb94f4d88f6b99210328ed8.zip"
# Of the coref/conll files in order of name, since GitHub does not promise to build an archive the same way twice.
LITBANK_SHA256 = "0377fbb23e6af2d6b76336970257317534ef17d1409318e550e92f1131ffcecf"

REUSED_IDS = frozenset(f"63ac27d393dc0babdb6a24d699f0bfb51gv00{number}" for number in (235, 243))
"""Each stands for two questions of the challenge set, in whatever copy or part of that."""


@dataclasses.dataclass(frozen=True)
class KnownSet:
    """`sha256` is that of the download. Where it was never recorded, `git_blob` is Git's id for the file.

    Attributes:
        member: The file to take from the download, if that is a zip archive.
        licensed: Whether it holds OntoNotes text, which the LDC licenses.
        papers: Whether the paper used exactly this.
    """

    url: str
    questions: int
    sha256: str = ""
    git_blob: str = ""
    member: str = ""
    answer_mode: AnswerMode = "parts"
    licensed: bool = False
    papers: bool = True


SETS = {
    "quoref_train": KnownSet(_QUOREF, 19399, _QUOREF_SHA256, member="quoref-train-dev-v0.1/quoref-train-v0.1.json"),
    "quoref_dev": KnownSet(_QUOREF, 2418, _QUOREF_SHA256, member="quoref-train-dev-v0.1/quoref-dev-v0.1.json"),
    "quoref_test": KnownSet(
        f"{_AUTHORS}/quoref/quoref-test-questions-v0.1.json",
        2537,
        "4873e75ddcde4bf99d054d6369bec7a90c64cc2fbd2114b7c582f8449521bd64",
    ),
    "challenge": KnownSet(
        f"{_AUTHORS}/challenge/challenging.json",
        200,
        "6cd6abb7f07012fffc76010e43b56bbdadfb952d86d6bd6c2e0a0d1dd3f3652f",
    ),
    "contrast": KnownSet(
        f"{_AUTHORS}/contrast.json", 700, "c2cb627a2e90a910feac470066b1384640cf6a3842f20a5f4d0209ac39c1be04"
    ),
    "contrast_original": KnownSet(
        f"{_CONTRAST}/quoref_original_subset_20191206_merged.json",
        415,
        "ee9be9ded5fe52adc413fa7ea1409abbc76e7f569977eae14ad75ee0b17c02c4",
    ),
    "multirc": KnownSet(
        f"{_AUTHORS}/multiRC/dev.json", 389, "672bcb5e4b395269133ad5d772c9289596c052b52cd4c77cb289426c3ce503db"
    ),
    # The paper counts 86,588 SQuAD questions, so its file was not quite this one.
    "squad_train": KnownSet(
        f"{_SQUAD}/train-v1.1.json",
        87599,
        "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
        answer_mode="alternatives",
        papers=False,
    ),
    "squad_dev": KnownSet(
        f"{_SQUAD}/dev-v1.1.json",
        10570,
        "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
        answer_mode="alternatives",
        papers=False,
    ),
    **{f"gap_{part}": KnownSet(f"{_GAP}/gap-{part}.tsv", *known, papers=False) for part, known in _GAP_PARTS.items()},
    "conll_dec_published": KnownSet(
        f"{_AUTHORS}/conll_data/train-dec.json",
        89403,
        git_blob="0e97c42fa96b4ae2384ebbf7f447558a0c901247",
        licensed=True,
    ),
    "conll_bart_published": KnownSet(
        f"{_AUTHORS}/conll_data/train-bart.json",
        18906,
        git_blob="1b78e6116bcf75f2de6bd99e82ab03c93014be96",
        licensed=True,
    ),
    "conll_bart_dev_published": KnownSet(
        f"{_AUTHORS}/conll_data/dev-bart.json",
        2362,
        "8f856ff534bfbbc0daa7d1dbbdfc1b2790b0bc78f2694a609a372d702b12464e",
        licensed=True,
    ),
}


def _known_name(qa_set: QASet) -> str:
    """Whatever the set is called: that of one downloaded by name, or read from a file on record."""
    checksums = [source["sha256"] for source in qa_set.provenance.get("sources", ())]
    for name, known in SETS.items():
        on_record = _QUOREF_DEV_SHA256 if name == "quoref_dev" else known.sha256
        if checksums == [on_record] or qa_set.provenance.get("known") == name:
            return name
    return ""


def is_known(qa_set: QASet) -> bool:
    """Whether it is a known set, or a part of one."""
    return bool(_known_name(qa_set))


def paper_set(qa_set: QASet) -> str:
    """Which of the paper's sets this is, if it is one of them whole."""
    name = _known_name(qa_set)
    return name if name and SETS[name].papers and "split" not in qa_set.provenance else ""


def remedy(name: str) -> str:
    """The command that makes a missing set."""
    if name in SETS:
        return f"corefqa prepare --name {name}" + (" --accept-ldc" if SETS[name].licensed else "")
    converted = {"conll_dec": "dec", "conll_bart": "bart --generator MODEL (with no generator, --questions rules)"}
    if name in converted:
        return f"corefqa convert CORPUS --name {name} --questions {converted[name]}"
    return f"corefqa prepare FILE --name {name}"
