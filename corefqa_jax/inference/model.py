"""A model on its devices, answering questions."""

import collections
import dataclasses
import functools
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from corefqa_jax.core import imitation, network, readers
from corefqa_jax.core.batching import packing, rows, stretches
from corefqa_jax.core.batching.rows import Array, PerToken, Rows
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.core.network import Params
from corefqa_jax.core.readers import antecedents, rivals
from corefqa_jax.core.readers.decoding import Prediction
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.core.resolver.clustering_types import Clustering
from corefqa_jax.inference import asking_pronouns, resolving
from corefqa_jax.inference.results import Answer, Candidate, Numbered, Resolved
from corefqa_jax.inference.shared_layers import SharedLayers
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.runtime.compilation import CompilerOptions
from corefqa_jax.scoring import calibration
from corefqa_jax.storage.run_folder import Unfinished
from corefqa_jax.storage.tokens import Tokenizer
from data_prep.common import limits, progress
from data_prep.common.locations import Path
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import ANAPHOR_OPEN, Example, QASet
from data_prep.parsing.fields import checked_text

_SHARED_BYTES = 10**9
"""How much a model keeps of what its shared layers made of earlier texts."""
_NOT_FINITE = "The model's outputs are not finite: its weights are damaged, or its training diverged."

_T = TypeVar("_T")


@functools.cache
def _forward(
    spec: ModelSpec, mesh: Mesh, options: CompilerOptions, with_states: bool
) -> Callable[[Params, Rows], PerToken]:
    """Cached, so that a process compiles it once for each length of row."""

    def forward(params: Params, rows: Rows) -> PerToken:
        outputs = network.apply(spec, params, rows, with_states=with_states)
        return {**outputs, "states": outputs["states"].astype(imitation.STATES_TYPE)} if with_states else outputs

    return jax.jit(forward, out_shardings=sharding.replicated(mesh), compiler_options=dict(options))


def _text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a string, and is {value!r:.60}.")
    limits.check_text(value, name)
    return checked_text(value, name)


