"""The GPU checks seldom run, so this keeps them from rotting in between."""

import json
import math
import os
import subprocess
import sys

import pytest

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
    # Narrow random weights spread each softmax evenly, so a window of n tokens has a loss of log n.
    assert result["last_loss"] == pytest.approx(sum(map(math.log, result["last_lengths"])) / 12, rel=0.02)
    assert (result["dtype"], result["remat"]) == ("bfloat16", True) and result["real_tokens_per_second"] > 0
