"""A resolver on its devices. It reads each text once, and many short ones together."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from corefqa_jax.core.batching.passage import Passage, Range
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.core.resolver import clusters, stretches, words
from corefqa_jax.core.resolver.clusters import Clusterer, Clustering
from corefqa_jax.inference.model import Model, OnProgress, Reading, anaphor_of
from data_prep.common import progress
from data_prep.common.locations import Path
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import QASet

_CHARACTERS_AT_ONCE, _TOKENS_AT_ONCE = 200_000, 2**15
"""So many are tokenised together, and so many packed into rows: enough to fill those, and soon done."""


class Part(NamedTuple):
    """A window of a text, with what is needed to take in its outputs."""

    window: Window
    share: Range
    features: PerToken
    asked: Collection[Range]
    clusterer: Clusterer

    def mentions(self, outputs: PerToken) -> clusters.Mentions:
        return clusters.found_in(self.window, self.share, outputs, self.features, self.asked)


def _lots(items: Iterable, size_of: Callable[..., int], enough: int) -> Iterator[list]:
    lot, size = [], 0
    for item in items:
        lot.append(item)
        if (size := size + size_of(item)) >= enough:
            yield lot
            lot, size = [], 0
    if lot:
        yield lot


class Resolver(Model):
    def with_mentions(self, style: str) -> "Resolver":
        """The same weights, with another of its training corpora's idea of a mention."""
        if style not in self.spec.styles:
            raise InputError(f"{self.origin.name} knows the mentions of {', '.join(self.spec.styles)}, not {style!r}.")
        decoding = dataclasses.replace(self.spec.decoding, mentions=style)
        other = dataclasses.replace(self, spec=dataclasses.replace(self.spec, decoding=decoding))
        vars(other)["_forward"] = self._forward
        return other

    def parts(self, passage: Passage, asked: Collection[Range] = ()) -> list[Part]:
        style = self.spec.styles.index(self.spec.decoding.mentions)
        text = Question(np.zeros(0, np.int32), passage, self.tokenizer.template.without_question(), style=style)
        windows, features = stretches.cut(text, self.spec.answer_windows), words.features(passage)
        part = functools.partial(Part, features=features, asked=asked, clusterer=Clusterer(passage, asked))
        return list(map(part, windows, stretches.shares(windows)))

    def clustered(self, parts: Iterable[Part], on_progress: OnProgress) -> Iterator[Clusterer]:
        """Each text's, as soon as it has had its last window."""
        for lot in _lots(parts, lambda part: len(part.window), _TOKENS_AT_ONCE):
            of_window, found = {part.window: part for part in lot}, {}
            for window, outputs in self.outputs(list(of_window)):
                found[window] = of_window[window].mentions(outputs)
                passage, (start, end) = window.question.passage, of_window[window].share
                size = max(len(passage), 1)
                on_progress(len(passage.text) * end // size - len(passage.text) * start // size)
            for part in lot:
                part.clusterer.add(found.pop(part.window))
                if part.window.end == len(part.window.question.passage):
                    yield part.clusterer

    def passages(self, texts: Iterable[str], unwrap: bool) -> Iterator[Passage]:
        for lot in _lots(texts, lambda text: len(text) + 1, _CHARACTERS_AT_ONCE):
            yield from map(self.tokenizer.passages(lot, unwrap).__getitem__, lot)

    def clusterings(
        self, texts: Iterable[str], on_progress: OnProgress = lambda _: None, unwrap: bool = False
    ) -> Iterator[Clustering]:
        parts = (part for passage in self.passages(texts, unwrap) for part in self.parts(passage))
        return (each.clustering() for each in self.clustered(parts, on_progress))

    def _antecedents(self, anaphors: dict[str, list[Range]], label: str) -> dict[tuple[str, Range], clusters.Options]:
        """For the anaphors of each text."""
        passages = list(self.passages(anaphors, unwrap=True))
        tokens = [{anaphor: each.tokens_of(anaphor) for anaphor in anaphors[each.text]} for each in passages]
        parts = (
            part
            for passage, own in zip(passages, tokens, strict=True)
            for part in self.parts(passage, set(filter(None, own.values())))
        )
        found: dict[tuple[str, Range], clusters.Options] = {}
        with progress.bar(label, sum(map(len, anaphors)), "character", delay=3, unit_scale=True) as bar:
            for text, own, clusterer in zip(anaphors, tokens, self.clustered(parts, bar.update), strict=True):
                options = clusterer.antecedents
                found |= {(text, anaphor): options.get(span or (0, 0), []) for anaphor, span in own.items()}
        return found

    def readings(self, qa_set: QASet, tally: Tally, may_abstain: bool, top: int, unwrap: bool) -> list[Reading]:
        asked: list[Range] = []
        by_text = collections.defaultdict(list)
        for example in qa_set:
            if not (anaphor := anaphor_of(example)):
                raise InputError(
                    f"{self.origin.name} is a resolver, and answers only questions that mark an anaphor of their "
                    f"passage, which {example.question!r:.80} does not. Use a reader, such as `ready`."
                )
            asked.append(anaphor)
            by_text[example.passage].append(anaphor)
        antecedents, readings = self._antecedents(by_text, Path(qa_set.name).name), []
        for example, anaphor in zip(qa_set, asked, strict=True):
            options: Sequence[tuple[tuple[Span, ...], float]] = [
                (tuple(Span(example.passage[start:end], start, end, probability) for start, end in names), probability)
                for names, probability in antecedents[example.passage, anaphor]
                if names or may_abstain
            ]
            readings.append(self.reading_of_anaphor(example, options or [((), 0.0)], may_abstain, top))
        return readings