def _filled(row: Sequence[Window]) -> int:
    return sum(map(len, row))


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where a model comes from, as far as that bears on reading its results.

    Attributes:
        weights: The identity of the stage that made its weights, if that ended; or a hub model's commit.
        unfinished: The stage and step, if its run has not ended.
        abstains: Whether it was trained on unanswerable questions, and so can say that there is no answer.
        dev_checksum: That of the set that chose its weights.
        training_passages: Their fingerprints.
    """

    name: str = ""
    weights: str = ""
    unfinished: Unfinished | None = None
    abstains: bool = False
    dev_checksum: str = ""
    training_passages: frozenset[str] = frozenset()


class Reading(NamedTuple):
    """What a model made of one question. The first of its `candidates` is the `prediction`."""

    model: "Model"
    windows: list[Window]
    may_abstain: bool
    prediction: Prediction
    candidates: list[Candidate]
    evidence: calibration.Evidence


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Model:
    """What `corefqa_jax.load` returns. Only `answer`, `answer_many`, `candidates` and `resolve*` are public.

    `scales` calibrate its confidence, by the kind of question. A teacher `gives_states` beside its logits.
    If it has a `linker`, that resolves pronouns and answers marked anaphors in its place.
    """

    spec: ModelSpec
    params: Mapping[str, Array]
    tokenizer: Tokenizer
    mesh: Mesh
    origin: Origin = dataclasses.field(default_factory=Origin)
    options: CompilerOptions = ()
    scales: Mapping[str, calibration.Scale] = dataclasses.field(default_factory=dict)
    gives_states: bool = False
    linker: "Model | None" = None

    def __repr__(self) -> str:
        return f"Model({self.origin.name!r})"

    def answer(self, question: str, passage: str, *, always: bool = False) -> Answer:
        """The answer's spans in passage order, each with `text`, `start`, `end` and `score`. It has a `confidence`.

        It is empty if the model finds no answer in the passage. With `always`, it is the best span all the same.
        """
        return self.candidates(question, passage, 1, always=always)[0].answers

    def candidates(self, question: str, passage: str, top: int = 5, *, always: bool = False) -> Numbered[Candidate]:
        """The answer and the likeliest others, `top` at most. Each has its parts as `answers`, and a `score`."""
        if isinstance(top, bool) or not isinstance(top, numbers.Integral) or top < 1:
            raise InputError(f"top must be a whole number of at least 1, and is {top!r:.60}.")
        example = Example("1", _text(question, "The question"), _text(passage, "The passage"))
        return Numbered(self.candidates_of([example], top, always)[0])

    def resolve(self, text: str) -> Resolved:
        """The links of an English text's pronouns, in a list that has `clusters` and the text `rewritten`."""
        return resolving.resolve_many(self, [text])[0]

    def resolve_many(self, texts: Iterable[str]) -> Numbered[Resolved]:
        """What `resolve` gives for each text, in less time."""
        return resolving.resolve_many(self, texts)

    def clusterings(
        self, texts: Iterable[str], on_progress: Callable[[int], None] | None = None
    ) -> Iterator[Clustering]:
        """For cleaned texts, lazily and in order. `on_progress` gets the characters done since its last call."""
        return asking_pronouns.clusterings(self.linker or self, texts, on_progress)

    def answer_many(self, pairs: Iterable[tuple[str, str]], *, always: bool = False) -> Numbered[Answer]:
        """What `answer` gives for each (question, passage), in less time. Shared layers read each passage once."""
        examples = []
        for number, pair in enumerate(pairs, 1):
            if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
                raise InputError(f"Pair {number} must be (question, passage), and is {pair!r:.60}.")
            question, passage = _text(pair[0], f"Question {number}"), _text(pair[1], f"Passage {number}")
            examples.append(Example(str(number), question, passage))
        return Numbered(found[0].answers for found in self.candidates_of(examples, 1, always))

    def candidates_of(self, examples: Sequence[Example], top: int, always: bool = False) -> list[list[Candidate]]:
        """For questions about plain text."""
        tally, questions = Tally(), QASet("Reading", tuple(examples))
        # A model that reads window by window is meant to give the very answers of the paper's code or of transformers.
        readings = self.read(questions, tally, False if always else None, top, unwrap=self.spec.windowing.joined)
        tally.warn("The question" if len(examples) == 1 else "The questions")
        return [reading.candidates for reading in readings]

    def kind_of(self, windows: Sequence[Window]) -> str:
        """Each kind of question has a scale of its own for confidence."""
        question = windows[0].question
        return (
            "anaphors"
            if (question.links if readers.get(self.spec.reader).POINTS else question.has_anaphor)
            else "questions"
        )

    def candidates_from(
        self, windows: Sequence[Window], logits: list[PerToken], may_abstain: bool, top: int = 1
    ) -> tuple[Prediction, list[Candidate], calibration.Evidence]:
        """A question's answer, its candidates with their confidence, and the evidence for the answer."""
        chosen, found = rivals.weighed(self.spec, windows, logits, may_abstain, top)
        text, scale = windows[0].question.passage.text, self.scales.get(self.kind_of(windows))
        scored = zip(found, calibration.confidences([each for _, each in found], scale), strict=True)
        candidates = [Candidate(Answer(spans, own, text, bool(scale)), own) for (spans, _), own in scored]
        return chosen, candidates, found[0][1]

    def read(
        self, qa_set: QASet, tally: Tally, may_abstain: bool | None, top: int = 1, unwrap: bool = False
    ) -> list[Reading]:
        """Answers each question. With None for `may_abstain`, it abstains if it has learnt to."""
        by_model: dict[Model, list[int]] = collections.defaultdict(list)
        for place, example in enumerate(qa_set):
            by_model[self.linker if self.linker and ANAPHOR_OPEN in example.question else self].append(place)
        readings = {}
        for model, places in by_model.items():
            own = dataclasses.replace(qa_set, examples=tuple(qa_set[place] for place in places))
            cut = model.tokenizer.windows(own, tally, unwrap)
            abstains = model.origin.abstains if may_abstain is None else may_abstain
            decode = functools.partial(model.candidates_from, may_abstain=abstains, top=top)
            found = model.decoded(cut, Path(qa_set.name).name, decode)
            for place, windows, decoded in zip(places, cut, found, strict=True):
                readings[place] = Reading(model, windows, abstains, *decoded)
        return [readings[place] for place in range(len(qa_set))]

    @property
    def dtype(self) -> str:
        """That of the encoder's products, on these devices."""
        return devices.dtype(self.spec, self.mesh)

    @functools.cached_property
    def _weights(self) -> Params:
        # Shared layers have a copy of their own, and are not run with these.
        upper = {name: w for name, w in self.params.items() if not name.startswith(network.SHARED_LAYERS)}
        return dict(self.params) | network.unstacked(network.rounded(upper, self.dtype))

    @functools.cached_property
    def _shared(self) -> SharedLayers:
        return SharedLayers(self.spec, dict(self.params), self.mesh, _SHARED_BYTES, self.options)

    def _passes(self, windows: Sequence[Window], spec: ModelSpec) -> Iterator[tuple[list[list[Window]], Rows]]:
        """The windows of each pass, and their arrays."""
        windowing, is_shared = self.spec.answer_windowing, self.spec.shared_layers > 0
        room = devices.packed_length(self.mesh, windowing)
        for chunk in self._shared.in_chunks(windows) if is_shared else [windows]:
            states_of = self._shared.read(chunk) if is_shared else None
            packed = [[chunk[i] for i in row] for row in packing.pack(np.array(list(map(len, chunk))), room)]
            packed.sort(key=_filled, reverse=True)
            waiting = iter(packed)
            for fullest in waiting:
                length = devices.row_length(self.mesh, _filled(fullest), windowing.row_length)
                size = devices.rows_for_answers(spec, self.mesh, length)
                batch = [fullest, *itertools.islice(waiting, size - 1)]
                yield batch, rows.inputs(batch, (size, length), states_of)

    def _outputs(self, windows: Sequence[Window], label: str) -> Iterator[tuple[Window, PerToken]]:
        spec = devices.for_answers(self.spec, self.mesh)

        def launched() -> Iterator[tuple[list[list[Window]], PerToken]]:
            for batch, inputs in self._passes(windows, spec):
                with jax.set_mesh(self.mesh):
                    running = _forward(spec, self.mesh, self.options, self.gives_states)(
                        self._weights, sharding.put_rows(inputs, self.mesh)
                    )
                yield batch, running
            yield [], {}

        with progress.bar(label, len(windows), "window", delay=3 if label else math.inf) as bar:
            # The next pass is launched first, so that the device works while this one is fetched.
            for (batch, finished), _ in itertools.pairwise(launched()):
                yield from rows.unpack(batch, jax.device_get(finished))
                bar.update(sum(map(len, batch)))

    def decoded(
        self,
        questions: Sequence[Sequence[Window]],
        label: str,
        decode: Callable[[Sequence[Window], list[PerToken]], _T],
    ) -> list[_T]:
        """What `decode` makes of each question's windows and logits. Only the results are kept, and not the logits.

        Without a `label`, no progress is shown.
        """
        windows_of = {windows[0].question: windows for windows in questions}
        merged = stretches.merged(question for question in windows_of if question.links)
        to_run = [*merged, *(window for windows in questions for window in windows if not window.question.links)]
        waiting: dict[Window, PerToken] = {}
        arrived: collections.Counter[Question] = collections.Counter()
        results = {}
        with devices.explained_memory("Free the device, or use one with more memory."):
            for window, logits in self._outputs(to_run, label):
                if not all(np.isfinite(values).all() for values in logits.values()):
                    raise InputError(_NOT_FINITE)
                if window in merged:
                    columns = {link.anaphor: column for column, link in enumerate(window.question.links)}
                    for question in merged[window]:
                        own = antecedents.own_column(logits, columns[question.links[0].anaphor])
                        results[question] = decode(windows_of[question], [own])
                    continue
                waiting[window], windows = logits, windows_of[window.question]
                arrived[window.question] += 1
                if arrived[window.question] == len(windows):
                    results[window.question] = decode(windows, [waiting.pop(each) for each in windows])
        return [results[windows[0].question] for windows in questions]
