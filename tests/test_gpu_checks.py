"""The GPU checks seldom run, so this keeps them from rotting in between."""

import json
import math
import os
import subprocess
import sys

import pytest

from benchmarks.gpu import traffic
from tests import helpers


def test_the_gpu_tests_fail_where_they_are_asked_for_and_find_no_gpu():
    command = ["make", "test-gpu", f"PYTHON={sys.executable}"]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, cwd=helpers.ROOT, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode != 0 and "JAX found no GPU" in done.stdout


def test_the_step_benchmark_runs_without_the_data_and_config_libraries():
    script = """
import dataclasses, json, sys
sys.modules.update(dict.fromkeys("ml_collections tensorflow_datasets spacy google_crc32c platformdirs zlib_ng".split()))
import tests.gpu.test_gpu
from benchmarks import train_step
spec = train_step.large_spec("span", "bfloat16", layers=1, dropout=0.1)
narrow = dataclasses.replace(spec.architecture, vocabulary=99, width=16, heads=1, mlp_width=16)
print(json.dumps(train_step.measure(dataclasses.replace(spec, architecture=narrow), steps=1, remat=True)))
"""
    result = json.loads(helpers.python("-c", script))
    # Narrow random weights spread each softmax evenly, so a passage of n tokens has a loss of about log n.
    assert result["last_loss"] == pytest.approx(sum(map(math.log, result["last_lengths"])) / 12, rel=0.02)
    assert (result["dtype"], result["remat"]) == ("bfloat16", True) and result["real_tokens_per_second"] > 0


def test_traffic_counts_what_each_kernel_reads_and_writes():
    hlo = """HloModule step

%product (a: bf16[4,8]) -> bf16[4,4] {
  ROOT %d = bf16[4,4]{1,0} dot(%a, %a)
}

%sum (a: f32[4,8]) -> f32[4] {
  ROOT %r = f32[4]{0} reduce(%a)
}

ENTRY %main (x: f32[4,8]) -> f32[4] {
  %x = f32[4,8]{1,0} parameter(0)
  %narrow = bf16[4,8]{1,0} convert(%x)
  %p = bf16[4,4]{1,0} fusion(%narrow), kind=kCustom, calls=%product
  ROOT %s = (f32[4]{0}, pred[4]{0}, f32[]) fusion(%x, %p), kind=kInput, calls=%sum
}"""
    assert traffic.kernels(hlo) == {"other": [128 + 64, 128 + 32 + 16 + 4 + 4], "products and attention": [64 + 32]}
    with pytest.raises(ValueError, match="while"):
        traffic.kernels(hlo.replace("convert", "while"))
