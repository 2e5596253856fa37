"""What is particular to DeBERTa and to ModernBERT."""

import dataclasses
import functools
import io
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

import corefqa_jax
import data_prep
from corefqa_jax.core import encoders, recipe
from corefqa_jax.core.encoders import attention, deberta, long_attention
from corefqa_jax.runtime.layout import Layout
from corefqa_jax.storage import pretrained
from corefqa_jax.training import feed, settings
from data_prep import InputError
from tests import helpers

TRAIN = data_prep.read(helpers.SAMPLES / "questions-train.json")


def config_of(family, **changes):
    given = getattr(transformers, family + "Config")(**helpers.FAMILIES[family])
    return json.loads(given.to_json_string(use_diff=False)) | changes


def test_debertas_buckets_are_transformers_at_its_real_size():
    shape = encoders.architecture(config_of("DebertaV2", position_buckets=256, max_position_embeddings=512), "it")
    theirs = make_log_bucket_position(torch.arange(-4096, 4096), 256, 512) + 256
    assert deberta.bucket_of(np.arange(-4096, 4096), shape).tolist() == theirs.clamp(0, 511).long().tolist()


def test_deberta_opens_as_the_hub_has_it(tmp_path):
    """That is in PyTorch's own format and 16 bits, with tensors to spare, and a SentencePiece model alone."""
    model = helpers.save_torch_model(tmp_path, family="DebertaV2").half().float()
    tensors = {name: tensor.half() for name, tensor in model.state_dict().items()}
    torch.save(
        tensors | {"deberta.embeddings.position_embeddings.weight": torch.ones(64, 32)}, tmp_path / "pytorch_model.bin"
    )
    for name in ("model.safetensors", "tokenizer.json"):
        (tmp_path / name).unlink()
    tokens = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(example.passage for example in TRAIN),
        model_writer=(written := io.BytesIO()),
        **{"vocab_size": 200, "pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "minloglevel": 2, **tokens},
    )
    (tmp_path / "spm.model").write_bytes(written.getvalue())
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')

    loaded, example = corefqa_jax.load(tmp_path), TRAIN[0]
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)(
        example.question, example.passage, return_tensors="pt"
    )
    [(_, ours)] = loaded.outputs(*helpers.windows_of(loaded.tokenizer, example))
    with torch.no_grad():
        np.testing.assert_allclose(ours["start"], model(**theirs).start_logits[0], atol=1e-4)
    (tmp_path / "pytorch_model.bin").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"pytorch_model\.bin is damaged"):
        corefqa_jax.load(tmp_path)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "t5"}, "'t5' model. The encoders supported are roberta, .*distilbert, modernbert, deberta-v2"),
        (config_of("DebertaV2", conv_kernel_size=3), "conv_kernel_size=3"),
        (config_of("DebertaV2", pos_att_type=["c2p"]), "pos_att_type='c2p'"),
        (config_of("DebertaV2", position_buckets=-1), "only version 3"),
        (config_of("ModernBert", mlp_bias=True), "mlp_bias=True"),
        (config_of("ModernBert", layer_types=["sliding_attention", "full_attention"]), "layer_types"),
        (config_of("ModernBert", rope_parameters={"full_attention": {"rope_type": "yarn"}}), "rope_type='yarn'"),
        (config_of("DistilBert", activation="relu"), "activation='relu'"),
    ],
)
def test_what_is_not_computed_is_refused_by_name(config, message):
    with pytest.raises(InputError, match=message):
        encoders.architecture(config, "it")


def test_a_setting_that_a_family_cannot_have_is_refused_by_name():
    asked = settings.resolve(corefqa_jax.load_config("baseline:base,fast"))
    with pytest.raises(InputError, match="cannot have attention="):
        settings.model_spec(asked, encoders.architecture(config_of("DebertaV2"), "it"))


