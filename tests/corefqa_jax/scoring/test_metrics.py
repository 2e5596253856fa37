import json
import random

import pytest

import data_prep
from corefqa_jax.scoring import metrics, scores, systems


@pytest.mark.parametrize(
    ("prediction", "gold", "expected"),
    [
        (["Bo"], ["Ada", "Bo"], (0, 0.5)),
        (["Bo"], ["Bo", "Ada"], (0, 0.5)),
        (["Bo", "Ada"], ["Ada", "Bo"], (1, 1)),
        (["Bo", "Bo"], ["Bo"], (0, 0.5)),
        (["7 ships"], ["9 ships"], (0, 0)),
        (["12.0"], ["12"], (1, 1)),
        (["Jean Luc"], ["Jean-Luc"], (1, 1)),
        (["10\nmen"], ["10 men"], (0, 0)),
        ([], ["Bo"], (0, 0)),
        ([""], [" "], (0, 0)),
    ],
)
def test_quoref(prediction, gold, expected):
    assert metrics.quoref(prediction, gold) == expected


def test_the_official_scorers_cases(shared):
    cases = json.loads((shared / "golden/metric_cases.json").read_text())["cases"]
    assert len(cases) == 50
    for case in cases:
        prediction = [case["prediction"]] if isinstance(case["prediction"], str) else case["prediction"]
        assert metrics.quoref(prediction, case["gold"]) == (case["em"], case["f1"]), case["name"]


def test_every_published_tase_score(shared):
    gold = data_prep.read(shared / "data/quoref/quoref-dev-v0.1.json")
    answers = systems.read(gold, shared / "golden/tase_dev_predictions.json", "quoref", False, False).texts
    rows = scores.score_rows(gold, answers, "quoref")
    expected = json.loads((shared / "golden/tase_dev_scores.json").read_text())["questions"]
    assert {r["id"]: (r["em"], r["f1"]) for r in rows} == {k: (v["em"], v["f1"]) for k, v in expected.items()}
    summary = scores.summarize(rows, gold, "quoref")
    assert (summary["questions"], round(summary["em"], 2), round(summary["f1"], 2)) == (2418, 79.40, 84.93)


def test_squad_equals_the_scorer_in_torchmetrics():
    from torchmetrics.functional.text import squad

    generator = random.Random(0)
    words = ["the", "A", "Bo", "bo,", "12", "12.0", "Jean-Luc", "é", "an", "x\ny", "(x)", "“Bo”"]

    def text():
        return " ".join(["Bo", *generator.choices(words, k=generator.randrange(4))][:: generator.choice([1, -1])])

    for _ in range(500):
        prediction, golds = text(), [text(), text()]
        theirs = squad({"id": "1", "prediction_text": prediction}, {"id": "1", "answers": {"text": golds}})
        expected = [theirs[key].item() / 100 for key in ("exact_match", "f1")]
        assert metrics.score_question([prediction], golds, "squad", alternatives=True) == pytest.approx(expected)


def test_alternatives_need_one_answer_and_parts_need_all():
    assert metrics.score_question(["Bo"], ["Ada", "Bo"], "quoref", alternatives=True) == (1, 1)
    assert metrics.score_question(["Bo"], ["Ada", "Bo"], "quoref", alternatives=False) == (0, 0.5)
