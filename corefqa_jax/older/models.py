"""Stored models with shared layers or a linker's head. They answer as they did, a window at a time."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from corefqa_jax.core import network
from corefqa_jax.core.batching import rows
from corefqa_jax.core.batching.passage import Range
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.core.network import Params
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.core.resolver.clusters import Clustering
from corefqa_jax.inference import asking_pronouns
from corefqa_jax.inference.model import Model, OnProgress, Reading, anaphor_of
from corefqa_jax.older import bridge, entities, linker, shared_layers
from corefqa_jax.older.linker import Pointed
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.storage.models import StoredModel
from corefqa_jax.storage.tokens import Tokenizer
from data_prep.common.tally import Tally
from data_prep.coref import mentions
from data_prep.example import QASet

_lower = jax.jit(shared_layers.lower, static_argnums=(0, 1))


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _forward(spec: ModelSpec, shared: int, points: bool, params: Params, inputs: Rows, states: Any) -> PerToken:
    whole = network.module(spec, {name: params[name] for name in network.shapes(spec)})
    with network.precision(spec):
        if shared:
            hidden = shared_layers.upper(spec, shared, params, inputs, states)
        else:
            hidden = whole.encoder(whole.encoder.embed(inputs), inputs, None, False)
        heads: Any = whole.heads
        return heads.antecedents(hidden.mean, inputs) if points else heads(hidden, inputs, None)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class _Retired(Model):
    retired: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def description(self) -> dict[str, Any]:
        return super().description | {"retired": dict(self.retired)}

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        spec, shared = devices.for_answers(self.spec, self.mesh), self.retired.get("shared_layers", 0)
        with jax.set_mesh(self.mesh):
            return jax.device_get(function(spec, shared, *arguments))

    def _shape(self, tokens: int) -> tuple[int, int]:
        longest = self.retired.get("upper_length") or self.spec.windows.length
        return sharding.row_shards(self.mesh), devices.row_length(self.mesh, tokens, longest)

    def _encode(self, text: shared_layers.Text) -> np.ndarray:
        inputs = shared_layers.as_rows(text, self._shape(len(text.ids)))
        return self._run(_lower, dict(self.params), inputs)[0, : len(text.ids)]

    def outputs(self, windows: Sequence[Window], points: bool = False) -> Iterator[tuple[Window, PerToken]]:
        passage, of_passage = None, np.zeros(0)
        for window in windows:
            question, shape, states = window.question, self._shape(len(window)), None
            if self.retired.get("shared_layers"):
                if question.passage is not passage:
                    passage = question.passage
                    of_passage = shared_layers.passage_states(self._encode, question, self.spec.windows)
                own = shared_layers.window_states(
                    window, shared_layers.question_states(self._encode, question), of_passage
                )
                states = rows.laid_out([[window]], shape, {window: own}.__getitem__)["states"]
            found = self._run(_forward, points, dict(self.params), rows.inputs([[window]], shape), states)
            yield from rows.unpack([[window]], found)


class _Linker(_Retired):
    def _pointed(self, text: str, anaphors: Sequence[Range]) -> list[Pointed]:
        passage = self.tokenizer.passages([text], unwrap=True)[text]
        by_stretch, found = collections.defaultdict(list), dict.fromkeys(anaphors, Pointed((), 1.0))
        for anaphor in anaphors:
            if tokens := passage.tokens_of(anaphor):
                stretch = linker.stretch_around(tokens[1] - 1, len(passage), self.spec.windows)
                by_stretch[stretch].append((anaphor, tokens[1] - 1 - stretch[0]))
        for (start, end), own in by_stretch.items():
            question = Question(np.zeros(0, np.int32), passage.part((start, end)), self.tokenizer.template)
            ((window, logits),) = self.outputs([Window(question, 0, end - start)], points=True)
            found |= {anaphor: linker.likeliest(window, logits, token) for anaphor, token in own}
        return [found[anaphor] for anaphor in anaphors]

    def clusterings(self, texts: Iterable[str], on_progress: OnProgress = lambda _: None) -> Iterator[Clustering]:
        for text in texts:
            pronouns = mentions.third_person_places(text)
            pointed = dict(zip(pronouns, self._pointed(text, pronouns), strict=True))
            on_progress(len(text))
            yield asking_pronouns.clustering(
                text, dict(zip(pronouns, entities.antecedents(text, pointed), strict=True))
            )

    def readings(self, qa_set: QASet, tally: Tally, may_abstain: bool, top: int, unwrap: bool) -> list[Reading]:
        anaphors = list(map(anaphor_of, qa_set))
        by_text: dict[str, list[Range]] = collections.defaultdict(list)
        for example, anaphor in zip(qa_set, anaphors, strict=True):
            by_text[example.passage] += [anaphor] if anaphor else []
        pointed = {text: iter(self._pointed(text, own)) for text, own in by_text.items() if own}
        plain = tuple(example for example, anaphor in zip(qa_set, anaphors, strict=True) if not anaphor)
        others = iter(super().readings(dataclasses.replace(qa_set, examples=plain), tally, may_abstain, top, True))
        found = []
        for example, anaphor in zip(qa_set, anaphors, strict=True):
            if not anaphor:
                found.append(next(others))
                continue
            spans, none = next(pointed[example.passage])
            options: list[tuple[tuple[Span, ...], float]] = [((span,), span.score) for span in linker.ranked(spans)]
            if may_abstain or not options:
                options.insert(0 if none > 0.5 else len(options), ((), none))
            found.append(self.reading_of_anaphor(example, options, may_abstain, top))
        return found


def load(stored: StoredModel, mesh: Mesh) -> Model:
    spec, retired = stored.spec, stored.retired
    learning, frozen = network.learning_shapes(spec), network.frozen_shapes(spec)
    if retired.get("bridge"):
        learning |= bridge.shapes(spec.architecture.width)
    if shared := retired.get("shared_layers"):
        frozen = shared_layers.as_stored(frozen, shared)
    params = shared_layers.restacked(stored.read(mesh, learning, frozen))
    tokenizer = Tokenizer(stored.encoder.tokenizer, spec, row_length=retired.get("upper_length", 0))
    kind = _Linker if retired.get("linker") else _Retired
    return kind(spec, params, tokenizer, mesh, stored.origin, scales=stored.scales, retired=retired)
