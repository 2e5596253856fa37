"""A model on its devices, answering questions."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jax.sharding import Mesh

from corefqa_jax import schema
from corefqa_jax.core import readers
from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.batching.rows import Array, PerToken
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.core.readers import n_best
from corefqa_jax.core.readers.decoding import Prediction, Span
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.core.resolver.clusters import Clustering
from corefqa_jax.inference import asking_pronouns, resolving
from corefqa_jax.inference.forward import Forward
from corefqa_jax.inference.resolving import OnProgress as OnProgress
from corefqa_jax.inference.resolving import checked
from corefqa_jax.inference.results import Answer, Candidate, Numbered, Resolved
from corefqa_jax.runtime import devices
from corefqa_jax.runtime.compilation import CompilerOptions
from corefqa_jax.scoring import calibration
from corefqa_jax.scoring.calibration import Evidence
from corefqa_jax.storage.models import Origin
from corefqa_jax.storage.tokens import Tokenizer
from data_prep.common import limits, progress
from data_prep.common.locations import Path
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import ANAPHOR_OPEN, Example, QASet, marked_place

_FIRST_WINDOW = 512
"""What counts as a late answer does not follow a model's own windows, so that all are scored on the same questions."""


def anaphor_of(example: Example) -> Range | None:
    """Where the anaphor that a question marks stands in its passage, if that can be told."""
    if ANAPHOR_OPEN not in example.question:
        return None
    return example.anaphor or marked_place(example.question, example.passage)


def _is_late(question: Question) -> bool:
    room = _FIRST_WINDOW - len(question.template) - len(question.ids)
    return any(gold.tokens[1] > room for gold in question.gold)


