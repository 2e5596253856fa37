"""The contests of training."""

import dataclasses
import functools
import itertools
import pathlib
import shutil
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

import data_prep
from benchmarks.speed import processes, work
from benchmarks.speed.work import Contenders, Disagreement, Figures
from corefqa_jax.core import optimizers, readers
from corefqa_jax.core.batching.rows import Row
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.runtime.layout import Layout
from corefqa_jax.training import feed, settings
from data_prep.common import hashing, reading, writing


def _for_peers(spec: ModelSpec, window: Window) -> dict[str, Any]:
    separate = dataclasses.replace(spec, reader="span", windows=dataclasses.replace(spec.windows, joined=False))
    (marks,) = readers.get("span").targets(separate, [window])
    # The first occurrence is the only one. With none, the target is the window's first token.
    return {"ids": window.ids().tolist(), **{side: int(marks[side][:, 0].argmax()) for side in ("start", "end")}}


def _tokens(rows: Sequence[Row]) -> int:
    return sum(map(len, itertools.chain(*rows)))


@dataclasses.dataclass(frozen=True)
class Training:
    """`corefqa train`, and the peers on the very same updates. They have the span reader alone, window by window.

    The rates leave out the first `untimed` steps, which compile and warm up.
    """

    variant: str
    overrides: tuple[str, ...]
    untimed: int
    tuned_layout: str
    scratch: pathlib.Path

    @functools.cached_property
    def _planned(self) -> tuple[ModelSpec, str, feed.Feed, pathlib.Path]:
        resolved, spec, tokenizer = work.plan_of(f"baseline:{self.variant}", self.overrides)
        (stage,) = settings.stages(resolved)
        data = feed.Feed(spec, stage, {name: data_prep.read(name) for name in stage.datasets}, tokenizer, {})
        updates = {
            "updates": [
                [[_for_peers(spec, window) for window in row] for row in data.rows(step)] for step in range(data.steps)
            ],
            "learning_rates": optimizers.learning_rates(stage, data.steps).tolist(),
            "batch_size": stage.batch_size,
            "dropout": resolved["dropout"],
            "untimed": self.untimed,
        }
        path = self.scratch / f"updates-{hashing.digest(self.overrides)[:8]}.json"
        writing.write_json(path, updates)
        return spec, resolved["encoder"], data, path

    def _figures(self, slots: Callable[[list[Row]], int], seconds: float) -> Figures:
        spec, _, data, _ = self._planned
        updates = [data.rows(step) for step in range(self.untimed, data.steps)]
        lengths = [len(window) for rows in updates for row in rows for window in row]
        whole = data.summary(Layout(1, data.order.max_rows))
        questions = sum(lengths) * whole["questions"] / whole["tokens"]
        operations = 3 * work.forward_operations(spec.architecture, lengths)
        rates = work.rates(sum(lengths), questions, operations, sum(map(slots, updates)), seconds)
        return rates | {"seconds_per_update": seconds / len(updates)}

    def run(self, *flags: str, stop_at: int = 0) -> tuple[processes.Finished, pathlib.Path, list[dict[str, Any]]]:
        """The process, its stage's folder and its log. With `stop_at`, a whole epoch is begun, and stopped there."""
        stage = self.scratch / f"run-{hashing.digest(self.overrides)[:8]}/stage-1"
        shutil.rmtree(stage.parent, ignore_errors=True)
        command = "train", f"--config=baseline:{self.variant}", "--workdir", stage.parent, "--config.data.eval="
        overrides = (f"--config.{each}" for each in work.with_the_peers_recipe(self.variant, self.overrides))
        watch = [stage / "metrics.jsonl"]
        if stop_at:
            flags = *flags, "--config.max_steps=0", f"--config.checkpoint_every={stop_at}"
            watch.append(stage / f"checkpoints/{stop_at}")
        done = processes.corefqa(*command, *overrides, *flags, watch=watch, kill=bool(stop_at))
        return done, stage, reading.read_json_lines(stage / "metrics.jsonl")[: stop_at or None]

    def ours(self) -> Figures:
        # On a CPU, a run of a few steps would compile one shape of pass, where a real one has several.
        on_cpu = self.tuned_layout == "unpadded"
        done, stage, logged = self.run(stop_at=self._planned[2].steps if on_cpu else 0)
        seconds = sum(row["tokens"] / row["tokens_per_second"] for row in logged[self.untimed :])
        plan = reading.read_json(stage / "plan.json")
        filled = (1 - plan["padding"]) * (1 - plan["spare_rows"])
        return self._figures(lambda rows: round(_tokens(rows) / filled), seconds) | {
            "first_step_seconds": done.seen[stage / "metrics.jsonl"][0],
            "peak_bytes": done.peak_bytes if on_cpu else reading.read_json(stage / "result.json")["peak_device_bytes"],
        }

    def _peer(self, layout: str) -> processes.Finished:
        spec, model, _, updates = self._planned
        return processes.peer("train", model, layout, spec.dtype, updates)

    def peer(self, layout: str) -> Figures:
        done, data = self._peer(layout), self._planned[2]
        slots: dict[str, Callable[[list[Row]], int]] = {
            "padded": lambda rows: 512 * sum(map(len, rows)),
            "unpadded": _tokens,
            "packed": lambda _: 512 * max(len(data.rows(step)) for step in range(data.steps)),
        }
        return self._figures(slots[layout], done.output["seconds"]) | {
            "first_step_seconds": done.output["first_step_at"] - done.started_at,
            "peak_bytes": done.output["peak_device_bytes"] or done.peak_bytes,
        }

    def check(self, tolerance: float) -> None:
        """Without dropout, two small updates must give the same losses, and gradients of the same norm.

        The norms show that each does a whole backward pass. In bf16 only the first update is compared: Adam's first
        step magnifies rounding, so that even PyTorch's second loss can be a seventh away from that in fp32.
        """
        changes = "dropout.hidden=0", "dropout.attention=0", "batch_size=2", "max_steps=2"
        plain = dataclasses.replace(self, overrides=(*self.overrides, *changes), untimed=1)
        compared = 2 if plain._planned[0].dtype == "float32" else 1
        logged = plain.run()[2][:compared]
        for layout in (self.tuned_layout, "padded"):
            theirs = plain._peer(layout).output
            for figure in ("loss", "gradient_norm"):
                ours = [row[figure] for row in logged]
                if not np.allclose(theirs[figure][:compared], ours, rtol=tolerance, atol=0):
                    raise Disagreement(f"The {layout} peer's {figure} is {theirs[figure]}, and ours {ours}.")

    def contenders(self) -> Contenders:
        tuned, stock = (functools.partial(self.peer, layout) for layout in (self.tuned_layout, "padded"))
        return {"ours": self.ours, "tuned": tuned, "stock": stock}


