import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import corefqa_jax
import data_prep
from corefqa_jax.inference import evaluation
from corefqa_jax.inference.model import _is_late
from data_prep import InputError
from tests import helpers

TEST = helpers.SAMPLES / "questions-test.json"


@pytest.fixture
def checkpoint(tmp_path):
    helpers.save_torch_model(tmp_path / "model")
    return tmp_path / "model"


def change_tensors(folder, change):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    change(tensors)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


@pytest.mark.usefixtures("optimised")
def test_the_untouched_checkpoint_gives_a_sample_of_the_golden_answers(shared):
    golden = json.loads((shared / "golden/tinyroberta_challenge_predictions.json").read_text())
    sample = list({e.id: e for e in data_prep.read(shared / "data/challenge/challenging.json")}.values())[::10]
    model = corefqa_jax.load(helpers.TINYROBERTA)
    assert [[s.text for s in model.answer(e.question, e.passage, always=True)] for e in sample] == [
        golden[e.id] for e in sample
    ]


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_untouched_checkpoint_gives_the_golden_answers(shared, tmp_path):
    data_prep.prepare(shared / "data/challenge/challenging.json", "challenge", data_dir=tmp_path)
    result = corefqa_jax.evaluate(helpers.TINYROBERTA, "challenge", tmp_path / "out", data_dir=tmp_path)
    ours = json.loads((tmp_path / "out/challenge/predictions.json").read_text())
    golden = json.loads((shared / "golden/tinyroberta_challenge_predictions.json").read_text())
    assert result["sets"]["challenge"]["questions"] == len(golden) == 198
    assert sum(ours[key] == answer for key, answer in golden.items()) >= 196
    assert len(helpers.read_lines(tmp_path / "out/challenge/rows.jsonl")) == 200


@pytest.mark.usefixtures("optimised")
def test_an_answer_past_token_512_is_found():
    passage = "The weather stayed mild all week. " * 90 + "The treasure was buried by Ottilie."
    [span] = corefqa_jax.load(helpers.TINYROBERTA).answer("Who buried the treasure?", passage, always=True)
    assert span.text == passage[span.start : span.end] == "Ottilie"
    assert 0.5 < span.score <= 1


def test_evaluate_predict_score_and_answer_agree(tiny_run, data_dir, tmp_path):
    moved = shutil.copytree(tiny_run, tmp_path / "moved")
    evaluated = corefqa_jax.evaluate(moved, "test", tmp_path / "out", data_dir=data_dir)["sets"]["test"]
    evaluation.predict(moved, TEST, tmp_path / "p.json")
    predicted = (tmp_path / "p.json").read_text()
    assert predicted == (tmp_path / "out/test/predictions.json").read_text()
    assert predicted == (tiny_run / "eval/test/predictions.json").read_text()
    scored = corefqa_jax.score(TEST, tmp_path / "p.json")
    assert all(
        evaluated[key] == scored[key]
        for key in scored.keys() - {"unknown", "failed_requests", "notes", "f1_if_extracted"}
    )
    model = corefqa_jax.load(moved)
    assert {e.id: [s.text for s in model.answer(e.question, e.passage)] for e in data_prep.read(TEST)} == json.loads(
        predicted
    )


def test_hidden_answers_get_predictions_and_no_score(tiny_run, tmp_path):
    hidden = helpers.write_qa(
        tmp_path / "hidden.json", ("Bo ran.", {"id": "a", "question": "Who?"}), ("", {"id": "b", "question": "Who?"})
    )
    assert "f1" not in corefqa_jax.evaluate(tiny_run, hidden, tmp_path / "out")["sets"]["hidden"]
    predictions = json.loads((tmp_path / "out/hidden/predictions.json").read_text())
    assert predictions["a"] and predictions["b"] == []


def test_an_encoder_without_a_head_is_refused(tmp_path):
    helpers.save_torch_model(tmp_path, "ForMaskedLM")
    with pytest.raises(InputError, match="no trained answer layer"):
        corefqa_jax.load(tmp_path)


