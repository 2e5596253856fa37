import collections
import dataclasses
import json

import pytest

import corefqa_jax
from data_prep import InputError
from tests.helpers import example

TEXT = "Susan Whitaker met David Okafor. " + "It rained. " * 20 + "She thanked the man."
GOLD = [
    dataclasses.replace(example(TEXT, "Susan Whitaker", id="a"), anaphor=(TEXT.index("She"), TEXT.index("She") + 3)),
    dataclasses.replace(example(TEXT, "David Okafor", id="b"), anaphor=(len(TEXT) - 8, len(TEXT) - 1)),
    example("It was cold and wet.", "cold", "wet", id="c"),
    example("It was cold and wet.", id="d"),
]
PREDICTIONS = {"a": "Susan Whitaker", "b": "rained", "c": ["cold", "wet"], "d": []}


def figures(slices):
    return {name: (each["questions"], each["f1"]) for name, each in slices.items()}


def test_each_kind_of_slice():
    assert figures(corefqa_jax.score(GOLD, PREDICTIONS, slices=True)["slices"]) == {
        **{"spans: 0": (1, 100), "spans: 1": (2, 50), "spans: 2": (1, 100)},
        "answer's place: first third": (2, 50),
        **{"answer's place: middle third": (1, 100), "answer's place: unknown": (1, 100)},
        **{"people: 0 to 1": (2, 100), "people: 2 to 3": (2, 50)},
        **{"anaphor: pronoun": (1, 100), "anaphor: description": (1, 0), "anaphor: unknown": (2, 100)},
        **{"distance: 30 to 99 words": (2, 50), "distance: unknown": (2, 100)},
    }


@pytest.mark.parametrize(
    "table",
    [
        "\ufeffID;Label\r\na; hard\r\nb;hard\r\nb;long\r\nc;\r\n",
        ",id,label\n0,a,['hard']\n1,b,\"['hard', 'long']\"\n2,c,[]\n",
        '{"a": "hard", "b": ["hard", "long"]}',
        '{"id": "a", "label": "hard"}\n{"id": "b", "label": ["hard", "long"]}',
    ],
)
def test_a_users_own_slices(tmp_path, table):
    (tmp_path / "slices").write_text(table)
    found = figures(corefqa_jax.score(GOLD, PREDICTIONS, slices_from=tmp_path / "slices")["slices"])
    assert {k.lower(): v for k, v in found.items()} == {
        "label: hard": (2, 50),
        "label: long": (1, 0),
        "label: unlabelled": (2, 100),
    }


def test_slices_for_another_set_are_refused():
    with pytest.raises(InputError, match="for another set"):
        corefqa_jax.score(GOLD, PREDICTIONS, slices_from={"a": "x", "y": "x", "z": "x"})


def test_compare_and_report_give_the_same_slices(cli, tmp_path):
    for name, predictions in (("one", PREDICTIONS), ("two", PREDICTIONS | {"b": "David Okafor"})):
        corefqa_jax.score(GOLD, predictions, out=tmp_path / name)
    compared = corefqa_jax.compare(GOLD, tmp_path / "one", tmp_path / "two", slices=True)["slices"]
    assert [compared[f"anaphor: {kind}"]["difference"] for kind in ("pronoun", "description")] == [0, 100]
    cells = cli("report", tmp_path / "two", "--slices", "--out", tmp_path / "r.html", "--json").json["slices"]
    assert figures({cell["subset"]: cell for cell in cells}) == figures(compared)


@pytest.mark.slow
def test_quoref_devs_slices_equal_a_separate_count_and_average_back(shared):
    path = shared / "data/quoref/quoref-dev-v0.1.json"
    paragraphs = [each for article in json.loads(path.read_text())["data"] for each in article["paragraphs"]]
    counts, predictions = collections.Counter(), {}
    for paragraph in paragraphs:
        for qa in paragraph["qas"]:
            predictions[qa["id"]] = qa["answers"][0]["text"].split()[0]
            share = min(answer["answer_start"] for answer in qa["answers"]) / len(paragraph["context"])
            counts[f"answer's place: {'first' if share < 1 / 3 else 'middle' if share < 2 / 3 else 'last'} third"] += 1
            counts[f"spans: {len(qa['answers']) if len(qa['answers']) < 3 else '3 or more'}"] += 1
    whole = corefqa_jax.score(path, predictions, slices=True)
    assert {name: whole["slices"][name]["questions"] for name in counts} == counts
    for family in ("spans", "answer's place", "people"):
        own = [each for name, each in whole["slices"].items() if name.startswith(family)]
        assert sum(each["questions"] for each in own) == 2418 and len(own) > 2
        assert sum(each["questions"] * each["f1"] for each in own) / 2418 == pytest.approx(whole["f1"])