class Reading(NamedTuple):
    """What a model made of one question.

    Attributes:
        kind: "questions" or "anaphors", each of which has its own scale of confidence.
        candidates: The first is the `prediction`, and `evidence` is what speaks for that.
        ideal: Gives the answer of a model that had learnt every label.
        is_late: Whether a gold span ends beyond a first window.
    """

    origin: Origin
    kind: str
    may_abstain: bool
    prediction: Prediction
    candidates: list[Candidate]
    evidence: Evidence
    ideal: Callable[[], list[str]]
    windows: int = 1
    is_late: bool = False


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Model:
    """What `corefqa_jax.load` returns. Only `answer`, `answer_many`, `candidates` and `resolve*` are public.

    `scales` calibrate its confidence. `resolver` opens the model that finds clusters and answers marked anaphors.
    """

    spec: ModelSpec
    params: Mapping[str, Array]
    tokenizer: Tokenizer
    mesh: Mesh
    origin: Origin = dataclasses.field(default_factory=Origin)
    options: CompilerOptions = ()
    scales: Mapping[str, calibration.Scale] = dataclasses.field(default_factory=dict)
    resolver: "Callable[[], Model] | None" = None

    def __repr__(self) -> str:
        return f"Model({self.origin.name!r})"

    def answer(self, question: str, passage: str, *, always: bool = False) -> Answer:
        """The answer's spans in passage order, each with `text`, `start`, `end` and `score`. It has a `confidence`.

        It is empty if the model finds no answer in the passage. With `always`, it is the best span all the same.
        """
        return self.candidates(question, passage, 1, always=always)[0].answers

    def candidates(self, question: str, passage: str, top: int = 5, *, always: bool = False) -> Numbered[Candidate]:
        """The answer and the likeliest others, `top` at most. Each has its parts as `answers`, and a `score`."""
        limits.check_count(top, "top", 1)
        example = Example("1", checked(question, "The question"), checked(passage, "The passage"))
        return Numbered(self.candidates_of([example], top, always)[0])

    def resolve(self, text: str) -> Resolved:
        """The links of an English text's pronouns, in a list that has `clusters` and the text `rewritten`."""
        return resolving.resolve_many(self, [text])[0]

    def resolve_many(self, texts: Iterable[str]) -> Numbered[Resolved]:
        """What `resolve` gives for each text, in less time."""
        return resolving.resolve_many(self, texts)

    def clusterings(self, texts: Iterable[str], on_progress: OnProgress = lambda _: None) -> Iterator[Clustering]:
        """For cleaned texts, lazily and in order. `on_progress` gets the characters done since its last call."""
        if self.resolver:
            return self.resolver().clusterings(texts, on_progress)
        return asking_pronouns.clusterings(self.origin.name, lambda e: self.candidates_of(e, 1), texts, on_progress)

    def answer_many(self, pairs: Iterable[tuple[str, str]], *, always: bool = False) -> Numbered[Answer]:
        """What `answer` gives for each (question, passage), in less time."""
        examples = []
        for number, pair in enumerate(pairs, 1):
            if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
                raise InputError(f"Pair {number} must be (question, passage), and is {pair!r:.60}.")
            question, passage = checked(pair[0], f"Question {number}"), checked(pair[1], f"Passage {number}")
            examples.append(Example(str(number), question, passage))
        return Numbered(found[0].answers for found in self.candidates_of(examples, 1, always))

    def candidates_of(self, examples: Sequence[Example], top: int, always: bool = False) -> list[list[Candidate]]:
        """For questions about plain text."""
        tally, questions = Tally(), QASet("Reading", tuple(examples))
        # A model that reads window by window is meant to give the very answers of the paper's code or of transformers.
        readings = self.read(questions, tally, False if always else None, top, bool(self.spec.windows.joined))
        tally.warn("The question" if len(examples) == 1 else "The questions")
        return [reading.candidates for reading in readings]

    def read(
        self, qa_set: QASet, tally: Tally, may_abstain: bool | None, top: int = 1, unwrap: bool = False
    ) -> list[Reading]:
        """Answers each question. With None for `may_abstain`, it abstains if it has learnt to."""
        by_model: dict[Model, list[int]] = collections.defaultdict(list)
        for number, example in enumerate(qa_set):
            is_for_the_resolver = self.resolver and anaphor_of(example)
            if self.resolver and ANAPHOR_OPEN in example.question and not is_for_the_resolver:
                detail = f"id {example.id}: its words are not in the passage exactly once"
                tally.add("marked_anaphors_asked_as_plain_questions", detail)
            by_model[self.resolver() if self.resolver and is_for_the_resolver else self].append(number)
        found: dict[int, Reading] = {}
        for model, own in by_model.items():
            examples = dataclasses.replace(qa_set, examples=tuple(qa_set[number] for number in own))
            abstains = model.origin.abstains if may_abstain is None else may_abstain
            found.update(zip(own, model.readings(examples, tally, abstains, top, unwrap), strict=True))
        return [found[number] for number in range(len(qa_set))]

    def readings(self, qa_set: QASet, tally: Tally, may_abstain: bool, top: int, unwrap: bool) -> list[Reading]:
        """This model's own. A question's logits are dropped as soon as all its windows have theirs."""
        windows_of = {windows[0].question: windows for windows in self.tokenizer.windows(qa_set, tally, unwrap)}
        all_windows = [window for windows in windows_of.values() for window in windows]
        waiting: dict[Question, dict[Window, PerToken]] = collections.defaultdict(dict)
        found = {}
        with progress.bar(Path(qa_set.name).name, len(all_windows), "window", delay=3) as bar:
            for window, logits in self.outputs(all_windows):
                question, windows = window.question, windows_of[window.question]
                waiting[question][window] = logits
                if len(waiting[question]) == len(windows):
                    own = list(map(waiting.pop(question).__getitem__, windows))
                    found[question] = self.reading_of(windows, own, may_abstain, top)
                bar.update()
        return [found[question] for question in windows_of]

    def _candidates(self, found: Sequence[n_best.Weighed], passage: str, kind: str) -> list[Candidate]:
        scale = self.scales.get(kind)
        scored = zip(found, calibration.confidences([evidence for _, evidence in found], scale), strict=True)
        return [Candidate(Answer(spans, own, passage, bool(scale)), own) for (spans, _), own in scored]

    def reading_of(self, windows: Sequence[Window], logits: Sequence[PerToken], may_abstain: bool, top: int) -> Reading:
        question = windows[0].question
        kind = "anaphors" if question.has_anaphor else "questions"
        chosen, found = n_best.weighed(self.spec, windows, logits, may_abstain, top)
        candidates = self._candidates(found, question.passage.text, kind)
        ideal = functools.partial(readers.ideal_answer, self.spec, windows, may_abstain)
        return Reading(
            self.origin, kind, may_abstain, chosen, candidates, found[0][1], ideal, len(windows), _is_late(question)
        )

    def reading_of_anaphor(
        self, example: Example, options: Sequence[tuple[tuple[Span, ...], float]], may_abstain: bool, top: int
    ) -> Reading:
        """From its antecedents with their probabilities, of which the first is the answer."""
        best, *others = ((spans, Evidence(probability, parts=len(spans))) for spans, probability in options)
        candidates = self._candidates(n_best.different(best, others, True, top), example.passage, "anaphors")
        chosen, gold = Prediction(best[0], "antecedent"), list(example.answer_texts[:1])
        return Reading(self.origin, "anaphors", may_abstain, chosen, candidates, best[1], lambda: gold)

    @property
    def dtype(self) -> str:
        """That of the encoder's products, on these devices."""
        return devices.dtype(self.spec, self.mesh)

    @property
    def description(self) -> dict[str, Any]:
        return schema.to_json(self.spec)

    @functools.cached_property
    def _forward(self) -> Forward:
        return Forward(self.spec, dict(self.params), self.mesh, self.options)

    def outputs(self, windows: Sequence[Window]) -> Iterator[tuple[Window, PerToken]]:
        return self._forward(windows)
