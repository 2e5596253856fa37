"""Times the real training step at RoBERTa-large's size, with random weights and joined windows of Quoref's lengths.

    python -m benchmarks.train_step [--dtype float32] [--attention plain] [--remat] [--layers 24] [--steps 20]

It downloads nothing, and needs neither ml-collections nor TFDS.
"""

import argparse
import itertools
import json
import time

import jax
import numpy as np

from corefqa_jax.core import recipe
from corefqa_jax.core.batching import windows
from corefqa_jax.core.batching.passage import Passage
from corefqa_jax.runtime import devices, layout, sharding
from corefqa_jax.schema import Precision
from corefqa_jax.training import feed, stepper

PAPER_STAGE = recipe.Stage(epochs=1)


def large_spec(
    reader: str, dtype: Precision, layers: int, dropout: float, attention: str = "plain"
) -> recipe.ModelSpec:
    return recipe.ModelSpec(
        reader=reader,
        architecture=recipe.Architecture(50265, 1024, layers, 16, 4096, 514, 2, 1, 1e-5, has_answer_layer=False),
        windows=recipe.Windows(max_question=64, joined=True),
        dtype=dtype,
        dropout=recipe.Dropout(hidden=dropout, attention=dropout * (attention == "plain"), head=dropout),
        attention=attention,
    )


def random_questions(spec: recipe.ModelSpec, questions: int) -> list[list[windows.Window]]:
    """The windows of inputs of some 460 tokens, a third of them over 512, as in Quoref."""
    random = np.random.default_rng(0)
    template = windows.Template((0,), (2, 2), (2,), 0)
    made = []
    for size in random.normal(440, 110, questions).clip(100, 1000).astype(int).tolist():
        ids = random.integers(5, spec.architecture.vocabulary, size + 18)
        passage = Passage("x" * size, ids[:size], np.arange(size), np.arange(size) + 1)
        start = int(random.integers(size - 2))
        gold = (windows.Gold("xx", (start, start + 2)),)
        made.append(windows.cut(windows.Question(ids[size:], passage, template, gold), spec.windows))
    return made


def measure(spec: recipe.ModelSpec, steps: int, remat: bool, rows_per_device: int = 0) -> dict[str, object]:
    stage = PAPER_STAGE
    mesh = sharding.make_mesh(sharding.mesh_shape(jax.device_count(), spec.architecture, stage.batch_size))
    questions = random_questions(spec, stage.batch_size * (steps + 1))
    order, made = feed.data_order(spec, stage, questions), list(itertools.chain(*questions))
    per_device = rows_per_device or devices.rows_per_device(spec, mesh)
    passes = layout.fewest(order.max_rows, sharding.row_shards(mesh), per_device, order.group_size)
    update = stepper.Stepper(spec, stage, steps + 1, mesh, remat)
    state = update.start(stepper.initial_weights(spec, {}, stage.seed, mesh))

    tokens, times = 0, [time.perf_counter()]
    for step in range(steps + 1):
        rows = [[made[index] for index in row] for row in order.rows(step)]
        state, metrics = update(state, feed.batch_of(spec, rows, passes), step)
        tokens += sum(len(window) for row in rows for window in row) if step else 0
        if step in (0, steps):
            jax.block_until_ready(state)
            times.append(time.perf_counter())
    seconds, last = times[2] - times[1], itertools.chain(*rows)
    return {
        "devices": devices.describe(mesh),
        "dtype": spec.dtype,
        "attention": devices.with_kernel(spec, mesh).attention,
        "remat": remat,
        "rows": passes.microbatches * passes.rows,
        "first_step_seconds": times[1] - times[0],
        "seconds_per_step": seconds / steps,
        "real_tokens_per_second": tokens / seconds,
        "peak_device_bytes": devices.peak_bytes(),
        "last_loss": float(metrics["loss"]),
        "last_lengths": [len(question.passage) for question in {id(w.question): w.question for w in last}.values()],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reader", default="tase")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="bfloat16")
    parser.add_argument("--attention", choices=("plain", "fused", "pallas"), default="fused")
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--rows-per-device", type=int, default=0)
    parser.add_argument("--remat", action="store_true")
    args = parser.parse_args()
    spec = large_spec(args.reader, args.dtype, args.layers, 0.1, args.attention)
    print(json.dumps(measure(spec, args.steps, args.remat, args.rows_per_device), indent=2))
