"""A model on its devices, answering questions."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from jax.sharding import Mesh

from corefqa_jax.core import network, readers
from corefqa_jax.core.batching import packing, rows
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.network import Params
from corefqa_jax.core.readers.decoding import Prediction, Span
from corefqa_jax.core.recipe import Dropout, ModelSpec
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.storage.run_folder import Unfinished
from corefqa_jax.storage.tokens import Tokenizer
from data_prep.common import limits, progress
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import Example, QASet
from data_prep.parsing.fields import checked_text


@functools.cache
def _forward(spec: ModelSpec, mesh: Mesh) -> Callable[[Params, Rows], PerToken]:
    """Cached, so that a process compiles it once for each length of row."""
    # So that a model runs on any device, and its scores do not depend on the kernel that trained it.
    spec = devices.with_kernel(dataclasses.replace(spec, attention="plain", dropout=Dropout()), mesh)
    spec = dataclasses.replace(spec, dtype=devices.dtype(spec, mesh))

    def forward(params: Params, rows: Rows) -> PerToken:
        return network.apply(spec, params, rows)

    return jax.jit(forward, out_shardings=sharding.replicated(mesh))


def _filled(row: Sequence[Window]) -> int:
    return sum(map(len, row))


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where a model comes from, as far as that bears on reading its results.

    Attributes:
        weights: The identity of the stage that made its weights, if that ended.
        unfinished: The stage and step, if its run has not ended.
        abstains: Whether it was trained on unanswerable questions.
        dev_checksum: That of the set that chose its weights.
        training_passages: Their fingerprints.
    """

    name: str = ""
    weights: str = ""
    unfinished: Unfinished | None = None
    abstains: bool = False
    dev_checksum: str = ""
    training_passages: frozenset[str] = frozenset()


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Model:
    """What `corefqa_jax.load` returns. Only `answer` is public."""

    spec: ModelSpec
    params: Params
    tokenizer: Tokenizer
    mesh: Mesh
    origin: Origin = dataclasses.field(default_factory=Origin)

    def answer(self, question: str, passage: str) -> list[Span]:
        """The answer's spans in passage order, each with `text`, `start`, `end` and `score`."""
        limits.check_text(question, "The question")
        limits.check_text(passage, "The passage")
        example = Example("1", checked_text(question, "The question"), checked_text(passage, "The passage"))
        tally = Tally()
        windows = self.tokenizer.windows(QASet("question", (example,)), tally)
        tally.warn("The question")
        return list(self.predict(windows, "Reading", self.origin.abstains)[0].spans)

    @property
    def dtype(self) -> str:
        """That of the encoder's products, on these devices."""
        return devices.dtype(self.spec, self.mesh)

    @functools.cached_property
    def _weights(self) -> Params:
        return network.unstacked(network.rounded(self.params, self.dtype))

    def _outputs(self, windows: Sequence[Window], label: str) -> Iterator[tuple[Window, PerToken]]:
        length = self.spec.windowing.length
        packed = [[windows[i] for i in row] for row in packing.pack(np.array(list(map(len, windows))), length)]
        packed.sort(key=_filled, reverse=True)
        size = sharding.row_shards(self.mesh) * devices.rows_per_device(self.mesh)
        batches = [packed[start : start + size] for start in range(0, len(packed), size)]

        def launch(batch: list[list[Window]]) -> PerToken:
            with jax.set_mesh(self.mesh):
                inputs = rows.inputs(batch, (size, devices.row_length(self.mesh, _filled(batch[0]), length)))
                inputs = jax.tree.map(lambda x: sharding.put(x, sharding.by_rows(self.mesh)), inputs)
                return _forward(self.spec, self.mesh)(self._weights, inputs)

        with progress.bar(label, len(windows), "window", delay=3) as bar:
            running = launch(batches[0])
            for index, batch in enumerate(batches, 1):
                # The next batch is launched first, so that the device works while this one is fetched.
                finished, running = running, launch(batches[index]) if index < len(batches) else {}
                yield from rows.unpack(batch, jax.device_get(finished))
                bar.update(sum(map(len, batch)))

    def predict(self, questions: Sequence[Sequence[Window]], label: str, may_abstain: bool) -> list[Prediction]:
        """An answer for each question, given as its windows."""
        with devices.explained_memory("Free the device, or use one with more memory."):
            outputs = dict(self._outputs([window for windows in questions for window in windows], label))
        if not all(np.isfinite(values).all() for output in outputs.values() for values in output.values()):
            raise InputError("The model's outputs are not finite: its weights are damaged, or its training diverged.")
        decode = readers.get(self.spec.reader).decode
        return [
            decode(self.spec, windows, [outputs[window] for window in windows], may_abstain) for windows in questions
        ]
