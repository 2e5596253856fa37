"""What each task learns from and is scored on. The rest of training does not ask which task it is."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

import data_prep
from corefqa_jax.core import tasks
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.core.resolver import heads, stretches
from corefqa_jax.inference import answers, clusters
from corefqa_jax.inference.model import Model
from corefqa_jax.inference.resolver import Resolver
from corefqa_jax.scoring import conll, scores
from corefqa_jax.storage.tokens import Tokenizer
from data_prep.common.locations import PathLike
from data_prep.common.tally import Tally
from data_prep.coref.annotated import Corpus
from data_prep.datasets import catalog, corpora
from data_prep.errors import InputError
from data_prep.example import QASet

Dataset = QASet | Corpus
Decode = Callable[[Mapping[Window, PerToken]], list[Any]]


class Material(Protocol):
    unit: str
    """What the batch size counts."""

    def read(self, name: Any, data_dir: PathLike | None) -> Any:
        """A set with its labels."""

    def check_scorable(self, dataset: Any) -> None: ...

    def subset(self, dataset: Any, numbers: Iterable[int]) -> Any: ...

    def describe(self, dataset: Any) -> dict[str, Any]:
        """Its `answer_mode`, and the name of the `paper_set` that it is, if any."""

    def suited(self, spec: ModelSpec, stages: Sequence[Sequence[tuple[str, Any]]]) -> ModelSpec:
        """The spec with what follows from each stage's sets, which are None where they are not at hand."""

    def teaches_no_answer(self, dataset: Any) -> bool: ...

    def windows(
        self, spec: ModelSpec, tokenizer: Tokenizer, dataset: Any, name: str, weights: Sequence[float], tally: Tally
    ) -> list[list[Window]]:
        """The windows of each `unit` that can be learnt."""

    def figures(self, model: Model, dataset: Any) -> dict[str, float]:
        """Scores for the log, of which `f1` chooses the best epoch."""

    def to_decode(self, model: Any, examples: Any) -> tuple[list[Window], Decode]:
        """The examples' windows, and what makes results of their outputs."""


class _Questions:
    unit = "questions"

    def read(self, name: Any, data_dir: PathLike | None) -> QASet:
        scores.check_labelled(qa_set := data_prep.read(name, data_dir=data_dir))
        return qa_set

    def check_scorable(self, dataset: QASet) -> None:
        scores.check_scorable(dataset)

    def subset(self, dataset: QASet, numbers: Iterable[int]) -> QASet:
        return dataclasses.replace(dataset, examples=tuple(dataset[number] for number in numbers))

    def describe(self, dataset: QASet) -> dict[str, Any]:
        return {"answer_mode": dataset.answer_mode, "paper_set": catalog.paper_set(dataset)}

    def suited(self, spec: ModelSpec, stages: Sequence[Sequence[tuple[str, Any]]]) -> ModelSpec:
        return dataclasses.replace(spec, styles=())

    def teaches_no_answer(self, dataset: QASet) -> bool:
        return any(example.is_unanswerable for example in dataset)

    def windows(
        self, spec: ModelSpec, tokenizer: Tokenizer, dataset: QASet, name: str, weights: Sequence[float], tally: Tally
    ) -> list[list[Window]]:
        return tokenizer.training_windows(dataset, tally, weights)

    def figures(self, model: Model, dataset: QASet) -> dict[str, float]:
        """With the F1 of each kind of question that the set has, and how many questions each rests on."""
        summary = answers.summary_of(model, dataset)
        kinds = summary["by_kind"] | {"past_first_window": summary["by_window"]["later"]}
        found = {"em": summary["em"], "f1": summary["f1"], "questions": summary["questions"]}
        for kind, means in kinds.items():
            found |= {f"f1_{kind}": means["f1"], f"questions_{kind}": means["questions"]}
        return {name: value for name, value in found.items() if value is not None}

    def to_decode(self, model: Model, examples: Any) -> tuple[list[Window], Decode]:
        questions = model.tokenizer.windows(data_prep.read(examples), Tally())

        def decode(outputs: Mapping[Window, PerToken]) -> list[Any]:
            found = (model.reading_of(own, [outputs[w] for w in own], model.origin.abstains, 1) for own in questions)
            return [reading.candidates[0].answers for reading in found]

        return [window for own in questions for window in own], decode


