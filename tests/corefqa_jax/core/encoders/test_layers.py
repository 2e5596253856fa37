import jax
import numpy as np
import pytest
from flax import nnx

from corefqa_jax.core.encoders import dense, layers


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
