import dataclasses
import importlib.util
import json
import re

import jax
import pytest

from benchmarks import train_step
from corefqa_jax.configs import base
from corefqa_jax.core import encoders
from corefqa_jax.runtime import layout, sharding
from corefqa_jax.storage import pretrained
from corefqa_jax.training import memory, settings, stepper
from tests import helpers

needs_compiler = pytest.mark.skipif(
    not importlib.util.find_spec("libtpu"), reason="needs the `tpu` extra, for its compiler"
)


def plan(*arguments):
    return json.loads(helpers.python("-m", "corefqa_jax", "plan", "--json", *arguments, isolated=True))


@needs_compiler
def test_the_plan_has_the_real_runs_steps_and_padding(tiny_run, data_dir):
    found = plan("--config=baseline:tase,tiny", "--topology=v5e:2x4", "--data-dir", data_dir, *helpers.tiny_flags())
    real, (stage,) = json.loads((tiny_run / "stage-1/plan.json").read_text()), found["stages"]
    assert (stage["steps"], stage["padding"], stage["assumed"]) == (real["steps"], real["padding"], False)
    state = 3 * sum(weight.nbytes for weight in helpers.final_weights(tiny_run).values())
    assert state / 8 < found["state_bytes_per_device"] < state / 6
    assert found["fits"] and found["state_bytes_per_device"] < found["bytes_per_device"] < 1e8


@needs_compiler
def test_what_does_not_fit_says_what_to_change():
    many = "--config.batch_size=8000", "--config.rows_per_device=8000", "--config.dtype=bfloat16"
    found = plan("--config=baseline:span,tiny", "--topology=v5e:1x1", *many)
    assert not found["fits"] and found["bytes_per_device"] > 0.9 * found["capacity_bytes"]
    assert found["remedies"][0] == "--config.remat=True" and "rows_per_device" in found["remedies"][1]


@needs_compiler
def test_the_default_mesh_lies_on_slices_of_any_shape():
    script = """
from corefqa_jax.core import encoders
from corefqa_jax.runtime import sharding
from corefqa_jax.storage import pretrained
from corefqa_jax.training import memory
for topology, size in [("v4:4x8x8", "large"), ("v4:4x4x4", "large"), ("v6e:16x16", "base"), ("v5p:2x2x1", "base")]:
    chips = memory.chips(topology)
    shape = encoders.architecture(pretrained.describe_offline(f"FacebookAI/roberta-{size}").config, size)
    print(sharding.make_mesh(sharding.mesh_shape(len(chips), shape, 6), chips).size)
"""
    assert helpers.python("-c", script, isolated=True).split() == ["256", "64", "256", "4"]


@needs_compiler
@pytest.mark.slow
def test_the_papers_recipe_on_eight_chips():
    found = plan("--config=baseline:tase,large", "--topology=v5e:2x4")
    assert found["fits"] and found["state_bytes_per_device"] < 1e9


@pytest.mark.parametrize("size", ["large", "base", "medium", "small"])
def test_the_shapes_known_offline_are_the_hubs(size):
    name = base.ENCODERS[size]
    assert encoders.architecture(pretrained.describe_offline(name).config, name) == encoders.architecture(
        pretrained.describe(name).config, name
    )


def test_a_mistyped_topology_is_refused(cli):
    assert "v5e:2x4" in cli("plan", "--config=baseline", "--topology=v5litepod-8", status=2).err


def test_frozen_weights_are_counted_once_and_have_no_optimizer_state():
    def state_bytes(**changes):
        spec = dataclasses.replace(train_step.large_spec("span", "float32", 24, 0.1), **changes)
        mesh = sharding.make_mesh((1, 1, 1), jax.devices()[:1])
        return memory.state_bytes(stepper.Stepper(spec, train_step.PAPER_STAGE, 1, mesh, remat=False))

    embeddings, layer, head = (50265 + 514 + 1 + 2) * 1024, 12 * 1024**2 + 13 * 1024, 2 * 1025
    adapters, counter = 24 * 8 * 18 * 1024, 4
    assert state_bytes() == 12 * (embeddings + 24 * layer + head) + counter
    assert state_bytes(frozen_layers=20) == 4 * (embeddings + 20 * layer) + 12 * (4 * layer + head) + counter
    assert state_bytes(adapter_rank=8) == 4 * (embeddings + 24 * layer) + 12 * (adapters + head) + counter
    assert state_bytes(adapter_rank=8) - state_bytes(adapter_rank=8, dtype="bfloat16") == 2 * 24 * 12 * 1024**2


@pytest.mark.parametrize("rows", [2, 4, 8, 16])
def test_the_remedy_for_too_many_rows_shrinks_the_pass(rows):
    asked = settings.resolve(settings.load_config("baseline:tase,large"))
    mesh = sharding.make_mesh((1, 1, 1), jax.devices()[:1])
    (remedy,) = (each for each in memory._remedies(asked, mesh, rows) if "rows_per_device" in each)
    changed = settings.load_config("baseline:tase,large", re.findall(r"--config\.([\w.]+=\d+)", remedy))
    assert layout.fewest(16, 1, changed.rows_per_device, group_size=changed.windows.most).rows == rows // 2
