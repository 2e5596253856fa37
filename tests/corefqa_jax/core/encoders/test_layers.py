import jax
import numpy as np
import pytest
import torch
from flax import nnx

from corefqa_jax.core.encoders import dense, layers
from tests import helpers


@pytest.mark.parametrize(("rate", "width"), [(0.1, 200), (0.5, 201)])
def test_dropout_keeps_the_mean_and_treats_neighbours_independently(rate, width):
    out = np.array(jax.jit(layers.dropout, static_argnums=1)(np.ones((2, 1000, width), "f4"), rate, jax.random.key(0)))
    dropped = out == 0
    assert out.mean() == pytest.approx(1, abs=0.005) and dropped.mean() == pytest.approx(rate, abs=0.003)
    assert (dropped[..., :-1:2] & dropped[..., 1::2]).mean() == pytest.approx(rate**2, abs=0.003)


@pytest.mark.parametrize(("rank", "tokens"), [(1, 8), (2, 1), (2, 8)])
def test_a_16_bit_adapter_of_any_shape_has_the_gradients_of_32_bits(rank, tokens):
    def gradients(dtype):
        layer = dense.Dense(16, 32, dtype=dtype, rank=rank, rngs=nnx.Rngs(0))
        layer.up[...] += 0.1
        x = jax.random.normal(jax.random.key(0), (16, tokens))
        return jax.tree.leaves(nnx.jit(nnx.grad(lambda layer: (layer(x.T).T.astype("f") ** 2).sum()))(layer))

    for half, full in zip(gradients("bfloat16"), gradients("float32"), strict=True):
        assert np.linalg.norm(half - full) < 0.03 * np.linalg.norm(full)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 1e-2)])
def test_layer_norm_has_pytorchs_gradients_and_saves_one_array_in_the_products_type(dtype, tolerance):
    spec, _ = helpers.model_parts(dtype=dtype)
    x, pull = np.random.default_rng(0).normal(3, 2, (2, 2, 50, spec.architecture.width)).astype(np.float32)
    norm, theirs = layers.LayerNorm(spec, nnx.Rngs(0)), torch.nn.LayerNorm(x.shape[-1], spec.architecture.norm_epsilon)
    norm.scale[...], theirs.weight.data = jax.device_put(x[0, 0]), torch.tensor(x[0, 0])
    y, back = jax.vjp(lambda norm, x: norm(x), norm, x)
    on_norm, on_x = back(pull)
    expected = theirs(inputs := torch.tensor(x, requires_grad=True))
    expected.backward(torch.tensor(pull))
    np.testing.assert_allclose(y, expected.detach(), atol=1e-5)
    for found, wanted in ((on_x, inputs), (on_norm.scale[...], theirs.weight), (on_norm.bias[...], theirs.bias)):
        assert np.linalg.norm(found - wanted.grad.numpy()) < tolerance * np.linalg.norm(wanted.grad)
    assert [saved.dtype.name for saved in jax.tree.leaves(back) if saved.size == x.size] == [dtype]
