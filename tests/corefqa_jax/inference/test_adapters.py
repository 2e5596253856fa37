"""An export that holds only what was learnt, and the calibration that any export may carry."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import corefqa_jax
from corefqa_jax.core import network
from corefqa_jax.inference import calibrating
from data_prep import InputError
from tests import helpers

TEST = helpers.SAMPLES / "questions-test.json"


def test_an_adapter_is_the_runs_model_in_16_bits_and_minds_its_base(cli, tmp_path):
    helpers.save_torch_model(tmp_path / "base")
    cli("prepare", helpers.SAMPLES / "stories.conll", "--name", "train", "--data-dir", tmp_path)
    settings = f"encoder={tmp_path}/base", "frozen_layers=1", "adapter_rank=2", "max_steps=2"
    corefqa_jax.train(helpers.tiny_config(*settings, reader="resolver"), tmp_path / "run", data_dir=tmp_path)
    assert helpers.read_lines(tmp_path / "run/stage-1/metrics.jsonl")[-1]["pronoun_loss"] > 0
    cli("export", tmp_path / "run", "--adapter", "--out", tmp_path / "out")
    run, exported = corefqa_jax.load(tmp_path / "run"), corefqa_jax.load(tmp_path / "out")
    stored = safetensors.numpy.load_file(tmp_path / "out/adapter.safetensors")
    assert stored.keys() == network.learning_shapes(run.spec).keys() and exported.spec == run.spec
    for name, weight in run.params.items():
        assert np.array_equal(exported.params[name], weight.astype(np.float16) if name in stored else weight)
    cli("export", tmp_path / "run", "--out", tmp_path / "merged")
    (part,) = run.parts(*run.passages(["Ann met Bob. She left him."], unwrap=False))
    own, merged = (dict(each.outputs([part.window])) for each in (run, corefqa_jax.load(tmp_path / "merged")))
    assert "mention" in own[part.window]
    for name, values in own[part.window].items():
        np.testing.assert_allclose(merged[part.window][name], values, atol=1e-4, err_msg=name)

    shutil.copytree(tmp_path / "out", tmp_path / "cut")
    (tmp_path / "cut/adapter.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match=r"adapter\.safetensors is damaged"):
        corefqa_jax.load(tmp_path / "cut")
    helpers.save_torch_model(tmp_path / "base", initializer_range=0.2)
    with pytest.raises(InputError, match="base has changed since"):
        corefqa_jax.load(tmp_path / "out")
    assert "has changed since" in cli("export", tmp_path / "run", "--adapter", "--out", tmp_path / "new", status=2).err


def test_a_run_without_adapters_is_not_exported_as_one(cli, tiny_run, tmp_path):
    assert "Leave out --adapter" in cli("export", tiny_run, "--adapter", "--out", tmp_path / "out", status=2).err


def test_adapters_over_random_weights_have_no_base_to_name(cli, data_dir, tmp_path):
    config = helpers.tiny_config("layers=1", "adapter_rank=2", "max_steps=1", reader="span")
    corefqa_jax.train(config, tmp_path / "run", data_dir=data_dir)
    assert "is random" in cli("export", tmp_path / "run", "--peft", "--out", tmp_path / "out", status=2).err


def test_calibration_needs_enough_held_out_answers_and_leaves_spans_alone(cli, tiny_run, tmp_path, monkeypatch):
    export = "export", tiny_run, "--out", tmp_path / "out", "--calibrate"
    assert "in the training data" in cli(*export, helpers.SAMPLES / "questions-train.json", status=2).err
    assert "needs 50 held-out questions, and these sets have 12" in cli(*export, TEST, status=2).err
    monkeypatch.setattr(calibrating, "FEWEST", 12)
    assert cli(*export, TEST, "--json").json["calibration"]["questions"]["questions"] == 12
    after = corefqa_jax.evaluate(tmp_path / "out", {"test": TEST}, tmp_path)["sets"]["test"]
    before = json.loads((tiny_run / "eval/test/scores.json").read_text())
    assert (before["confidence"]["calibrated"], after["confidence"]["calibrated"]) == (False, True)
    right = round(after["em"] * 12 / 100)
    smoothed = right * (right + 1) / (right + 2) + (12 - right) / (12 - right + 2)
    assert after["confidence"]["mean"] == pytest.approx(smoothed / 12, abs=0.01)
    rows = (helpers.read_lines(folder / "test/rows.jsonl") for folder in (tmp_path, tiny_run / "eval"))
    assert all(ours["answers"] == theirs["answers"] for ours, theirs in zip(*rows, strict=True))
