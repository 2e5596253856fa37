import dataclasses

import jax
import numpy as np
import pytest
import torch
import transformers
from flax import nnx, traverse_util

import data_prep
from corefqa_jax.core import encoders, network
from corefqa_jax.core.batching import rows
from corefqa_jax.core.encoders.stack import MOST_UNROLLED
from corefqa_jax.storage import pretrained
from data_prep.coref import corpus
from tests import helpers


def hidden_states(spec, name, inputs):
    graph = nnx.graphdef(nnx.eval_shape(lambda: encoders.get(spec.architecture.family).Encoder(spec, nnx.Rngs(0))))

    def encode(weights, inputs):
        encoder = nnx.merge(graph, traverse_util.unflatten_dict(weights, sep=".")["encoder"])
        return encoder(encoder.embed(inputs), inputs, None, False).last

    return np.asarray(jax.jit(encode)(pretrained.weights(str(name), spec), inputs))


def assert_equals_torch(name, spec, windows, length):
    """Ours runs the windows packed in one row; PyTorch runs each by itself."""
    inputs = rows.inputs([windows], (1, length))
    ours = rows.unpack([windows], {"hidden": hidden_states(spec, name, inputs), "types": inputs.types})
    model = transformers.AutoModel.from_pretrained(name).eval()
    for window, found in ours:
        with torch.no_grad():
            ids, types = (torch.tensor(x[None], dtype=torch.long) for x in (window.ids(), found["types"]))
            given = {"token_type_ids": types} if spec.architecture.token_types else {}
            expected = model(input_ids=ids, **given).last_hidden_state[0].numpy()
        assert np.abs(found["hidden"] - expected).max() < 1e-4


def sample_windows(tokenizer):
    return [w for [w] in helpers.windows_of(tokenizer, *data_prep.read(helpers.SAMPLES / "questions-test.json")[::6])]


@pytest.mark.usefixtures("optimised")
def test_pretrained_hidden_states_equal_pytorchs():
    spec, tokenizer = helpers.model_parts("span", helpers.TINYROBERTA)
    assert_equals_torch(helpers.TINYROBERTA, spec, sample_windows(tokenizer), 160)


@pytest.mark.usefixtures("optimised")
def test_a_full_window_of_quoref_equals_pytorchs(shared):
    spec, tokenizer = helpers.model_parts("span", helpers.TINYROBERTA)
    longest = max(data_prep.read(shared / "data/quoref/quoref-dev-v0.1.json"), key=lambda e: len(e.passage))
    assert_equals_torch(helpers.TINYROBERTA, spec, helpers.windows_of(tokenizer, longest)[0][:1], 512)


@pytest.mark.parametrize(("family", "layers"), [("Bert", 2), ("XLMRoberta", MOST_UNROLLED + 1)])
def test_the_other_encoders_equal_pytorchs_unrolled_or_scanned(tmp_path, family, layers):
    helpers.save_torch_model(tmp_path, "ForMaskedLM", family, type_vocab_size=2, num_hidden_layers=layers)
    spec, tokenizer = helpers.model_parts("span", tmp_path)
    tokenizer.template = dataclasses.replace(tokenizer.template, passage_type=1)
    assert_equals_torch(tmp_path, spec, sample_windows(tokenizer), 512)


def test_large_has_robertas_parameter_count():
    from benchmarks.train_step import large_spec

    shapes = network.shapes(large_spec("span", "float32", 24, 0.1))
    with torch.device("meta"):
        config = transformers.RobertaConfig(
            hidden_size=1024,
            num_hidden_layers=24,
            num_attention_heads=16,
            intermediate_size=4096,
            max_position_embeddings=514,
            type_vocab_size=1,
        )
        expected = transformers.RobertaForQuestionAnswering(config).num_parameters()
    assert sum(shape.size for shape in shapes.values()) == expected


@pytest.mark.parametrize(
    ("family", "config", "length"),
    [
        ("DistilBert", {}, 512),
        ("DebertaV2", {}, 512),
        ("ModernBert", {"num_hidden_layers": 3}, 500),
        ("ModernBert", {"num_hidden_layers": MOST_UNROLLED + 1, "global_attn_every_n_layers": 3}, 1500),
    ],
)
def test_each_family_packed_equals_pytorch_unpacked(tmp_path, family, config, length):
    helpers.save_torch_model(tmp_path, "Model", family, **config)
    spec, tokenizer = helpers.model_parts("span", tmp_path)
    assert_equals_torch(tmp_path, spec, sample_windows(tokenizer) * (length // 500), length)


@pytest.mark.slow
@pytest.mark.parametrize("length", [300, 3000])
def test_pretrained_modernbert_is_as_near_the_exact_states_as_pytorch_is(shared, length):
    """Its largest activations are so large that two orders of summing in fp32 differ by over 1e-4."""
    name, novel = "answerdotai/ModernBERT-base", min((shared / "data/litbank/conll").iterdir())
    spec, tokenizer = helpers.model_parts("span", name, length=length)
    text = corpus.read([novel]).documents[0].text * 2
    inputs = rows.inputs([helpers.windows_of(tokenizer, helpers.example(text))[0][:1]], (1, length))
    model, ids = transformers.AutoModel.from_pretrained(name).eval(), torch.tensor(inputs.ids, dtype=torch.long)
    with torch.no_grad():
        theirs, exact = (model.to(kind)(ids).last_hidden_state.numpy() for kind in (torch.float32, torch.float64))
    errors = [np.abs(each - exact) for each in (hidden_states(spec, name, inputs), theirs)]
    print("Ours and theirs, largest and mean:", [(each.max(), each.mean()) for each in errors])
    assert errors[0].mean() < min(2 * errors[1].mean(), 1e-5) and errors[0].max() < 5 * errors[1].max()
