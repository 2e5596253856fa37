import dataclasses

import jax
import numpy as np
import pytest
import torch
import transformers
from flax import nnx, traverse_util

import data_prep
from corefqa_jax.core import network
from corefqa_jax.core.batching import rows
from corefqa_jax.core.encoders import bert
from corefqa_jax.core.encoders.stack import MOST_UNROLLED
from corefqa_jax.storage import pretrained
from tests import helpers


def hidden_states(spec, name, inputs):
    graph, _ = nnx.split(nnx.eval_shape(lambda: bert.Encoder(spec, nnx.Rngs(0))))
    weights = traverse_util.unflatten_dict(pretrained.weights(str(name), spec), sep=".")["encoder"]
    return np.asarray(jax.jit(lambda w, r: nnx.merge(graph, w)(r).last)(weights, inputs))


def assert_equals_torch(name, spec, windows, length):
    """Ours runs the windows packed in one row; PyTorch runs each by itself."""
    inputs = rows.inputs([windows], (1, length))
    ours = rows.unpack([windows], {"hidden": hidden_states(spec, name, inputs), "types": inputs.types})
    model = transformers.AutoModel.from_pretrained(name).eval()
    for window, found in ours:
        with torch.no_grad():
            ids, types = (torch.tensor(x[None], dtype=torch.long) for x in (window.ids(), found["types"]))
            expected = model(input_ids=ids, token_type_ids=types).last_hidden_state[0].numpy()
        assert np.abs(found["hidden"] - expected).max() < 1e-4


def sample_windows(tokenizer):
    return [w for [w] in helpers.windows_of(tokenizer, *data_prep.read(helpers.SAMPLES / "questions-test.json")[::6])]


def test_pretrained_hidden_states_equal_pytorchs():
    spec, tokenizer = helpers.model_parts("span", helpers.TINYROBERTA)
    assert_equals_torch(helpers.TINYROBERTA, spec, sample_windows(tokenizer), 160)


def test_a_full_window_of_quoref_equals_pytorchs(shared):
    spec, tokenizer = helpers.model_parts("span", helpers.TINYROBERTA)
    longest = max(data_prep.read(shared / "data/quoref/quoref-dev-v0.1.json"), key=lambda e: len(e.passage))
    assert_equals_torch(helpers.TINYROBERTA, spec, helpers.windows_of(tokenizer, longest)[0][:1], 512)


@pytest.mark.parametrize(("family", "layers"), [("Bert", 2), ("XLMRoberta", MOST_UNROLLED + 1)])
def test_the_other_encoders_equal_pytorchs_unrolled_or_scanned(tmp_path, family, layers):
    helpers.save_torch_model(tmp_path, "ForMaskedLM", family, type_vocab_size=2, num_hidden_layers=layers)
    spec, tokenizer = helpers.model_parts("span", tmp_path)
    tokenizer._template = dataclasses.replace(tokenizer._template, passage_type=1)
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
