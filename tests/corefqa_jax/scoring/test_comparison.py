import json

import numpy as np
import pytest
import scipy.stats

import corefqa_jax
from corefqa_jax.scoring import bootstrap
from data_prep import InputError
from tests.helpers import qa, write_qa


def simulated(random, seeds, seed_spread=0.0, gain=0.0):
    """Two systems on 68 passages, like the challenge set. Each has passages that it gets wrong together."""
    clusters = np.repeat(np.arange(68), random.integers(1, 6, 68))
    ease = random.normal(0.5, 1, 68)[clusters] + random.normal(0, 1, len(clusters))

    def system(skill):
        own = random.normal(0, 0.7, 68) + random.normal(0, 0.4, (seeds, 68)) + random.normal(0, seed_spread, (seeds, 1))
        return 100.0 * (skill + ease + own[:, clusters] + random.normal(0, 0.6, (seeds, len(clusters))) > 0)

    return system(0), system(gain), clusters.astype(str)


def false_alarm_rate(seeds, seed_spread):
    random = np.random.default_rng(0)
    rate = np.mean([bootstrap.difference(*simulated(random, seeds, seed_spread))["p"] < 0.05 for _ in range(500)])
    print(f"p < 0.05 in {rate:.1%}")
    return rate


@pytest.mark.parametrize(("seeds", "seed_spread"), [(1, 0), (2, 0.3), (3, 0), (3, 0.3)])
def test_equal_systems_differ_one_time_in_twenty(seeds, seed_spread):
    assert 0.03 <= false_alarm_rate(seeds, seed_spread) <= 0.07


def test_two_seeds_of_equal_skill_err_towards_caution():
    assert 0.01 <= false_alarm_rate(seeds=2, seed_spread=0) <= 0.05


def test_seeds_that_agree_by_chance_are_no_surer_than_the_passages_allow():
    """Each seed gives the same scores to other questions, so the seeds' means are equal."""
    random, clusters = np.random.default_rng(0), np.arange(300).astype(str)
    a, b = random.permuted(np.tile(random.normal(50, 20, 300), (2, 3, 1)), axis=2)
    found, expected = bootstrap.difference(a, b + 1, clusters), scipy.stats.ttest_rel(b.mean(0) + 1, a.mean(0))
    assert found["p"] == pytest.approx(expected.pvalue, abs=0.015)
    assert (found["low"], found["high"]) == pytest.approx(expected.confidence_interval(), abs=0.1)
    average, expected = bootstrap.seed_average(a, clusters), scipy.stats.ttest_1samp(a.mean(0), 0)
    assert (average["low"], average["high"]) == pytest.approx(expected.confidence_interval(), abs=0.1)


@pytest.mark.parametrize("seeds", [2, 3])
def test_the_luck_of_seeds_never_makes_a_difference_surer(seeds):
    random = np.random.default_rng(0)
    for _ in range(30):
        a, b, clusters = simulated(random, seeds, gain=0.2)
        found, alone = (
            bootstrap.difference(a, b, clusters),
            bootstrap.difference(a.mean(0)[None], b.mean(0)[None], clusters),
        )
        assert found["low"] <= alone["low"] + 1e-9
        assert found["p"] >= alone["p"] - 1e-9
        assert found["detectable"] >= alone["detectable"] - 1e-9
        assert (found["p"] < 0.05) == (not found["low"] <= 0 <= found["high"])


def test_seeds_alone_give_an_interval_where_every_passage_differs_alike():
    a, b = np.array([40.0, 44, 42]), np.array([50.0, 53, 56])
    found = bootstrap.difference(np.tile(a[:, None], 20), np.tile(b[:, None], 20), np.arange(20).astype(str))
    expected = scipy.stats.ttest_ind(b, a, equal_var=False)
    assert (found["low"], found["high"]) == pytest.approx(expected.confidence_interval(), abs=0.2)


def test_the_detectable_difference_is_found_four_times_in_five():
    random = np.random.default_rng(0)
    results = [bootstrap.difference(*simulated(random, 1, gain=0.6)) for _ in range(200)]
    gain, detectable = (np.mean([each[key] for each in results]) for key in ("difference", "detectable"))
    assert gain == pytest.approx(detectable, rel=0.1)
    assert np.mean([each["p"] < 0.05 for each in results]) == pytest.approx(0.8, abs=0.1)


def test_one_question_a_passage_agrees_with_the_paired_t_test():
    a, b = np.random.default_rng(0).normal(50, 20, (2, 1, 300))
    found, expected = bootstrap.difference(a, b + 4, np.arange(300).astype(str)), scipy.stats.ttest_rel(b[0] + 4, a[0])
    assert found["p"] == pytest.approx(expected.pvalue, abs=0.015)
    assert (found["low"], found["high"]) == pytest.approx(expected.confidence_interval(), abs=0.2)