def test_long_windows_get_rows_as_long_as_the_data_needs():
    spec, tokenizer = helpers.model_parts()
    shape = dataclasses.replace(spec.architecture, reach=64, positions=8192)
    spec = dataclasses.replace(spec, architecture=shape, windows=dataclasses.replace(spec.windows, length=8000))
    tokenizer = type(tokenizer)(pretrained.describe("tiny").tokenizer, spec)
    for passage, length in (("Ada", 512), ("Ada " * 200, 896), ("Ada " * 3000, 8000)):
        sets = {"one": data_prep.read([helpers.example(passage, "Ada")])}
        data = feed.Feed(spec, recipe.Stage(datasets=("one",)), sets, tokenizer, {})
        assert data.summary(Layout(1, 1))["row_length"] == length


def with_gradients(attend, length):
    def outputs(q, k, v):
        segments = 1 + (jnp.arange(length) > length // 3)[None].astype(int)
        attended, pull = jax.vjp(lambda *qkv: attend(*qkv, segments, 0.0, None), q, k, v)
        return attended, *pull(q)

    return jax.jit(outputs)


def test_attention_in_blocks_has_the_plain_ones_gradients():
    qkv = np.random.default_rng(0).normal(size=(3, 1, 1100, 2, 4)).astype(np.float32)
    ours, plain = (
        with_gradients(functools.partial(f, "plain"), 1100)(*qkv) for f in (long_attention.whole, attention.attend)
    )
    np.testing.assert_allclose(ours, plain, atol=1e-4)


@pytest.mark.parametrize(
    "attend", [functools.partial(long_attention.local, 64), functools.partial(long_attention.whole, "plain")]
)
def test_memory_does_not_grow_with_the_square_of_the_length(attend):
    def temporary_bytes(length):
        qkv = [jax.ShapeDtypeStruct((1, length, 2, 8), np.float32)] * 3
        return with_gradients(attend, length).lower(*qkv).compile().memory_analysis().temp_size_in_bytes

    assert temporary_bytes(8192) < 5 * temporary_bytes(2048)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "reader", "more"),
    [
        ("ModernBert", "span", "frozen_layers=1"),
        ("DebertaV2", "tase", "frozen_layers=0"),
        ("DistilBert", "tase", "frozen_layers=1"),
    ],
)
def test_each_family_trains_adapters_in_16_bits_with_dropout_and_remat(cli, data_dir, tmp_path, family, reader, more):
    helpers.save_torch_model(tmp_path / "encoder", family=family)
    changes = f"encoder={tmp_path}/encoder", "adapter_rank=2", "dtype=bfloat16", "remat=True", "dropout.attention=0.1"
    corefqa_jax.train(
        helpers.tiny_config(*changes, more, "max_steps=2", reader=reader), tmp_path / "run", data_dir=data_dir
    )
    cli("export", tmp_path / "run", "--out", tmp_path / "out")
    assert any(np.any(w) for name, w in helpers.final_weights(tmp_path / "run").items() if name.endswith("query.up"))
    own, exported = (
        corefqa_jax.load(tmp_path / each).answer(TRAIN[0].question, TRAIN[0].passage) for each in ("run", "out")
    )
    assert exported[0].score == pytest.approx(own[0].score, rel=0.1)


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("ModernBert", {"hidden_activation": "silu", "classifier_activation": "silu"}),
        ("Roberta", {"hidden_act": "gelu_new"}),
    ],
)
def test_other_activations_give_transformers_logits(tmp_path, family, config):
    model, loaded = helpers.save_torch_model(tmp_path, family=family, **config), corefqa_jax.load(tmp_path)
    [windows] = helpers.windows_of(loaded.tokenizer, helpers.example("Ada met Bo at the mill."))
    [(window, ours)] = loaded.outputs(windows)
    with torch.no_grad():
        np.testing.assert_allclose(
            ours["start"], model(torch.tensor(window.ids()[None]).long()).start_logits[0], atol=1e-4
        )