def _is_whole(corpus: Corpus | None) -> bool:
    """Whether all its mentions are marked. One such as GAP, in which a few are judged, has no idea of a mention."""
    return corpus is None or not any(document.judged for document in corpus)


class _Documents:
    unit = "stretches"

    def read(self, name: Any, data_dir: PathLike | None) -> Corpus:
        return corpora.read(name, data_dir)

    def check_scorable(self, dataset: Corpus) -> None:
        conll.check_scorable(dataset)

    def subset(self, dataset: Corpus, numbers: Iterable[int]) -> Corpus:
        return dataclasses.replace(dataset, documents=tuple(dataset[number] for number in numbers))

    def describe(self, dataset: Corpus) -> dict[str, Any]:
        return {"answer_mode": "clusters", "paper_set": None}

    def suited(self, spec: ModelSpec, stages: Sequence[Sequence[tuple[str, Any]]]) -> ModelSpec:
        """`spec.styles` are those of the model that it starts from."""
        whole = [[name for name, corpus in stage if _is_whole(corpus)] for stage in stages]
        styles = tuple(dict.fromkeys([*spec.styles, *(name for names in whole for name in names)]))
        if not 0 < len(styles) <= heads.MOST_STYLES:
            raise InputError(
                f"A resolver learns what a mention is from 1 to {heads.MOST_STYLES} wholly marked corpora, and this "
                f"one would have {len(styles)}. Those that are marked alike can be prepared as one."
            )
        if (mentions := spec.decoding.mentions or (whole[-1] or styles)[0]) not in styles:
            raise InputError(f"decoding.mentions is {mentions!r}, but must be one of {', '.join(styles)}.")
        return dataclasses.replace(spec, styles=styles, decoding=dataclasses.replace(spec.decoding, mentions=mentions))

    def teaches_no_answer(self, dataset: Corpus) -> bool:
        return True

    def windows(
        self, spec: ModelSpec, tokenizer: Tokenizer, dataset: Corpus, name: str, weights: Sequence[float], tally: Tally
    ) -> list[list[Window]]:
        style = spec.styles.index(name if name in spec.styles else spec.decoding.mentions)
        passages = tokenizer.passages([document.text for document in dataset], unwrap=True)
        template, marks_groups = tokenizer.template.without_question(), any(document.groups for document in dataset)
        found = []
        for document, weight in zip(dataset, weights or [1.0] * len(dataset), strict=True):
            if document.judged and not any(corefers for *_, corefers in document.judged):
                tally.add("left_out_no_candidate_is_right", f"id {document.id}")
            elif len(passage := passages[document.text]):
                labels = stretches.labels(document, passage, marks_groups, tally)
                whole = stretches.Stretch(
                    np.zeros(0, np.int32), passage, template, weight=weight, style=style, labels=labels
                )
                found += stretches.for_training(whole, spec.windows)
        return found

    def figures(self, model: Model, dataset: Corpus) -> dict[str, float]:
        summary = conll.summarize(dataset, clusters.clustered(model, dataset)["clusters"])
        by_metric = {"muc": summary["muc"], "b_cubed": summary["b_cubed"], "ceaf_e": summary["ceaf_e"]}
        found = {"f1": summary["conll_f1"], "documents": summary["documents"]}
        return found | {f"f1_{name}": figures["f1"] for name, figures in by_metric.items()}

    def to_decode(self, model: Resolver, examples: Any) -> tuple[list[Window], Decode]:
        texts = list(map(model.parts, model.passages((each.text for each in self.read(examples, None)), unwrap=True)))

        def decode(outputs: Mapping[Window, PerToken]) -> list[Any]:
            for part in itertools.chain(*texts):
                part.clusterer.add(part.mentions(outputs[part.window]))
            return [[list(cluster.mentions) for cluster in parts[0].clusterer.clustering()] for parts in texts]

        return [part.window for parts in texts for part in parts], decode


def of(reader: str) -> Material:
    return _Documents() if reader == tasks.RESOLVER else _Questions()
