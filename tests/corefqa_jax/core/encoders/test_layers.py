import jax
import numpy as np
import pytest

from corefqa_jax.core.encoders import layers


@pytest.mark.parametrize(("rate", "width"), [(0.1, 200), (0.5, 201)])
def test_dropout_keeps_the_mean_and_treats_neighbours_independently(rate, width):
    out = np.array(jax.jit(layers.dropout, static_argnums=1)(np.ones((2, 1000, width), "f4"), rate, jax.random.key(0)))
    dropped = out == 0
    assert out.mean() == pytest.approx(1, abs=0.005) and dropped.mean() == pytest.approx(rate, abs=0.003)
    assert (dropped[..., :-1:2] & dropped[..., 1::2]).mean() == pytest.approx(rate**2, abs=0.003)
