"""The GPU checks seldom run, so this keeps them from rotting in between."""

from tests import helpers


def test_the_step_benchmark_runs_without_the_data_and_config_libraries():
    script = """
import dataclasses, sys
sys.modules.update(dict.fromkeys("ml_collections tensorflow_datasets spacy google_crc32c platformdirs zlib_ng".split()))
import tests.gpu.test_gpu
from benchmarks import train_step
spec = train_step.large_spec("tase", "bfloat16", layers=1, dropout=0.1)
narrow = dataclasses.replace(spec.architecture, vocabulary=99, width=16, heads=1, mlp_width=16)
print(train_step.measure(dataclasses.replace(spec, architecture=narrow), steps=1, remat=True)["last_loss"])
"""
    assert 0 < float(helpers.python("-c", script)) < 1000
