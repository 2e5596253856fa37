"""What format 1 wrote still opens, and gives the answers that it gave then. Never write these fixtures again.

The archive holds two prepared sets, a finished TASE run, a span run that stopped after a checkpoint, an export of
each, and an audit. Their encoder had random weights, and is not there: a run needs nothing outside itself.
"""

import dataclasses
import json
import pathlib

import pytest

import corefqa_jax
import data_prep
from tests import helpers

HERE = pathlib.Path(__file__).parent
EXPECTED = json.loads((HERE / "format-1.json").read_text())
SETTINGS = "encoder=encoder", "data.train=test", "learning_rate=0.01", "epochs=4"


@pytest.fixture(autouse=True)
def unpacked(enter_archive):
    enter_archive("format-1.tar.gz")


def test_records_open_whole():
    converted = data_prep.read("converted")
    assert (len(data_prep.read("test")), len(converted), converted.answer_mode) == (12, 8, "parts")
    assert json.loads(json.dumps(dataclasses.asdict(converted[0]))).items() >= EXPECTED["converted"].items()


@pytest.mark.parametrize(
    ("folder", "reader"),
    [("finished", "tase"), ("exported-tase", "tase"), ("unfinished", "span"), ("exported-span", "span")],
)
def test_models_give_their_answers(folder, reader):
    model = corefqa_jax.load(folder)
    for example, expected in zip(data_prep.read("test"), EXPECTED[reader], strict=True):
        spans = model.answer(example.question, example.passage)
        assert [[span.text, span.start, span.end] for span in spans] == [each[:3] for each in expected]
        assert [span.score for span in spans] == pytest.approx([each[3] for each in expected], rel=1e-4)


def test_an_unfinished_run_resumes():
    result = corefqa_jax.train(helpers.tiny_config(*SETTINGS, reader="span"), "unfinished")
    assert (result["resumed_from"], result["steps"]) == (4, 8)
    assert [row[1] for row in helpers.logged(pathlib.Path("unfinished"))] == pytest.approx(EXPECTED["losses"], rel=1e-4)


def test_a_finished_run_is_reported_and_not_trained_again(cli):
    stored = json.loads(pathlib.Path("finished/eval/test/scores.json").read_text())
    (cell,) = cli("report", "finished", "--out", "report.html", "--json").json["table"]
    result = corefqa_jax.train(helpers.tiny_config(*SETTINGS, "data.dev=converted", "data.eval=test"), "finished")
    assert result["resumed_from"] == result["steps"] == 8
    assert cell["f1"] == pytest.approx(stored["f1"]) == result["sets"]["test"]["f1"]


def test_an_audit_divides_scores_as_it_did():
    found = corefqa_jax.score("test", "finished/eval/test/predictions.json", by="audit")["by"]["random-entity"]
    assert {side: found[side]["questions"] for side in EXPECTED["audit"]} == EXPECTED["audit"]