def test_a_missing_weight_is_an_error(checkpoint):
    change_tensors(checkpoint, lambda tensors: tensors.pop("roberta.encoder.layer.1.output.dense.bias"))
    with pytest.raises(InputError, match=r"lacks the weight encoder\.layer\.1\.output\.dense\.bias"):
        corefqa_jax.load(checkpoint)


def test_nan_is_an_error_and_nothing_is_written(checkpoint, tmp_path):
    change_tensors(checkpoint, lambda tensors: tensors["qa_outputs.bias"].fill(np.nan))
    with pytest.raises(InputError, match="not finite"):
        corefqa_jax.evaluate(checkpoint, TEST, tmp_path / "out")
    assert not list((tmp_path / "out").glob("*"))


def test_half_precision_checkpoints_load(tmp_path):
    helpers.save_torch_model(tmp_path).bfloat16().save_pretrained(tmp_path)
    assert corefqa_jax.load(tmp_path).answer("Who?", "Bo ran.")


def test_another_kind_of_encoder_is_refused_by_name(checkpoint):
    (checkpoint / "config.json").write_text('{"model_type": "t5"}')
    with pytest.raises(InputError, match="'t5' model"):
        corefqa_jax.load(checkpoint)


def test_a_mistyped_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere is not a folder"):
        corefqa_jax.load(tmp_path / "nowhere")


def test_a_stray_weights_file_is_not_read(checkpoint):
    (checkpoint / "model_old.safetensors").write_bytes(b"not weights")
    assert corefqa_jax.load(checkpoint).answer("Who?", "Bo ran.")


def test_results_replace_only_results(tiny_run, tmp_path):
    corefqa_jax.evaluate(tiny_run, TEST, tmp_path)
    corefqa_jax.evaluate(tiny_run, TEST, tmp_path)
    assert json.loads((tmp_path / "questions-test/scores.json").read_text())["model"] == str(tiny_run)
    (tmp_path / "questions-test/notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        corefqa_jax.evaluate(tiny_run, TEST, tmp_path)


def test_a_contrast_set_gets_its_consistency_in_any_order(tiny_run, tmp_path):
    originals = helpers.write_qa(tmp_path / "o.json", ("Bo", helpers.qa("x", "Bo")), ("Cy", helpers.qa("y", "Cy")))
    perturbed = [
        (passage, helpers.qa(f"{key}1", "Al") | {"original_id": key}) for passage, key in (("Al", "x"), ("Di", "y"))
    ]
    contrast = helpers.write_qa(tmp_path / "c.json", *perturbed)
    sets = corefqa_jax.evaluate(tiny_run, [contrast, originals], tmp_path / "out")["sets"]
    answers = [tmp_path / f"out/{name}/predictions.json" for name in "co"]
    assert (
        sets["c"]["consistency"]
        == corefqa_jax.score(contrast, answers[0], originals=(originals, answers[1]))["consistency"]
    )
    assert sets["c"]["consistency"]["sets"] == 2 and "consistency" not in sets["o"]


@pytest.mark.parametrize("length", [320, 512])
def test_the_same_answers_are_late_whatever_the_models_windows(length):
    _, tokenizer = helpers.model_parts(length=length)
    # At this size a token is a byte, so the first window of 512 has room for some 500 of them.
    cut = (helpers.windows_of(tokenizer, helpers.example("a " * n + "Bo ran.", "Bo"))[0] for n in (10, 200, 260))
    assert [_is_late(windows[0].question) for windows in cut] == [False, False, True]


@pytest.mark.slow
def test_distilbert_gives_pytorchs_answers_on_the_challenge_set(shared):
    from benchmarks.speed import peers

    name = "distilbert/distilbert-base-cased-distilled-squad"
    examples = {e.id: e for e in data_prep.read(shared / "data/challenge/challenging.json")}
    rows = [{"id": e.id, "question": e.question, "context": e.passage} for e in examples.values()]
    ours = corefqa_jax.load(name).answer_many([(e.question, e.passage) for e in examples.values()], always=True)
    found = {key: [span.text for span in answer] for key, answer in zip(examples, ours, strict=True)}
    assert len(found) == 198 and found == peers.evaluate(name, "padded", "float32", rows)
