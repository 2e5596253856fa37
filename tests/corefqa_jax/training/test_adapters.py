"""Whole runs with frozen layers, adapters and a watched sample."""

import json
import shutil
import types
from unittest import mock

import jax
import numpy as np
import pytest
import torch
import transformers

import corefqa_jax
import data_prep
from corefqa_jax.core import network
from corefqa_jax.core.batching import rows
from corefqa_jax.storage import pretrained
from data_prep import InputError
from tests import helpers
from tests.helpers import final_weights, logged, same_weights


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, data_dir):
    folder = tmp_path_factory.mktemp("adapted")
    helpers.save_torch_model(folder / "encoder")

    def config(*more):
        own = (
            f"encoder={folder}/encoder",
            "frozen_layers=1",
            "adapter_rank=2",
            "learning_rate=0.01",
            "checkpoint_every=3",
        )
        return helpers.tiny_config(*own, *more, reader="span")

    corefqa_jax.train(config(), folder / "run", data_dir=data_dir, stage_cache=folder / "cache")
    return types.SimpleNamespace(config=config, run=folder / "run", encoder=folder / "encoder", cache=folder / "cache")


def test_only_adapters_and_heads_learn_and_only_they_are_in_a_checkpoint(adapted):
    model = corefqa_jax.load(adapted.run)
    found, given = jax.device_get(model.params), pretrained.weights(str(adapted.encoder), model.spec)
    assert {name for name in given if not np.array_equal(found[name], given[name])} <= {
        n for n in given if "heads" in n
    }
    assert all(np.abs(weight).max() > 0 for name, weight in found.items() if name.endswith(".up"))
    saved = (adapted.run / "stage-1/checkpoints/8/params/_METADATA").read_text()
    assert "query.up" in saved and "query.kernel" not in saved and "embedding" not in saved


def test_a_killed_run_resumes_bit_identical_and_watching_changes_nothing(adapted, data_dir, tmp_path):
    watching = adapted.config("data.watch=test", "watch_every=3")
    with (
        mock.patch("corefqa_jax.training.loop.Context.figures", side_effect=helpers.Crash),
        pytest.raises(helpers.Crash),
    ):
        corefqa_jax.train(watching, tmp_path / "run", data_dir=data_dir)
    assert (tmp_path / "run/stage-1/checkpoints/1").exists()
    helpers.crash_at(7, watching, tmp_path / "run", data_dir)
    away = shutil.move(adapted.encoder, tmp_path / "away")  # A run folder stands alone.
    try:
        assert corefqa_jax.train(watching, tmp_path / "run", data_dir=data_dir)["resumed_from"] == 6
    finally:
        shutil.move(away, adapted.encoder)
    assert logged(tmp_path / "run") == logged(adapted.run)
    assert same_weights(final_weights(tmp_path / "run"), final_weights(adapted.run))

    lines = helpers.read_lines(tmp_path / "run/stage-1/metrics.jsonl")
    assert [line["step"] for line in lines if "held_out" in line] == [1, 3, 6, 8]
    counts = lines[-1]["held_out"]
    assert counts["questions"] == counts["questions_single_span"] + counts["questions_multi_span"] == 12
    assert lines[-1]["watched"] == "test"
    events = b"".join(path.read_bytes() for path in (tmp_path / "run/stage-1/tensorboard").iterdir())
    assert all(name in events for name in (b"held_out/f1_multi_span", b"_hparams_/session_start_info", b"adapter_rank"))


def test_watching_training_passages_is_pointed_out_and_a_missing_set_refused(adapted, data_dir, tmp_path, caplog):
    run = shutil.copytree(adapted.run, tmp_path / "run")
    corefqa_jax.train(adapted.config("data.watch=train"), run, data_dir=data_dir)
    assert "data.watch is not held out: 16 of its passages" in caplog.text
    assert "cannot watch train. Its log has no held-out scores." in caplog.text
    with pytest.raises(InputError, match="absent"):
        corefqa_jax.train(adapted.config("data.watch=absent"), run, data_dir=data_dir)


def test_a_stage_from_the_cache_gets_its_frozen_weights(adapted, data_dir, tmp_path):
    assert corefqa_jax.train(adapted.config(), tmp_path, data_dir=data_dir, stage_cache=adapted.cache)["reused_stages"]
    assert same_weights(final_weights(tmp_path), final_weights(adapted.run))


def test_lost_frozen_weights_are_named_and_made_again_only_from_the_same_encoder(
    adapted, data_dir, tmp_path, monkeypatch
):
    run = shutil.copytree(adapted.run, tmp_path / "run")
    shutil.rmtree(run / "frozen")
    with pytest.raises(InputError, match=r"frozen/0/params is damaged.*makes it anew"):
        corefqa_jax.load(run)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="no longer has its weights"):
        patch.setattr(pretrained, "checksum", lambda *_: "other")
        corefqa_jax.train(adapted.config(), run, data_dir=data_dir)
    corefqa_jax.train(adapted.config(), run, data_dir=data_dir)
    assert same_weights(final_weights(run), final_weights(adapted.run))


def test_a_merged_export_gives_transformers_the_same_logits(cli, adapted, data_dir, tmp_path):
    cli("export", adapted.run, "--out", tmp_path / "out")
    model, exported = corefqa_jax.load(adapted.run), corefqa_jax.load(tmp_path / "out")
    case = data_prep.read("test", data_dir=data_dir)[0]
    window = helpers.windows_of(model.tokenizer, case)[0][0]
    ours = jax.jit(network.apply, static_argnums=0)(model.spec, model.params, rows.inputs([[window]], (1, len(window))))

    def logits(folder):
        theirs = transformers.AutoModelForQuestionAnswering.from_pretrained(folder)
        with torch.no_grad():
            return np.array(theirs(torch.tensor(window.ids()[None], dtype=torch.long)).to_tuple())

    np.testing.assert_allclose([ours["start"], ours["end"]], logits(tmp_path / "out"), atol=1e-4)
    assert np.abs(logits(tmp_path / "out") - logits(adapted.encoder)).max() > 0.1
    assert exported.spec.windows.joined
    assert [s.text for s in exported.answer(case.question, case.passage)] == [
        s.text for s in model.answer(case.question, case.passage)
    ]


def test_each_heads_loss_and_the_precision_are_recorded(tiny_run):
    for line in helpers.read_lines(tiny_run / "stage-1/metrics.jsonl"):
        losses = [line[f"{head}_loss"] for head in ("span", "tag", "selector")]
        assert min(losses) > 0 and sum(losses) == pytest.approx(line["loss"], rel=1e-5)
    assert json.loads((tiny_run / "stage-1/plan.json").read_text())["dtypes"] == ["float32"]
    assert json.loads((tiny_run / "eval/test/scores.json").read_text())["dtype"] == "float32"
