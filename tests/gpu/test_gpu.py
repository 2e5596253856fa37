"""Checks that need a GPU. They download nothing, and import neither ml-collections nor TFDS."""

import os

import jax
import numpy as np
import optax
import pytest

from benchmarks import train_step
from corefqa_jax.core.encoders import attention
from corefqa_jax.runtime import layout, sharding
from corefqa_jax.training import feed, stepper

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def gpu():
    if jax.default_backend() == "gpu":
        return
    if os.environ.get("COREFQA_TEST_GPU"):  # Or a broken driver would pass for a success.
        pytest.exit(
            f"JAX found no GPU, only {jax.devices()}. See docs/launching.md#gpus.", pytest.ExitCode.TESTS_FAILED
        )
    pytest.skip("no GPU; see `make test-gpu`")


def one_update(reader, dtype, devices, kernel="plain"):
    spec = train_step.large_spec(reader, dtype, layers=2, dropout=0.0, attention=kernel)
    mesh = sharding.make_mesh(sharding.mesh_shape(len(devices), spec.architecture, 12), devices)
    update = stepper.Stepper(spec, train_step.PAPER_STAGE, 1, mesh, remat=False)
    rows = [[window] for windows in train_step.random_questions(spec, 2) for window in windows]
    batch = feed.batch_of(spec, rows, layout.fewest(len(rows), sharding.row_shards(mesh), len(rows)))
    state, metrics = update(update.start(stepper.initial_weights(spec, {}, 0, mesh)), batch, 0)
    return float(metrics["loss"]), np.asarray(optax.tree.get(state.optimizer, "mu")["encoder.layers.mlp_in.kernel"])


@pytest.mark.parametrize("reader", ["tase", "span"])
@pytest.mark.parametrize(
    ("dtype", "kernel"), [("float32", "plain"), ("bfloat16", "plain"), ("bfloat16", "fused"), ("bfloat16", "pallas")]
)
def test_an_update_equals_the_cpus(reader, dtype, kernel):
    tolerance = 1e-4 if dtype == "float32" else 5e-2
    expected_loss, expected = one_update(reader, "float32", jax.devices("cpu")[:1])
    loss, gradient = one_update(reader, dtype, jax.devices(), kernel)
    assert loss == pytest.approx(expected_loss, rel=tolerance)
    assert np.linalg.norm(gradient - expected) < tolerance * np.linalg.norm(expected)


def test_the_papers_batch_trains_at_full_size_with_recomputation():
    result = train_step.measure(train_step.large_spec("span", "float32", layers=24, dropout=0.1), steps=2, remat=True)
    # Random weights spread each softmax almost evenly, so a passage of n tokens has a loss near log n.
    assert result["last_loss"] == pytest.approx(np.log(result["last_lengths"]).sum() / 12, rel=0.2)


@pytest.mark.parametrize("kernel", ["cudnn", "pallas"])
def test_a_kernel_equals_plain_attention_on_packed_rows(kernel):
    segments = np.tile(np.repeat([1, 2, 3, 0], [200, 157, 126, 29]).astype(np.int32), (2, 1))
    *qkv, pull = jax.random.normal(jax.random.key(0), (4, 2, 512, 4, 64), "bfloat16")

    def with_gradients(name):
        out, back = jax.vjp(lambda *x: attention.attend(name, *x, segments, 0.0, None), *qkv)
        return out, *back(pull)

    with jax.set_mesh(sharding.make_mesh((1, 1, 1), jax.devices()[:1])):
        found, expected = (np.array(jax.jit(with_gradients, static_argnums=0)(n), "f4") for n in (kernel, "plain"))
    for ours, plain in zip(found, expected, strict=True):
        assert np.linalg.norm(ours - plain) < 0.02 * np.linalg.norm(plain)
