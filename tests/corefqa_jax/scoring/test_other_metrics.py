"""MultiSpanQA's metric, GAP's, and F1 by characters."""

import collections
import csv

import numpy as np
import pytest

import corefqa_jax
from corefqa_jax.scoring import bootstrap, metrics, pooling
from data_prep import InputError
from tests import helpers, layouts


def test_multispanqa_pools_spans_and_credits_common_substrings(cli, tmp_path):
    (tmp_path / "gold").write_bytes(layouts.MULTISPANQA)
    said = {"m1": ["the Ada", "bo.", "Bo"], "m2": ["Cy"]}
    found = corefqa_jax.score(tmp_path / "gold", said)
    # Of 3 distinct predictions 2 are among the 4 gold spans. "ada" is all of itself, and 3 of the 7 of "ada lee".
    assert (found["metric"], found["em"], found["f1"]) == ("multispanqa", 50, pytest.approx(100 * 4 / 7))
    recall = (3 / 7 + 1 + 0 + 1) / 4
    assert found["partial_f1"] == pytest.approx(100 * 2 * recall / (1 + recall))
    both = corefqa_jax.compare(tmp_path / "gold", said, {"m1": ["Ada Lee", "Bo", "Cy"], "m2": "Cy"})
    assert both["difference"] == pytest.approx(100 - found["f1"])
    assert both["also"]["partial_f1"]["difference"] == pytest.approx(100 - found["partial_f1"])
    assert metrics.multispanqa([""], []) == ((1, 1, 1, 1), (1, 1, 1, 1))
    assert metrics.multispanqa([], ["Ada", "Bo"])[0] == (0, 1, 0, 2)


@pytest.mark.parametrize(
    ("said", "f1"),
    [
        ({"g1": "Ida", "g2": "Bo Lund's", "g3": "Bo"}, 100),
        ({"g1": "Dr. Ida Lund", "g2": "Lund", "g3": ""}, 80),
        ({"g1": ["Ida", "Ada"], "g2": "the mill", "g3": "Ada"}, 40),
    ],
)
def test_a_span_names_the_candidate_whose_words_it_shares(tmp_path, said, f1):
    (tmp_path / "gold").write_bytes(layouts.GAP)
    assert corefqa_jax.score(tmp_path / "gold", said)["f1"] == pytest.approx(f1)


@pytest.mark.parametrize("header", ["", "ID\tA-coref\tB-coref\n"])
def test_gaps_own_layout_for_systems(cli, tmp_path, header):
    (tmp_path / "gold").write_bytes(layouts.GAP)
    (tmp_path / "said").write_text(f"{header}g1\tTRUE\tFALSE\ng2\ttrue\ttrue\ng3\tFALSE\tFALSE\n")
    found = cli("score", tmp_path / "gold", tmp_path / "said", "--json").json
    assert [found[key] for key in ("f1", "feminine", "masculine", "bias")] == pytest.approx([80, 100, 200 / 3, 1.5])
    assert "Metric: gap" in (shown := cli("score", tmp_path / "gold", tmp_path / "said").out) and "bias: 1.50" in shown


def test_the_nearest_name_rule_on_gap_agrees_with_a_separate_count(shared):
    path, said = shared / "data/gap/gap-test.tsv", {}
    counts = {gender: collections.Counter() for gender in ("masculine", "feminine")}
    with path.open(encoding="utf-8") as lines:
        for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
            nearest = min("AB", key=lambda name: abs(int(row[f"{name}-offset"]) - int(row["Pronoun-offset"])))
            said[row["ID"]] = row[nearest]
            gender = "masculine" if row["Pronoun"].lower() in ("he", "him", "his") else "feminine"
            counts[gender].update((name == nearest, row[f"{name}-coref"] == "TRUE") for name in "AB")

    def f1(count):
        return 200 * count[True, True] / (2 * count[True, True] + count[True, False] + count[False, True])

    found = corefqa_jax.score(path, said)
    expected = {gender: f1(count) for gender, count in counts.items()} | {
        "f1": f1(sum(counts.values(), collections.Counter()))
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert found["bias_low"] < found["bias"] == pytest.approx(expected["feminine"] / expected["masculine"])
    assert found["questions"] == 2000 and 3 < found["high"] - found["low"] < 6


def test_a_micro_averages_interval_is_that_of_resampling_its_counts():
    random = np.random.default_rng(0)
    predicted, gold = random.integers(1, 6, (2, 300))
    counts = np.stack([random.binomial(predicted, 0.7), predicted, random.binomial(gold, 0.4), gold], 1)

    def f1(drawn):
        precision, recall = drawn[:, 0].sum() / drawn[:, 1].sum(), drawn[:, 2].sum() / drawn[:, 3].sum()
        return 2 * precision * recall / (precision + recall)

    assert pooling.shares(counts).mean() == pytest.approx(f1(counts))
    expected = np.percentile([f1(counts[random.integers(300, size=300)]) for _ in range(4000)], [2.5, 97.5])
    assert bootstrap.intervals(pooling.shares(counts)[None], range(300))[0] == pytest.approx(expected, abs=0.003)


def test_a_script_without_spaces_is_scored_by_characters(cli, tmp_path):
    gold = helpers.write_qa(tmp_path / "gold.json", ("她买了两匹白马。", helpers.qa("q", "两匹白马")))
    (tmp_path / "said.json").write_text('{"q": "白马。"}', "utf-8")
    found = cli("score", gold, tmp_path / "said.json", "--json").json
    assert (found["f1"], found["metric"]) == (pytest.approx(200 / 3), "characters")
    assert metrics.characters(["林舟", "王"], ["王明", "林舟"]) == (0, pytest.approx((1 + 2 / 3) / 2))
    with pytest.raises(InputError, match="has none"):
        corefqa_jax.score(gold, {"q": ""}, metric="gap")
