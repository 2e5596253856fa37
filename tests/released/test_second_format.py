"""What format 2 wrote still opens, and gives the answers that it gave then. Never write the archive again.

It holds a prepared set with candidates; a TASE run with joined windows, a shared layer and adapters, stopped after a
checkpoint; its export; and a folder from `score --out`.
"""

import json

import pytest

import corefqa_jax
import data_prep


@pytest.fixture
def expected(enter_archive):
    return json.loads((enter_archive("format-2.tar.gz") / "expected.json").read_text())


def test_the_run_and_its_export_give_their_answers_and_the_run_says_why_it_cannot_go_on(expected):
    pairs = [(example.question, example.passage) for example in data_prep.read("test")]
    for folder in ("run", "export"):
        spans = [span for answer in corefqa_jax.load(folder).answer_many(pairs) for span in answer]
        assert [[span.start, span.end] for span in spans] == expected["places"]
        assert [span.score for span in spans] == pytest.approx(expected["scores"], rel=1e-3)
    with pytest.raises(data_prep.InputError, match=r"cannot be trained further\. `shared_layers` was removed"):
        corefqa_jax.train(corefqa_jax.load_config("baseline:tase,tiny", ["data.train=test"]), "run")


def test_records_keep_their_candidates_and_a_scored_system_its_row(cli, expected):
    assert [each.text for each in data_prep.read("gap")[0].candidates] == ["Ida Lund", "Ada"]
    (cell,) = cli("report", "system", "--out", "report.html", "--json").json["table"]
    assert cell["f1"] == pytest.approx(corefqa_jax.score("gap", "system")["f1"]) == 80
