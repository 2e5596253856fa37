import gzip
import json

import pytest

import corefqa_jax
from data_prep import InputError
from tests import layouts
from tests.helpers import qa, write_qa


@pytest.fixture
def score(tmp_path):
    def score(data, gold=None):
        if not gold:
            (gold := tmp_path / "gold").write_bytes(layouts.FILES["squad.json"])
        (tmp_path / "given").write_bytes(data)
        return corefqa_jax.score(gold, tmp_path / "given")

    return score


@pytest.mark.parametrize("name", layouts.PREDICTIONS)
def test_every_form_scores_alike(score, name):
    data = layouts.PREDICTIONS[name]
    for each in (data, gzip.compress(data)):
        assert score(each)["f1"] == 100
    if "parquet" not in name:
        assert score(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n").replace(b"Marta", b"Ida"))["f1"] == 75


def test_an_empty_cell_is_no_answer_and_brackets_may_be_text(score, tmp_path):
    gold = write_qa(tmp_path / "a.json", ("See [1].", qa("a"), qa("b", "[1]"), qa("c")))
    assert score(b"Results\nid;prediction\na;\nb;[1]\nc;[]", gold)["f1"] == 100


def test_one_row_is_not_an_object_of_ids(score, tmp_path):
    assert score(b'{"id": "a", "prediction": 7}', write_qa(tmp_path / "a.json", ("7", qa("a", "7"))))["f1"] == 100


def test_an_id_may_repeat_as_often_as_in_the_set(score, tmp_path):
    gold = write_qa(tmp_path / "a.json", ("Ada met Bo.", qa("x", "Bo"), qa("x", "Bo")))
    assert score(b"id,prediction\nx,Ada\nx,Bo", gold)["f1"] == 100


def test_without_ids_the_passage_tells_equal_questions_apart(score, tmp_path):
    gold = write_qa(tmp_path / "a.json", *((f"{name} ran.", qa("", name, question="Who?")) for name in ("Ada", "Bo")))
    assert score(b"question,context,prediction\nWho?,Bo ran.,Bo\nWho?,Ada ran.,Ada", gold)["f1"] == 100
    with pytest.raises(InputError, match="line 2: it has no id, and 2 questions have its wording"):
        score(b"question,prediction\nWho?,Bo\nWho?,Ada", gold)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"id,prediction\n1,Osric\n1,Pell", "line 3: id '1' has another prediction"),
        (b'{"1": "Osric"}\n{"1": "Pell"}', "line 2: id '1' has another prediction"),
        (b"id,answer,gpt\n1,Osric,Bo", "either 'answer' or 'gpt'"),
        (b"id,question,prediction\n1,Why?,Bo", "id '1' stands for another question"),
        (b"id,prediction\n,Bo", "neither an id nor a question"),
        (b'{"id": "1", "prediction": null}', "id '1': expected a string"),
        (b'{"id": "1", "guess": "Bo"}', '"prediction" is missing'),
        (b'{"1": 0.25}', "id '1': expected a string"),
        (b"1,Osric", "no header that is understood"),
        (b"id,prediction,prediction 2\n1,Osric,Pell", "another span or another guess"),
        (b'{"id": 1, "predictions": ["Osric", "Bo"], "scores": [0.9, 0.1]}', "an n-best list"),
        (b'[{"score": 0.9, "answer": "Osric"}]', "neither an id nor a question"),
        (b"[]", "no predictions"),
    ],
)
def test_what_is_ambiguous_is_refused(score, data, message):
    with pytest.raises(InputError, match=f"given.*{message}"):
        score(data)


def test_a_score_says_how_many_answers_no_reader_could_give(tmp_path):
    gold = write_qa(tmp_path / "a.json", ("Ada met Bo.", qa("a", "Bo"), qa("b", "2")))
    (tmp_path / "given").write_text(json.dumps({"a": "Bo", "b": "Ada"}))
    result = corefqa_jax.score(gold, tmp_path / "given")
    assert (result["f1"], result["unextractable"]) == (50, 1)
