"""What a config needs of each chip of a TPU slice, by compiling its real step for a slice that is not there."""

import dataclasses
import importlib.util
import math
import os
import re
from typing import TypedDict, cast

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh

from corefqa_jax.core.batching import packing, windows
from corefqa_jax.core.batching.passage import Passage
from corefqa_jax.core.batching.rows import Batch
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.core.resolver import stretches
from corefqa_jax.runtime import devices, layout, sharding
from corefqa_jax.storage import pretrained
from corefqa_jax.storage.stored_config import Settings
from corefqa_jax.training import feed, run_plan, stepper
from corefqa_jax.training.run_plan import RunPlan
from data_prep.common.locations import PathLike
from data_prep.common.tally import Tally
from data_prep.coref.annotated import Annotated
from data_prep.errors import InputError, missing_extra

_GIB = 2**30
_CHIP_BYTES = {"v4": 32 * _GIB, "v5e": 16 * _GIB, "v5p": 95 * _GIB, "v6e": 32 * _GIB}

# Quoref's training set, for when the user's own is not at hand.
_TOKENS_A_QUESTION, _PADDING = 494, 0.1
_JOINED_TOKENS_A_QUESTION, _JOINED_PADDING, _MOST_WINDOWS = 572, 0.12, 3
_LONGEST_WINDOW = 1024

# libtpu would otherwise ask a cloud's metadata service what it runs on, and claim any real TPU.
_COMPILER_ONLY = {
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-8",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_LOG_DIR": "disabled",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
}


class StageEstimate(feed.LayoutSummary):
    """A stage whose data is not at hand is `assumed` to have Quoref's lengths. Any other has its `FeedSummary` too."""

    datasets: list[str]
    steps: int | None
    assumed: bool


class Estimate(TypedDict):
    topology: str
    devices: int
    mesh: dict[str, int]
    bytes_per_device: int
    state_bytes_per_device: int
    capacity_bytes: int
    fits: bool
    remedies: list[str]
    stages: list[StageEstimate]


def chips(topology: str) -> list[jax.Device]:
    """Devices to compile for. This process can use no real accelerator afterwards."""
    found = re.fullmatch(r"(v4|v5p):[1-9]\d*x[1-9]\d*x[1-9]\d*|(v5e|v6e):[1-9]\d*x[1-9]\d*", topology)
    if not found:
        raise InputError(f"{topology!r} is not a topology. Write one like v4:2x2x2, v5e:2x4, v5p:2x2x1 or v6e:4x4.")
    if not importlib.util.find_spec("libtpu"):
        raise missing_extra("This uses the TPU compiler, which is for x86-64 Linux, and so", "tpu")
    os.environ.update(_COMPILER_ONLY)
    jax.config.update("jax_platforms", "cpu")
    sizes = [int(size) for size in topology.split(":")[1].split("x")]
    per_host = min(sizes[0], 2), min(sizes[1], 2), 1
    try:
        return topologies.get_topology_desc(
            topology,
            platform="tpu",
            chips_per_host_bounds=per_host,
            chip_config_name="megacore" if found[1] else "default",
        ).devices
    except RuntimeError as error:
        raise InputError(f"The TPU compiler does not know the topology {topology} ({error!s:.200}).") from error


def example_batch(spec: ModelSpec, shape: tuple[int, int]) -> Batch:
    """Of one token, which serves as a question and as a resolver's stretch."""
    passage = Passage.from_offsets("a", [0], [(0, 1)])
    labels = stretches.labels(Annotated("", "a"), passage, False, Tally())
    text = stretches.Stretch(np.zeros(1, np.int32), passage, windows.Template((0,), (), (), 0), labels=labels)
    return feed.batch_of(spec, [[windows.Window(text, 0, 1)]], layout.Layout(*shape))


def _stage_estimate(plan: RunPlan, stage: Stage, mesh: Mesh) -> StageEstimate:
    shards = sharding.row_shards(mesh)
    if plan.can_feed(stage):
        data = plan.feed(stage)
        summary = data.summary(data.layout(mesh, plan.settings["rows_per_device"]))
        return cast(StageEstimate, {"datasets": list(stage.datasets), **summary, "assumed": False})
    fitted = feed.with_rows_of(plan.spec, _LONGEST_WINDOW)
    windowing, per_device = fitted.windows, plan.settings["rows_per_device"] or devices.rows_per_device(fitted, mesh)
    tokens, padding, group = float(_TOKENS_A_QUESTION), _PADDING, 1
    if windowing.joined and windowing.length < _LONGEST_WINDOW:
        tokens, padding = _JOINED_TOKENS_A_QUESTION, _JOINED_PADDING
        group = packing.group_size(_MOST_WINDOWS, windowing.most)
    filled = windowing.length * (1 - padding)
    if stage.batch_unit == "windows":
        tokens = min(tokens, filled)
    rows = math.ceil(round(stage.batch_size * tokens / filled, 6))
    microbatches, each, _ = dataclasses.astuple(layout.fewest(rows, shards, per_device, group))
    return {
        "datasets": list(stage.datasets),
        "microbatches": microbatches,
        "rows_per_microbatch": each,
        "row_length": windowing.length,
        "steps": None,
        "padding": padding,
        "spare_rows": 1 - rows / (microbatches * each),
        "assumed": True,
    }