def test_holm():
    assert bootstrap.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert bootstrap.holm([]) == []


@pytest.fixture
def gold(tmp_path):
    return write_qa(tmp_path / "gold.json", *((f"Ada met Bo {i}.", qa(str(i), ("Bo", 8))) for i in range(60)))


def right_on(count, wrong="Ada"):
    return {str(i): "Bo" if i < count else wrong for i in range(60)}


def test_the_command(cli, gold, tmp_path):
    for name, answers in {"a0": right_on(12), "a1": right_on(18), "b": right_on(54, "A man")}.items():
        (tmp_path / name).write_text(json.dumps(answers))
    arguments = "compare", gold, f"{tmp_path}/a0,{tmp_path}/a1", tmp_path / "b"
    found = cli(*arguments, "--json").json
    assert found["low"] < found["difference"] == pytest.approx(65) and found["p"] < 0.01
    assert [(found[s]["seeds"], found[s]["not_in_passage"]) for s in "ab"] == [(2, 0), (1, 6)]
    assert "B is better" in cli(*arguments).out
    assert "once" in cli("compare", gold, f"{tmp_path}/a0,{tmp_path}/a0", tmp_path / "b", status=2).err


@pytest.mark.parametrize(("passages", "is_warned"), [(2, True), (9, True), (10, False)])
def test_few_passages_give_a_warning_and_no_impossible_difference(cli, tmp_path, passages, is_warned):
    gold = write_qa(tmp_path / "few.json", *((f"Ada met Bo {i}.", qa(str(i), "Bo")) for i in range(passages)))
    for name, right in (("a", 1), ("b", 2)):
        (tmp_path / name).write_text(json.dumps({str(i): "Bo" if i < right else "Ada" for i in range(passages)}))
    for command in (["score", gold, tmp_path / "a"], ["compare", gold, tmp_path / "a", tmp_path / "b"]):
        assert (f"only {passages} passages" in cli(*command).out) == is_warned
    found = corefqa_jax.compare(gold, tmp_path / "a", tmp_path / "b")
    assert found["clusters"] == passages
    assert ((found["low"], found["high"], found["detectable"]) == (-100, 100, None)) == (passages == 2)


def test_results_on_a_set_that_has_changed_since_say_so(cli, tmp_path):
    def prepare(answer):
        questions = ((f"Ada met Bo {i}.", qa(str(i), answer)) for i in range(60))
        cli("prepare", write_qa(tmp_path / "mine.json", *questions), "--name=mine", "--replace", "--data-dir", tmp_path)

    prepare("Bo")
    corefqa_jax.score("mine", right_on(30), out=tmp_path / "a", data_dir=tmp_path)
    prepare("Ada")
    failed = cli("compare", "mine", tmp_path / "a", tmp_path / "a", "--data-dir", tmp_path, status=2)
    assert "other questions or answers than mine holds now" in failed.err


def test_a_system_does_not_differ_from_itself(gold):
    found = corefqa_jax.compare(gold, right_on(30), right_on(30))
    assert (found["difference"], found["p"], found["detectable"]) == (0, 1, None)
    assert found["a"]["low"] == corefqa_jax.score(gold, right_on(30))["low"]


def test_consistency_needs_every_member_above_point_eight(tmp_path):
    passage = "Ada Mary Lee met Bo."
    originals = write_qa(tmp_path / "o.json", (passage, *(qa(key, "Bo") for key in "wxyz")))
    members = [("w1", "w"), ("w2", "w"), ("x1", "x"), ("x2", "x"), ("y1", "y"), ("z1", "z")]
    contrast = write_qa(
        tmp_path / "c.json", (passage, *(qa(key, "Ada Mary Lee") | {"original_id": of} for key, of in members))
    )
    answers = {key: "Ada Mary Lee" for key, _ in members} | {"x2": "Ada Mary"}
    found = corefqa_jax.score(contrast, answers, originals=(originals, {"w": "Bo", "x": "Bo", "y": "Ada", "z": "Bo"}))
    assert (found["consistency"]["percent"], found["consistency"]["sets"]) == (50, 4)
    # Of six perturbations, x2 falls from 100 to 80 and y1 rises from 0 to 100.
    assert found["consistency"]["f1_change"]["difference"] == pytest.approx((100 - 20) / 6)
    with pytest.raises(InputError, match="does not hold the questions"):
        corefqa_jax.score(contrast, answers, originals=(contrast, answers))


def test_a_clear_difference_survives_a_large_tables_correction(gold):
    assert 1000 * corefqa_jax.compare(gold, right_on(10), right_on(50))["p"] < 0.001
    assert corefqa_jax.compare(gold, right_on(0), right_on(60))["p"] == 0.5**59
