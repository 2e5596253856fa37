"""`export --peft`, with peft and transformers as the oracle."""

import numpy as np
import peft
import pytest
import torch

import corefqa_jax
from corefqa_jax.core import network
from tests import adapters, helpers

TEST = helpers.SAMPLES / "questions-test.json"
STORIES = helpers.SAMPLES / "stories.conll"


def exported(cli, folder, family, kind, reader):
    helpers.save_torch_model(folder / "base", kind, family)
    adapters.save_random(folder / "adapter", folder / "base", reader)
    cli("export", folder / "adapter", "--peft", "--out", folder / "out")
    return folder / "out"


def first_window(rows):
    """Where it lies in the batch, and it as transformers takes it."""
    at = 0, rows.segments[0] == 1
    return at, {"input_ids": torch.tensor(rows.ids[at][None]).long()}


@torch.no_grad()
def check_span_logits(folder):
    ours = corefqa_jax.model.load(folder)
    batch = next(ours.batches(TEST, rows=1))
    at, inputs = first_window(batch.rows)
    if ours.spec.architecture.token_types > 1:
        inputs["token_type_ids"] = torch.tensor(batch.rows.types[at][None]).long()
    logits = ours.apply(ours.params, batch)
    expected = np.stack([logits["start"][at], logits["end"][at]])

    theirs = peft.AutoPeftModelForQuestionAnswering.from_pretrained(folder)
    np.testing.assert_allclose(torch.cat(theirs(**inputs).to_tuple()), expected, rtol=0, atol=1e-3)
    with theirs.disable_adapter():
        assert np.abs(torch.cat(theirs(**inputs).to_tuple()).numpy() - expected).max() > 0.1


@pytest.mark.parametrize(
    ("family", "kind", "reader"),
    [
        ("Roberta", "ForQuestionAnswering", "tase"),
        ("ModernBert", "ForMaskedLM", "span"),  # It has several of our matrices as one, and a deeper answer layer.
        *(
            pytest.param(family, "ForQuestionAnswering", "span", marks=pytest.mark.slow)
            for family in ("Bert", "DistilBert", "DebertaV2", "ModernBert")
        ),
    ],
)
def test_peft_gives_a_readers_span_logits(cli, tmp_path, family, kind, reader):
    check_span_logits(exported(cli, tmp_path, family, kind, reader))


@pytest.mark.slow
@torch.no_grad()
def test_peft_gives_a_resolvers_hidden_states(cli, tmp_path):
    folder = exported(cli, tmp_path, "Roberta", "ForQuestionAnswering", "resolver")
    ours = corefqa_jax.model.load(folder)
    rows = next(ours.batches(STORIES, rows=1)).rows
    at, inputs = first_window(rows)
    encoder = network.module(ours.spec, ours.frozen | ours.params).encoder
    expected = encoder(encoder.embed(rows), rows, None, False).last[at]
    theirs = peft.AutoPeftModelForFeatureExtraction.from_pretrained(folder)
    np.testing.assert_allclose(theirs(**inputs).last_hidden_state[0], expected, rtol=0, atol=1e-3)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_peft_gives_the_shipped_readers_span_logits(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("corefqa_jax.runtime.devices._cpu_has_bf16", lambda: False)  # transformers runs in fp32.
    cli("export", "ready", "--peft", "--out", tmp_path / "adapter")
    check_span_logits(tmp_path / "adapter")


def test_a_run_without_adapters_is_refused(cli, tiny_run, tmp_path):
    assert "Leave out --adapter and --peft" in cli("export", tiny_run, "--peft", "--out", tmp_path, status=2).err
