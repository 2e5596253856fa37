"""What format 4 wrote still opens, and gives the answers that it gave then. Never write the archive again.

It holds a finished `run`, one that is `half` done and an `export`, of a reader and of a resolver, and their sets. The
resolver started from the reader's export. Its heads' outputs are on record, and not its clusters, so that decoding may
improve. The encoder had random weights, and is not there. The texts are model-written.
"""

import dataclasses
import json
import pathlib
import shlex

import numpy as np
import pytest

import corefqa_jax
import data_prep
from data_prep.datasets import corpora
from tests import helpers

FORMS = "run", "half", "export"
TEXT = "Ida and Bo took the ferry. They paid Nils, and he smiled at her. Then it left the old harbour."


@pytest.fixture
def expected(enter_archive):
    return json.loads((enter_archive("format-4.tar.xz") / "expected.json").read_text())


def answers_of(reader):
    return reader.answer_many((example.question, example.passage) for example in data_prep.read("test"))


def outputs_of(resolver):
    """For every tenth token of each of the text's windows."""
    windows = [part.window for part in resolver.parts(*resolver.passages([TEXT], unwrap=False))]
    found = dict(resolver.outputs(windows))
    return {name: np.concatenate([found[window][name][1::10] for window in windows]) for name in found[windows[0]]}


def documents_of(corpus):
    return json.loads(json.dumps([dataclasses.asdict(document) for document in corpus]))


def test_a_prepared_corpus_opens_whole(expected):
    for found, recorded in zip(documents_of(corpora.read("stories")), expected["documents"], strict=True):
        assert recorded["clusters"] and found.items() >= recorded.items()


@pytest.mark.parametrize("form", FORMS)
def test_a_reader_gives_its_answers(expected, form):
    for answer, spans in zip(answers_of(corefqa_jax.load(f"reader/{form}")), expected["answers"][form], strict=True):
        assert [[span.text, span.start, span.end] for span in answer] == [each[:3] for each in spans]
        assert [span.score for span in answer] == pytest.approx([each[3] for each in spans], rel=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_a_resolvers_heads_give_their_outputs(expected, form):
    found = outputs_of(corefqa_jax.load(f"resolver/{form}"))
    for name, values in expected["outputs"][form].items():
        np.testing.assert_allclose(found[name], values, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("task", ["reader", "resolver"])
def test_the_command_that_began_a_run_finishes_it(cli, expected, task):
    case = expected["half_done"][task]
    assert cli(*shlex.split(case["command"])[1:], "--json").json["resumed_from"] == 2
    assert [row[1] for row in helpers.logged(pathlib.Path(task, "half"))] == pytest.approx(case["losses"], rel=1e-4)


def test_the_finished_runs_are_reported(cli, expected):
    (cell,) = cli("report", "reader/run", "--out", "reader.html", "--json").json["table"]
    assert cell["f1"] == pytest.approx(expected["f1"]) and expected["f1"] > 0
    cli("report", "resolver/run", "--out", "resolver.html")
    assert f"{expected['conll_f1']:.1f} CoNLL F1" in pathlib.Path("resolver.html").read_text()
