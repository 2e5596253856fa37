"""Checks that need a GPU. They download nothing, and import neither ml-collections nor TFDS."""

import jax
import numpy as np
import optax
import pytest

from benchmarks import train_step
from corefqa_jax.runtime import sharding
from corefqa_jax.training import feed, stepper

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(jax.default_backend() != "gpu", reason="no GPU; see `make test-gpu`")]


def one_update(reader, dtype, devices):
    spec = train_step.large_spec(reader, dtype, layers=2, dropout=0.0)
    mesh = sharding.make_mesh(sharding.mesh_shape(len(devices), spec.architecture, 12), devices)
    update = stepper.Stepper(spec, train_step.PAPER_STAGE, 1, mesh, remat=False)
    rows = [[window] for window in train_step.random_windows(spec, 2)]
    batch = feed.batch_of(spec, rows, feed.batch_shape(len(rows), sharding.row_shards(mesh), 2))
    state, metrics = update(update.start(stepper.initial_weights(spec, {}, 0, mesh)), batch, 0)
    return float(metrics["loss"]), np.asarray(optax.tree.get(state.optimizer, "mu")["encoder.layers.mlp_in.kernel"])


@pytest.mark.parametrize("reader", ["tase", "span"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 5e-2)])
def test_an_update_equals_the_cpus(reader, dtype, tolerance):
    expected_loss, expected = one_update(reader, "float32", jax.devices("cpu")[:1])
    loss, gradient = one_update(reader, dtype, jax.devices())
    assert loss == pytest.approx(expected_loss, rel=tolerance)
    assert np.linalg.norm(gradient - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(("dtype", "remat"), [("float32", True), ("bfloat16", False)])
def test_the_papers_batch_trains_at_full_size(dtype, remat):
    result = train_step.measure(train_step.large_spec("tase", dtype, layers=24, dropout=0.1), steps=2, remat=remat)
    assert 0 < result["last_loss"] < 1000
