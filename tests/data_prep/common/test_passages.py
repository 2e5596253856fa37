import random
import unicodedata

import pytest

import corefqa_jax
import data_prep
from data_prep.common import hashing, passages
from data_prep.datasets import inspection, splitting
from tests import helpers

STORY = "Inès met Bo at the “Old Mill” on a Monday. He gave her the key, and she lost it on the long way home to Leeds."
WORDS = " ".join(data_prep.read(helpers.SAMPLES / "questions-train.json").passages).split()
COPIES = [
    STORY + " ",
    STORY[:-2],
    STORY.upper(),
    STORY.replace("“", '"').replace("”", '"'),
    STORY.replace(" ", "\r\n", 3),
    unicodedata.normalize("NFD", STORY),
    "The key\n\n" + STORY,
]


def prose(seed, words=120):
    return " ".join(random.Random(seed).choices(sorted(WORDS), k=words))


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_is_the_same_passage(copy):
    assert passages.among([copy, prose(0)], passages.fingerprints([STORY, prose(1)])) == {copy}


def test_a_few_changed_words_leave_a_copy_and_a_shared_stretch_does_not():
    originals = [prose(seed) for seed in range(200)]
    edited = [" ".join(w if n % 50 else "other" for n, w in enumerate(text.split(), 1)) for text in originals]
    halves = [f"{prose(1000 + seed, 30)}{text[100:400]}{prose(2000 + seed, 30)}" for seed, text in enumerate(originals)]
    assert passages.among(edited + halves, passages.fingerprints(originals)) == set(edited)


def test_a_passage_that_is_cut_short_at_either_end_is_a_copy():
    cut = {prose(0)[:250], prose(1)[-250:]}
    assert passages.among(cut | {prose(2)[:250]}, passages.fingerprints([prose(0), prose(1)])) == cut


def test_a_footer_that_many_have_does_not_make_them_copies():
    messages = [f"{prose(seed, 15)} {prose(-1000)}" for seed in range(100)]
    found = passages.originals([*messages, messages[0].upper()])
    assert len(set(found.values())) >= 98 and found[messages[0]] == found[messages[0].upper()]


def test_copies_are_one_passage_to_an_interval_and_to_inspect(tmp_path):
    rows = [{"question": f"Who {n}?", "context": prose(n // 4) + " " * (n % 4), "answers": ["Bo"]} for n in range(40)]
    assert corefqa_jax.score(rows, ["Bo"] * 40)["clusters"] == 10
    data_prep.prepare(rows, "mine", data_dir=tmp_path)
    assert inspection.inspect(["mine"], tmp_path)["files"][0]["near_copies"] == 30


def test_stored_fingerprints_keep_their_meaning():
    assert passages.fingerprint(STORY).startswith("5so5SI3SUQg2NDEVTWAL1zwp")
    of_format_2 = hashing.digest("".join(STORY.split()))[:12]
    assert passages.among([STORY + " ", prose(0)], {of_format_2}) == {STORY + " "}


def test_split_keeps_copies_together_and_inspect_sees_them(tmp_path):
    rows = [
        {"question": "Who?", "context": text} for seed in range(20) for text in (prose(seed), prose(seed)[:-1] + " ")
    ]
    for seed in range(5):
        parts = splitting.divide(data_prep.read(rows), {"a": 0.8, "b": 0.2}, seed)
        openings = [{passage[:80] for passage in part.passages} for part in parts.values()]
        assert list(map(len, openings)) == [16, 4] and not openings[0] & openings[1]
    for name, own in (("first", rows[::2]), ("second", rows[1:6:2])):
        data_prep.prepare(own, name, data_dir=tmp_path)
    [shared] = inspection.inspect(["first", "second"], tmp_path)["shared"]
    assert (shared["passages"], shared["questions"]) == (3, 3)