def _bytes_needed(update: stepper.Stepper, batch: Batch) -> tuple[int, bool]:
    """The step's peak on one chip, and whether the compiler accepted it."""
    try:
        memory = update.compiled(batch).memory_analysis()
    except jax.errors.JaxRuntimeError as error:
        if not (
            used := re.search(r"(?s)RESOURCE_EXHAUSTED.*?(?:Used |temporaries \(|size=)([\d.]+)([MGT]?)", str(error))
        ):
            raise
        return int(float(used[1]) * {"": 1, "M": 2**20, "G": _GIB, "T": 2**40}[used[2]]), False
    assert memory is not None
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return held + memory.temp_size_in_bytes + memory.generated_code_size_in_bytes, True


def _bytes_per_device(abstract: object) -> int:
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in jax.tree.leaves(abstract))


def state_bytes(update: stepper.Stepper) -> int:
    return _bytes_per_device([update.abstract, update.abstract_frozen])


def _remedies(settings: Settings, mesh: Mesh, rows_a_pass: int) -> list[str]:
    """The first three leave the update as it is. `rows_a_pass` are one device's."""
    shards, half = sharding.row_shards(mesh), rows_a_pass // 2
    # A pass holds a whole group, however few rows are asked for.
    holds_group = not settings["windows"]["joined"] or half * shards >= settings["windows"]["most"]
    fewer_rows, fewer_windows = f"--config.rows_per_device={half}", f"--config.windows.most={half * shards}"
    adapters = "--config.adapter_rank=16 --config.optimizer.new_layer_factor=20"
    options = {
        "--config.remat=True": not settings["remat"],
        fewer_rows: half and holds_group,
        "--config.mesh.data=1, so that no chips hold the same state": mesh.shape["data"] > 1,
        "--config.dtype=bfloat16, which changes the results a little": settings["dtype"] == "float32",
        f"{fewer_rows} {fewer_windows}, which trains on less of a long passage": half and not holds_group,
        "--config.frozen_layers=N, so that the lowest N layers do not learn": settings["frozen_layers"] == 0,
        f"{adapters}, which trains adapters and not the whole encoder": not settings["adapter_rank"],
        "more chips": True,
    }
    return [remedy for remedy, applies in options.items() if applies]


def estimate(settings: Settings, topology: str, data_dir: PathLike | None) -> Estimate:
    """Returns what `corefqa plan --json` prints. The stage with the largest pass decides the memory."""
    slice_ = chips(topology)
    plan = run_plan.build(settings, data_dir, describe=pretrained.describe_offline)
    stages, mesh = plan.stages, plan.mesh(slice_)
    spec = dataclasses.replace(plan.spec, dtype=devices.dtype(plan.spec, mesh))
    windows.check(spec.windows, windows.Template((0,), (2,), (2,), 0), spec.architecture.max_length)
    layouts = [_stage_estimate(plan, stage, mesh) for stage in stages]

    # Accumulating holds a second copy of the gradients, so it can need more than a somewhat larger single pass.
    largest: dict[tuple[bool, int], tuple[Stage, tuple[int, int]]] = {}
    for stage, own in sorted(zip(stages, layouts, strict=True), key=lambda pair: pair[1]["rows_per_microbatch"]):
        shape = own["microbatches"], own["rows_per_microbatch"]
        largest[shape[0] > 1, own["row_length"]] = stage, shape
    needed, fits, capacity = 0, True, _CHIP_BYTES[topology.split(":")[0]]
    for (_, length), (stage, shape) in largest.items():
        fitted, remat = feed.with_rows_of(spec, length), settings["remat"]
        remat = devices.needs_remat(fitted, mesh, shape[1], capacity) if remat is None else remat
        update, batch = stepper.Stepper(spec, stage, 1000, mesh, remat), example_batch(fitted, shape)
        size, accepted = _bytes_needed(update, batch)
        needed, fits = max(needed, size), fits and accepted
    rows_a_pass = max(own["rows_per_microbatch"] for own in layouts) // sharding.row_shards(mesh)
    return {
        "topology": topology,
        "devices": mesh.size,
        "mesh": dict(mesh.shape),
        "bytes_per_device": needed,
        "state_bytes_per_device": state_bytes(update),
        "capacity_bytes": capacity,
        "fits": fits,
        "remedies": [] if fits else _remedies(settings | {"remat": remat}, mesh, rows_a_pass),
        "stages": layouts,
    }
