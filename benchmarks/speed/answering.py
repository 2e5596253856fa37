"""The contests of answering: whole processes, from files to answers."""

import dataclasses
import functools
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

import corefqa_jax
import data_prep
from benchmarks.speed import processes, work
from benchmarks.speed.work import Contenders, Disagreement, Figures
from corefqa_jax.core.batching import packing
from corefqa_jax.inference import export
from corefqa_jax.runtime import devices, sharding
from data_prep import Example
from data_prep.common import reading, writing
from data_prep.common.tally import Tally

_MAY_DIFFER = {"float32": 0.0, "bfloat16": 0.15}
"""The share of answers that two programs' rounding may change."""

_Answering = Callable[[str], tuple[processes.Finished, dict[str, Any]]]
"""Runs our command with a model, and gives its answers by id."""


@dataclasses.dataclass(frozen=True)
class Answering:
    model: str
    dtype: str
    source: str
    scratch: pathlib.Path

    def _exported(self) -> str:
        """The model's own weights, read as a hub checkpoint is, but in this precision."""
        run, out = self.scratch / "run-unchanged", self.scratch / "model-unchanged"
        if not out.exists():
            sample = work.write_rows(self.scratch / "few.json", work.by_passage(self.source, 2))
            own = f"encoder={self.model}", f"dtype={self.dtype}", f"data.train={sample}", "data.eval="
            overrides = work.with_the_peers_recipe("small", [*own, "max_steps=1", "learning_rate=0"])
            corefqa_jax.train(corefqa_jax.load_config("baseline:span,small", overrides), run)
            export.export(run, out)
        return str(out)

    def _contenders(self, sample: pathlib.Path, answer: _Answering) -> Contenders:
        _, spec, tokenizer = work.plan_of("baseline:span,small", [f"encoder={self.model}"])
        cut = tokenizer.windows(data_prep.read(sample), Tally())
        lengths = np.array([len(window) for windows in cut for window in windows])
        mesh = sharding.make_mesh((1, 1, 1), jax.devices()[:1])
        our_slots = sum(devices.row_length(mesh, int(lengths[row].sum()), 512) for row in packing.pack(lengths, 512))
        operations = work.forward_operations(spec.architecture, lengths.tolist())

        def figures(done: processes.Finished, slots: int) -> Figures:
            rates = work.rates(int(lengths.sum()), len(cut), operations, slots, done.seconds)
            return rates | {"seconds": done.seconds, "peak_bytes": done.peak_bytes}

        ours = self.model if self.dtype == "float32" else self._exported()
        expected = answer(ours)[1]  # This run warms the compilation cache, and the operating system's.

        def peer(layout: str, slots: int) -> Figures:
            done = processes.peer("evaluate", self.model, layout, self.dtype, sample.with_suffix(".rows"))
            differing = [key for key in expected if expected[key] != done.output.get(key)]
            if len(differing) > _MAY_DIFFER[self.dtype] * len(expected):
                raise Disagreement(f"{len(differing)} answers of the {layout} peer differ, as for id {differing[0]}.")
            return figures(done, slots)

        return {
            "ours": lambda: figures(answer(ours)[0], our_slots),
            "tuned": functools.partial(peer, "unpadded", int(lengths.sum())),
            "stock": functools.partial(peer, "padded", 512 * len(lengths)),
        }

    def evaluation(self, questions: int) -> Contenders:
        sample = work.write_rows(self.scratch / "sample.json", work.by_passage(self.source, questions))

        def evaluate(model: str) -> tuple[processes.Finished, dict[str, Any]]:
            done = processes.corefqa("evaluate", model, sample, "--always", "--out", self.scratch / "evaluated")
            return done, reading.read_json(self.scratch / "evaluated/sample/predictions.json")

        return self._contenders(sample, evaluate)

    def asking(self, questions: int) -> Contenders:
        """`ask`, on the passage of median length. Few have so many questions, so those of others are added."""
        examples = sorted(data_prep.read(self.source), key=lambda example: len(example.passage))
        passage = examples[len(examples) // 2].passage
        own_first = sorted(examples, key=lambda example: example.passage != passage)
        texts: Sequence[str] = list(dict.fromkeys(example.question for example in own_first))[:questions]
        asked = [Example(str(number), text, passage, ()) for number, text in enumerate(texts)]
        writing.write_text(self.scratch / "passage.txt", passage)

        def ask(model: str) -> tuple[processes.Finished, dict[str, Any]]:
            flags = (f"--question={text}" for text in texts)
            done = processes.corefqa("ask", model, "--always", "--passage", self.scratch / "passage.txt", *flags)
            results = zip(asked, done.output["results"], strict=True)
            return done, {each.id: [span["text"] for span in found["answers"]] for each, found in results}

        return self._contenders(work.write_rows(self.scratch / f"asked-{questions}.json", asked), ask)
