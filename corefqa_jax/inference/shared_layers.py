"""Running the shared layers once for each text, and keeping their states in the host's memory."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
import numpy as np
from jax.sharding import Mesh

from corefqa_jax.core import adapting, network
from corefqa_jax.core.batching import apart
from corefqa_jax.core.batching.rows import Rows, StatesOf
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.runtime.compilation import CompilerOptions

_Key = tuple[str, bytes]
"""A text's role and its pieces. With these weights, nothing else bears on its states."""


def _question_key(question: Question) -> _Key:
    return "question", question.ids.tobytes()


def _passage_key(question: Question) -> _Key:
    return "passage", question.passage.ids.tobytes()


@functools.cache
def _forward(spec: ModelSpec, mesh: Mesh, options: CompilerOptions) -> Callable[[Params, Rows], jax.Array]:
    def forward(params: Params, rows: Rows) -> jax.Array:
        return network.encode(spec, params, rows).astype(spec.dtype)

    return jax.jit(forward, out_shardings=sharding.replicated(mesh), compiler_options=dict(options))


class SharedLayers:
    """It keeps `most_bytes` of the states that were last used. One that was dropped is worked out again, the same."""

    def __init__(
        self, spec: ModelSpec, params: Params, mesh: Mesh, most_bytes: float, options: CompilerOptions = ()
    ) -> None:
        lower, weights = adapting.shared_part(params, spec)
        self._spec, self._mesh, self._most_bytes = devices.for_answers(lower, mesh), mesh, most_bytes
        self._forward = _forward(self._spec, mesh, options)
        self._weights = network.unstacked(network.rounded(weights, self._spec.dtype))
        self._kept: collections.OrderedDict[_Key, np.ndarray] = collections.OrderedDict()
        self._kept_bytes = 0

    def _run(self, inputs: Sequence[apart.Input], longest: int) -> list[np.ndarray]:
        def row_length(index: int) -> int:
            return devices.row_length(self._mesh, len(inputs[index]), longest)

        size = devices.rows_for_answers(self._spec, self._mesh, longest)
        states: dict[int, np.ndarray] = {}
        for length, alike in itertools.groupby(sorted(range(len(inputs)), key=row_length), row_length):
            while batch := list(itertools.islice(alike, size)):
                rows = sharding.put_rows(apart.as_rows([inputs[i] for i in batch], (size, length)), self._mesh)
                with jax.set_mesh(self._mesh):
                    found = jax.device_get(self._forward(self._weights, rows))
                states |= {index: found[row, : len(inputs[index])].copy() for row, index in enumerate(batch)}
        return [states[index] for index in range(len(inputs))]

    def _question_states(self, questions: Sequence[Question]) -> list[np.ndarray]:
        windowing = self._spec.windowing
        blocks = -(-(len(questions[0].template) + windowing.question_limit) // devices.KERNEL_BLOCK)
        return self._run(list(map(apart.question_input, questions)), blocks * devices.KERNEL_BLOCK)

    def _passage_states(self, questions: Sequence[Question]) -> list[np.ndarray]:
        windowing = self._spec.windowing
        cuts = [apart.passage_windows(question, windowing) for question in questions]
        states = iter(self._run([apart.passage_input(w, windowing) for cut in cuts for w in cut], windowing.length))
        return [apart.stitched(cut, list(itertools.islice(states, len(cut)))) for cut in cuts]

    def together(self, windows: Sequence[Window]) -> list[np.ndarray]:
        """The states that short windows would have if these layers were not shared."""
        windowing = self._spec.windowing
        return self._run([apart.joint_input(window, windowing) for window in windows], windowing.length)

    def _keep(self, key: _Key, states: np.ndarray) -> None:
        if key not in self._kept:
            self._kept[key] = states
            self._kept_bytes += states.nbytes
        self._kept.move_to_end(key)
        while self._kept_bytes > self._most_bytes:
            self._kept_bytes -= self._kept.popitem(last=False)[1].nbytes

    def read(self, windows: Iterable[Window]) -> StatesOf:
        """Works out whatever these windows need and is not kept. The result holds it all for as long as it lives."""
        questions = list(dict.fromkeys(window.question for window in windows))
        found: dict[_Key, np.ndarray] = {}
        for key_of, work_out in ((_question_key, self._question_states), (_passage_key, self._passage_states)):
            needed = {key_of(question): question for question in questions}
            found |= {key: self._kept[key] for key in needed if key in self._kept}
            if new := {key: question for key, question in needed.items() if key not in found}:
                found.update(zip(new, work_out(list(new.values())), strict=True))
        for key, states in found.items():
            self._keep(key, states)
        parts = {question: (found[_question_key(question)], found[_passage_key(question)]) for question in questions}
        return lambda window: apart.window_states(window, *parts[window.question])

    def in_chunks(self, windows: Sequence[Window]) -> Iterator[list[Window]]:
        """The windows, with each passage's together, in lots whose states take about a quarter of the memory."""
        by_passage = collections.defaultdict(list)
        for window in windows:
            by_passage[window.question.passage].append(window)
        most_pieces = self._most_bytes / 4 / (self._spec.architecture.width * np.dtype(self._spec.dtype).itemsize)
        chunk, pieces = [], 0
        for passage, own in by_passage.items():
            chunk += own
            pieces += len(passage) + sum(len(question.ids) for question in {window.question for window in own})
            if pieces >= most_pieces:
                yield chunk
                chunk, pieces = [], 0
        if chunk:
            yield chunk
