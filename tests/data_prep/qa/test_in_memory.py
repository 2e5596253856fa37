import numpy as np
import pytest

import corefqa_jax
import data_prep
from data_prep import Answer, Example, InputError
from tests.helpers import ROOT

PASSAGE = "Ada met Bo. They sang."
EXAMPLES = [
    Example("a", "Who sang?", PASSAGE, (Answer("Ada", 0), Answer("Bo", 8)), "story", (12, 16), "b"),
    Example("b", "Who met Bo?", PASSAGE, (Answer("Ada", 0),)),
    Example("c", "Who left?", PASSAGE, ()),
]
ROWS = [
    {"id": e.id, "question": e.question, "context": e.passage, "answers": {"text": e.answer_texts}} for e in EXAMPLES
]


@pytest.mark.parametrize("examples", [EXAMPLES, EXAMPLES[2:], [Example("d", "Who?", PASSAGE)]])
def test_examples_come_back_as_they_were_given(examples):
    assert list(data_prep.read(iter(examples))) == examples


def test_gap_examples_keep_their_candidates_and_their_metric():
    names = Answer("Ada", 0), Answer("Bo", 8)
    examples = [Example(str(n), "Who?", PASSAGE, names[:n], anaphor=(12, 16), candidates=names) for n in (0, 1)]
    found = data_prep.read(examples)
    assert (list(found), found.metric) == (examples, "gap")


def test_rows_are_repaired_as_a_files_are():
    answers = {"text": np.array(["Bo"]), "answer_start": np.array([7])}
    found = data_prep.read(
        [{"id": np.int64(4), "q": "Who?", "context": PASSAGE, "answers": answers}], columns="question=q"
    )
    assert list(found) == [Example("4", "Who?", PASSAGE, (Answer("Bo", 8),))]
    assert sum(found.notes.values()) == 1


def test_a_set_in_memory_is_prepared_as_its_file_is(tmp_path):
    original = data_prep.read(ROOT / "data_prep/samples/questions-train.json")
    for name, source in (("whole", original), ("listed", list(original))):
        data_prep.prepare(source, name, data_dir=tmp_path)
        assert data_prep.read(name, data_dir=tmp_path).checksum == original.checksum


@pytest.mark.parametrize("gold", [EXAMPLES, ROWS])
def test_scoring_takes_a_set_in_memory(gold, tmp_path):
    right, wrong = {"a": ["Bo", "Ada"], "b": "Ada", "c": []}, {"a": "sang", "b": "Ada", "c": "Bo"}
    assert corefqa_jax.score(gold, right, out=tmp_path)["path"] == str(tmp_path / "examples")
    assert corefqa_jax.compare(gold, wrong, tmp_path)["difference"] == pytest.approx(200 / 3)


def test_evaluate_takes_a_loaded_model_and_named_sets(tiny_run, tmp_path):
    model = corefqa_jax.load(tiny_run)
    named = corefqa_jax.evaluate(model, {"rows": ROWS, "first": EXAMPLES[:1]}, tmp_path)["sets"]
    assert {name: each["questions"] for name, each in named.items()} == {"rows": 3, "first": 1}
    assert corefqa_jax.evaluate(tiny_run, ROWS)["sets"] == {"examples": named["rows"]}
    with pytest.raises(InputError, match="dictionary of sets by name"):
        corefqa_jax.evaluate(model, [ROWS, EXAMPLES])
    with pytest.raises(InputError, match="cannot name a folder"):
        corefqa_jax.evaluate(model, {"../up": ROWS}, tmp_path)


def test_audit_takes_a_set_in_memory(tmp_path):
    assert corefqa_jax.audit(ROWS[:2], tmp_path / "audit", probes="random_entity")["questions"] == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "holds no questions"),
        ([ROWS[0], ("Who?", PASSAGE)], r"examples\[1\] must be an Example or a dictionary"),
        ([Example("a", None, PASSAGE)], "question"),
        ([ROWS[0] | {"context": b"Ada"}], "context"),
        ({"train": ROWS}, "one split's Dataset"),
        (7, "not 7"),
    ],
)
def test_what_is_no_set_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        data_prep.read(source)


def test_a_slice_is_scored_as_its_set_is():
    whole = data_prep.read(EXAMPLES, answers="alternatives")
    assert whole[:1] == (EXAMPLES[0],) and corefqa_jax.score(whole[:1], {"a": "Bo"})["f1"] == 100


def test_predictions_may_be_in_order_or_rows_or_a_models_answers():
    from corefqa_jax.core.readers.decoding import Span

    for given in (["Ada"], [{"id": "b", "prediction_text": "Ada"}], [[Span("Ada", 0, 3, 0.5)]]):
        assert corefqa_jax.score(ROWS[1:2], given)["f1"] == 100
    with pytest.raises(InputError, match="one for each of the 3 questions"):
        corefqa_jax.score(ROWS, ["Ada"])
