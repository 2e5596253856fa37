import dataclasses
import json

import numpy as np
import pytest

import corefqa_jax
import data_prep
from corefqa_jax.scoring import bootstrap, predictions
from data_prep import InputError
from data_prep.datasets import catalog
from tests.helpers import qa, write_qa


@pytest.fixture
def hundred(tmp_path):
    return write_qa(tmp_path / "gold.json", *((f"Bo ran {i}.", qa(str(i), ("Bo", 0))) for i in range(100)))


def test_missing_and_unknown_ids_are_reported(hundred):
    result = corefqa_jax.score(hundred, {str(i): "Bo" for i in range(1, 102)})
    assert [result[key] for key in ("f1", "em", "questions", "missing", "unknown")] == [99, 99, 100, 1, 2]


def test_many_missing_predictions_are_refused_unless_allowed(hundred):
    some = {str(i): ["Bo"] for i in range(94)}
    with pytest.raises(InputError, match="--allow-missing"):
        corefqa_jax.score(hundred, some)
    assert corefqa_jax.score(hundred, some, allow_missing=True)["f1"] == 94


@pytest.mark.parametrize(
    "content",
    [
        '{"q7": null}',
        '{"q7": [{"text": "Bo", "probability": 0.9}]}',
        '{"q7": [["Bo"], ["Ada"]]}',
        '{"q7": "\\ud83c"}',
    ],
)
def test_a_bad_prediction_names_its_id(hundred, tmp_path, content):
    (tmp_path / "p.json").write_text(content)
    with pytest.raises(InputError, match=r"p\.json, id 'q7'"):
        corefqa_jax.score(hundred, tmp_path / "p.json")


def test_our_predictions_are_refused_for_another_set_with_the_same_ids(hundred, tmp_path):
    predictions.write(tmp_path / "p.json", data_prep.read(hundred), [["Bo"]] * 100)
    subset = write_qa(tmp_path / "subset.json", ("Bo  ran 3.", qa("3", "Bo")))
    assert corefqa_jax.score(subset, tmp_path / "p.json")["f1"] == 100
    other = write_qa(tmp_path / "other.json", ("Bo sat.", qa("3", "Bo")))
    with pytest.raises(InputError, match="other questions"):
        corefqa_jax.score(other, tmp_path / "p.json")
    (tmp_path / "p.json").write_text(json.dumps({"3": "Bo"}))
    assert corefqa_jax.score(other, tmp_path / "p.json")["f1"] == 100


def test_in_a_known_set_the_last_row_of_an_id_counts(tmp_path):
    read = data_prep.read(write_qa(tmp_path / "gold.json", ("Ada met Bo.", qa("x", "Ada"), qa("x", "Bo"))))
    gold = dataclasses.replace(read, provenance={"known": "challenge"})
    copied = [dataclasses.replace(example, id=min(catalog.REUSED_IDS)) for example in read]
    assert corefqa_jax.score(copied, ["Ada", "Bo"])["questions"] == 1
    result = corefqa_jax.score(gold, {"x": "Bo"})
    assert (result["f1"], result["questions"], result["repeated_ids"]) == (100, 1, 1)


def test_kinds_are_counted_and_one_passage_has_no_interval(tmp_path):
    gold = write_qa(tmp_path / "gold.json", ("Ada met Bo.", qa("a", "Ada"), qa("b", "Ada", "Bo"), qa("c")))
    result = corefqa_jax.score(gold, {"a": "Ada", "b": "Bo", "c": ""})
    assert {kind: each["f1"] for kind, each in result["by_kind"].items()} == {
        "single_span": 100,
        "multi_span": 50,
        "unanswerable": 100,
    }
    assert result["low"] is result["high"] is None


def test_hidden_answers_cannot_be_scored(tmp_path):
    gold = write_qa(tmp_path / "gold.json", ("Bo ran.", {"id": "a", "question": "Who?"}))
    with pytest.raises(InputError, match="no answers"):
        corefqa_jax.score(gold, {"a": "Bo"})


def test_the_interval_resamples_passages_not_questions():
    by_passage = np.random.default_rng(0).integers(2, size=200).astype(float)
    [(low, high)] = bootstrap.intervals(np.repeat(by_passage, 10)[None], np.repeat(np.arange(200), 10).astype(str))
    assert (high - low) / 2 == pytest.approx(1.96 * by_passage.std() / 200**0.5, rel=0.06)
    assert low < by_passage.mean() < high


def test_an_id_with_two_predictions_is_named(hundred, tmp_path):
    (tmp_path / "p.json").write_text('{"q7": "Bo", "q7": "Ada"}')
    with pytest.raises(InputError, match=r"p\.json: 'q7' is given twice"):
        corefqa_jax.score(hundred, tmp_path / "p.json")
