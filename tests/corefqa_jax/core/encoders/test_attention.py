import dataclasses
import functools
import importlib.util
import types

import jax
import numpy as np
import pytest
import torch

import corefqa_jax
from corefqa_jax.core.encoders import attention
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.training import settings
from data_prep import InputError
from tests import helpers

# Three windows and padding, whose edges are no block's; and a row of padding alone.
SEGMENTS = np.array([np.repeat([1, 2, 3, 0], [100, 57, 70, 29]), np.zeros(256)], np.int32)
*QKV, PULL = np.random.default_rng(0).normal(size=(4, 2, 256, 2, 64)).astype(np.float32)


def with_gradients(kernel):
    def both(*qkv):
        out, back = jax.vjp(lambda *x: attention.attend(kernel, *x, SEGMENTS, 0.0, None), *qkv)
        return out, *back(PULL)

    with jax.set_mesh(sharding.make_mesh((1, 1, 1), jax.devices()[:1])):
        return np.array(jax.jit(both)(*QKV))


@pytest.mark.parametrize("kernel", ["plain", "cpu"])
def test_attention_is_pytorchs(kernel):
    q, k, v = (torch.tensor(x, requires_grad=True) for x in QKV)
    mask = torch.tensor(SEGMENTS[:, None, :, None] == SEGMENTS[:, None, None])
    out = torch.nn.functional.scaled_dot_product_attention(*(x.transpose(1, 2) for x in (q, k, v)), mask)
    out.transpose(1, 2).backward(torch.tensor(PULL))
    expected = torch.stack([out.transpose(1, 2).detach(), q.grad, k.grad, v.grad])
    np.testing.assert_allclose(with_gradients(kernel), expected, atol=1e-5)


@pytest.mark.parametrize("kernel", ["pallas", "splash"])
def test_an_interpreted_kernel_equals_plain_attention(kernel, monkeypatch):
    if kernel == "pallas" and not attention.has_pallas():
        assert jax.__version_info__ >= (0, 12), "This JAX has the kernel, and `has_pallas` misses it."
        pytest.skip("JAX 0.12 has dropped this kernel")
    monkeypatch.setitem(attention.FUSED, kernel, functools.partial(attention.FUSED[kernel], interpret=True))
    np.testing.assert_allclose(with_gradients(kernel), with_gradients("plain"), atol=2e-5)


def test_what_cudnn_is_asked_for_equals_plain_attention(monkeypatch):
    """cuDNN has no interpreter, so XLA answers the same call here. `make test-gpu` runs the kernel itself."""
    real = jax.nn.dot_product_attention
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda *x, implementation, **more: real(*x, **more))
    np.testing.assert_allclose(with_gradients("cudnn"), with_gradients("plain"), atol=2e-5)


@pytest.mark.skipif(not importlib.util.find_spec("libtpu"), reason="needs the `tpu` extra, for its compiler")
def test_the_fast_step_compiles_for_a_tpu_slice_with_splash():
    script = """
import dataclasses
from benchmarks import train_step
from corefqa_jax.runtime import sharding
from corefqa_jax.training import memory, stepper
mesh = sharding.make_mesh((1, 2, 2), memory.chips("v5e:2x2"))
spec = train_step.large_spec("span", "bfloat16", 1, 0.1, "fused")
narrow = dataclasses.replace(spec.architecture, vocabulary=99, width=128, heads=2, mlp_width=128)
spec = dataclasses.replace(spec, architecture=narrow)
update = stepper.Stepper(spec, train_step.PAPER_STAGE, 1, mesh, remat=False)
print(update.compiled(memory.example_batch(spec, (1, 2))).as_text())
"""
    kernels = [line for line in helpers.python("-c", script, isolated=True).splitlines() if "tpu_custom_call" in line]
    for name in ("splash_mha_fwd", "splash_mha_dkv"):
        assert any(name in line for line in kernels)