def idle_share(intervals: Sequence[tuple[float, float]]) -> float:
    """How much of the time from the first start to the last end lies in no interval."""
    starts, ends = np.array(sorted(intervals)).T
    gaps = starts[1:] - np.maximum.accumulate(ends)[:-1]
    return float(gaps.clip(0).sum() / (ends.max() - starts[0]))


def device_idle(training: Training) -> float:
    """From a run with --profile: the share of its traced steps in which the GPU ran nothing."""
    (trace,) = training.run("--profile")[1].glob("tensorboard/plugins/profile/*/*.xplane.pb")
    plane = jax.profiler.ProfileData.from_file(str(trace)).find_plane_with_name("/device:GPU:0")
    assert plane, "The trace has no GPU events. JAX needs CUPTI for them."
    streams = [line for line in plane.lines if line.name.startswith("Stream")]
    return idle_share([(event.start_ns, event.end_ns) for line in streams for event in line.events])


def loading(model: str, corpus: str, scratch: pathlib.Path) -> Contenders:
    """From the command to the end of the first step, on records that `convert` made. No two copies share a passage."""
    data_prep.convert([corpus], out=scratch / "converted.json")
    converted = data_prep.read(scratch / "converted.json")

    def prepared(size: int) -> Callable[[], Figures]:
        copies = (
            dataclasses.replace(e, id=f"{copy}-{e.id}", passage=f"{e.passage} {copy}")
            for copy in itertools.count()
            for e in converted
        )
        path = work.write_rows(scratch / "copies.json", list(itertools.islice(copies, size)))
        data_prep.prepare(path, f"converted_{size}", data_dir=scratch)
        return functools.partial(first_step, f"converted_{size}")

    def first_step(name: str) -> Figures:
        shutil.rmtree(scratch / "run", ignore_errors=True)
        # The first appears once the data, the weights and the optimiser are ready, just before the step compiles.
        marks = [scratch / "run/stage-1/tensorboard", scratch / "run/stage-1/metrics.jsonl"]
        flags = f"--config.encoder={model}", f"--config.data.train={name}", "--config.data.eval="
        places = "--workdir", scratch / "run", "--data-dir", scratch
        done = processes.corefqa("train", "--config=baseline:tase,small", *flags, *places, watch=marks, kill=True)
        names = "ready_seconds", "ready_bytes", "first_step_seconds", "peak_bytes"
        return dict(zip(names, (*done.seen[marks[0]], *done.seen[marks[1]]), strict=True))

    return {f"{size:,} questions": prepared(size) for size in (9_000, 90_000)}
