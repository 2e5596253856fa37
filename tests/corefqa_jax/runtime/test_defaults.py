"""What the default configs come to on each kind of device."""

import types

import jax
import numpy as np
import pytest

import corefqa_jax
from corefqa_jax.core import network
from corefqa_jax.core.encoders.stack import MOST_UNROLLED
from corefqa_jax.runtime import devices
from corefqa_jax.storage import pretrained
from corefqa_jax.training import run_plan, settings
from tests import helpers

H100, T4, TPU, CPU = ("gpu", "9.0"), ("gpu", "7.5"), ("tpu", None), ("cpu", None)


def mesh_of(platform, capability, fsdp=1):
    device = type("Device", (), {"platform": platform, "compute_capability": capability})
    shape = {"data": 1, "fsdp": fsdp, "model": 1}
    return types.SimpleNamespace(devices=np.array([device() for _ in range(fsdp)]), shape=shape, size=fsdp)


def spec_of(variant, *overrides):
    asked = settings.resolve(corefqa_jax.load_config(f"baseline:{variant}", overrides))
    assert asked["remat"] is None
    return run_plan.build(asked, None, describe=pretrained.describe_offline).spec


@pytest.mark.parametrize(
    ("variant", "overrides", "device", "expected"),
    [
        ("tase,large", [], H100, ("bfloat16", "plain")),  # The paper drops attention weights out.
        ("span,base", [], TPU, ("bfloat16", "plain")),
        ("tase,large", [], T4, ("float32", "plain")),
        ("tase,large,published", [], H100, ("float32", "plain")),
        ("tase,large,published,fast", [], H100, ("bfloat16", "cudnn")),
        ("tase,large", ["dropout.attention=0"], H100, ("bfloat16", "cudnn")),
        ("tase,large", ["dropout.attention=0", "attention=fused"], H100, ("bfloat16", "cudnn")),
        ("medium", [], H100, ("bfloat16", "cudnn")),
        ("medium", [], TPU, ("bfloat16", "splash")),
        ("medium", [], T4, ("float32", "plain")),
        ("medium", ["dtype=bfloat16"], T4, ("bfloat16", "plain")),
        ("medium", ["dtype=bfloat16"], CPU, ("bfloat16", "cpu")),
        ("medium", ["dtype=float32"], H100, ("float32", "plain")),
        ("medium", ["deterministic=True"], H100, ("bfloat16", "plain")),
        ("medium", ["windows.length=500"], H100, ("bfloat16", "plain")),
        ("tiny", ["dtype=bfloat16"], H100, ("bfloat16", "plain")),
    ],
)
def test_training_is_in_16_bits_and_fused_where_the_recipe_and_the_device_allow(
    variant, overrides, device, expected, caplog
):
    spec = devices.for_training(spec_of(variant, *overrides), mesh_of(*device))
    assert (spec.dtype, spec.attention) == expected and not caplog.text


@pytest.mark.parametrize(
    ("variant", "chips", "gigabytes", "expected"),
    [
        ("large", 1, 60, False),
        ("large,published", 1, 60, False),
        ("large,published", 1, 30, True),
        ("large", 1, 16, True),
        ("large", 8, 16, False),
        ("large,fast", 1, 18, False),
        ("large,fast", 1, 12, True),
        ("medium", 1, 12, False),
    ],
)
def test_layers_are_recomputed_only_where_memory_is_short(variant, chips, gigabytes, expected):
    assert devices.needs_remat(spec_of(variant), mesh_of(*H100, chips), 16, gigabytes * 10**9) == expected


def test_only_a_gpu_that_saves_every_layers_values_unrolls_them_all():
    spec = spec_of("large")
    assert devices.most_unrolled(spec, mesh_of(*H100), remat=False) == 24
    for device, remat in ((H100, True), (TPU, False), (CPU, False)):
        assert devices.most_unrolled(spec, mesh_of(*device), remat) == MOST_UNROLLED


@pytest.mark.parametrize("key", ["remat", "frozen_layers", "windows.joined"])
def test_a_setting_can_be_put_back_to_none(key):
    assert corefqa_jax.load_config("baseline", [f"{key}=1", f"{key}=None"])[key] is None


def test_a_seed_draws_the_new_layers_that_it_drew_in_the_last_release():
    spec, _ = helpers.model_parts()
    drawn = network.random_weights(spec, jax.random.key(0))["heads.tagger.out.kernel"]
    assert float(drawn[0, 0]) == pytest.approx(-0.0569994, abs=1e-6)