@pytest.mark.parametrize(
    ("platform", "kind", "capability", "expected"),
    [
        ("tpu", "TPU v5 lite", None, ["splash", "splash"]),
        ("gpu", "NVIDIA H100 80GB HBM3", "9.0", ["cudnn", "pallas" if attention.has_pallas() else "cudnn"]),
        ("gpu", "Tesla T4", "7.5", ["plain", "plain"]),
        ("gpu", "AMD Instinct MI300X", "gfx942", ["plain", "plain"]),
        ("cpu", "cpu", None, ["cpu", "cpu"]),
    ],
)
def test_the_kernel_suits_the_device_and_its_lack_is_said(platform, kind, capability, expected, caplog):
    device = type("Device", (), {"platform": platform, "device_kind": kind, "compute_capability": capability})
    mesh, (spec, _) = types.SimpleNamespace(devices=np.array([device()])), helpers.model_parts()
    chosen = [devices.with_kernel(dataclasses.replace(spec, attention=a), mesh).attention for a in ("fused", "pallas")]
    assert chosen == expected and ("Using plain attention" in caplog.text) == (expected[0] in ("plain", "cpu"))


@pytest.mark.parametrize(
    ("platform", "capability", "flags", "expected"),
    [
        ("tpu", None, "", "bfloat16"),
        ("gpu", "8.0", "", "bfloat16"),
        ("gpu", "7.5", "avx512_bf16", "float32"),
        ("cpu", None, "flags : avx2 avx512_bf16 fma", "bfloat16"),
        ("cpu", None, "flags : avx2 fma", "float32"),
    ],
)
def test_auto_is_16_bits_only_where_the_hardware_has_them(platform, capability, flags, expected, tmp_path, monkeypatch):
    (tmp_path / "cpuinfo").write_text(flags)
    monkeypatch.setattr(devices, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(devices, "_cpu_has_bf16", devices._cpu_has_bf16.__wrapped__)
    device = type("Device", (), {"platform": platform, "compute_capability": capability})
    mesh, (spec, _) = types.SimpleNamespace(devices=np.array([device()])), helpers.model_parts(dtype="auto")
    assert devices.dtype(spec, mesh) == expected
    assert devices.dtype(dataclasses.replace(spec, dtype="float32"), mesh) == "float32"


def test_a_jax_without_pallas_uses_cudnn_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(devices, "has_pallas", lambda: False)
    device = type("Device", (), {"platform": "gpu", "compute_capability": "9.0"})
    mesh, (spec, _) = types.SimpleNamespace(devices=np.array([device()])), helpers.model_parts(attention="pallas")
    assert devices.with_kernel(spec, mesh).attention == "cudnn" and "no longer has Pallas" in caplog.text


@pytest.mark.parametrize(
    ("driver", "installed", "advice"),
    [
        (None, [], "extra cuda, cuda12 or tpu"),
        (None, ["jax_cuda13_plugin"], "No NVIDIA driver"),
        (470, ["jax-cuda12-plugin"], "needs 525"),
        (550, [], "install the extra cuda12."),
        (580, [], "install the extra cuda."),
        (550, ["jax-cuda13-plugin"], "needs NVIDIA driver 580, and this is 550"),
        (580, ["jax-cuda12-plugin"], "JAX_PLATFORMS=cuda"),
    ],
)
def test_the_reason_for_running_on_the_cpu_is_the_true_one(driver, installed, advice):
    assert advice in devices.why_no_accelerator(driver, installed)


@pytest.mark.parametrize("change", ["dropout.attention=0.1", "dtype=float32", "windows.length=200"])
def test_fast_refuses_what_its_kernels_cannot_do(change):
    fast = settings.resolve(corefqa_jax.load_config("baseline:tase,large,fast"))
    assert (fast["attention"], fast["dtype"], fast["dropout"]["attention"]) == ("fused", "bfloat16", 0)
    with pytest.raises(InputError, match=f"Fused attention takes .*--config.{change.split('=')[0]}"):
        settings.resolve(corefqa_jax.load_config("baseline:tase,large,fast", [change]))
