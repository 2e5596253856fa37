"""Counts the memory traffic of one update of `tase,large,fast` on an H100, with XLA's GPU compiler and no GPU.

    pip install --no-deps --target DIR jax-cuda13-pjrt jax-cuda13-plugin nvidia-cuda-nvcc nvidia-nvvm
    PYTHONPATH=DIR XLA_FLAGS=--xla_gpu_cuda_data_dir=DIR/nvidia/cu13 python -m benchmarks.gpu.traffic [QUESTIONS]

The first two must have JAX's version. A kernel counts as reading all of its operands and writing all of its results,
with no cache, so the count ranks changes and does not time them. cuDNN's attention compiles only on a device, so
Pallas's takes its place. With a file of questions, it also gives the share of tokens that is padding or spare rows.
"""

import argparse
import collections
import json
import math
import re

import jax
from jax.experimental import topologies

import corefqa_jax
from corefqa_jax.runtime import devices
from corefqa_jax.storage import pretrained
from corefqa_jax.training import memory, run_plan, settings, stepper

_H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  clock_rate_ghz: 1.98 core_count: 132 fpus_per_core: 128
  memory_bandwidth: 3352320000000 device_memory_size: 84942979072 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}
"""
_H100_BYTES = 60 * 10**9  # JAX takes three quarters.
_QUOREF_ROWS = 16
_NO_KERNEL = ("bitcast", "constant", "get-tuple-element", "parameter", "tuple")


def _bytes(shapes: str) -> int:
    arrays = re.findall(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]", shapes)
    return sum(int(bits or 8) // 8 * math.prod(json.loads(f"[{sizes}]")) for bits, sizes in arrays)


def kernels(hlo: str) -> dict[str, list[int]]:
    """The bytes that each kernel of a program without loops moves, under "products and attention" or "other"."""
    computations = {text.split()[0]: text for text in re.split(r"\n(?=%|ENTRY)", hlo)}
    sizes, moved = {}, collections.defaultdict(list)
    for line in computations["ENTRY"].splitlines():
        if not (parts := re.match(r" +(?:ROOT )?(%\S+) = (.+?) ([\w-]+)\(([^)]*)\)(?:.*calls=(%[\w.-]+))?", line)):
            continue
        name, shapes, operation, operands, fused = parts.groups()
        if operation in ("while", "conditional", "call"):
            raise ValueError(f"The step has a {operation}, whose kernels this cannot count.")
        sizes[name] = _bytes(shapes)
        if operation not in _NO_KERNEL:
            is_product = operation in ("custom-call", "dot") or " dot(" in computations.get(fused, "")
            read = sum(sizes[operand] for operand in re.findall(r"%[\w.-]+", operands))
            moved["products and attention" if is_product else "other"].append(read + sizes[name])
    return moved


def measure(questions: str | None) -> dict[str, object]:
    jax.config.update("jax_platforms", "cpu")
    jax.devices()  # This loads the plugin.
    chips = topologies.get_topology_desc(platform="cuda", target_config=_H100, topology="1x1x1").devices
    overrides = ["attention=pallas", "data.eval=", "data.dev=", *([f"data.train={questions}"] if questions else [])]
    asked = settings.resolve(corefqa_jax.load_config("baseline:tase,large,fast", overrides))
    plan = run_plan.build(asked, None, describe=pretrained.describe if questions else pretrained.describe_offline)
    mesh, (stage,) = plan.mesh(chips), plan.stages
    results: dict[str, object] = {}
    rows = _QUOREF_ROWS
    if questions:
        data = plan.feed(stage)
        layout = data.layout(mesh, 0)
        summary, rows = data.summary(layout), layout.rows
        results["wasted"] = 1 - (1 - summary["padding"]) * (1 - summary["spare_rows"])
    update = stepper.Stepper(plan.spec, stage, 1, mesh, devices.needs_remat(plan.spec, mesh, rows, _H100_BYTES))
    moved = kernels(update.compiled(memory.example_batch(plan.spec, (1, rows))).as_text() or "")
    return results | {"rows": rows} | {kind: {"GB": sum(own) / 1e9, "kernels": len(own)} for kind, own in moved.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("questions", nargs="?")
    print(json.dumps(measure(parser.parse_args().questions), indent=2))
