"""A document as windows, and as the stretches of a few windows that the resolver trains on, with their targets."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from corefqa_jax.core.batching.passage import Passage, Range
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.core.recipe import ModelSpec, Windows
from corefqa_jax.core.resolver import words
from corefqa_jax.core.resolver.heads import LONGEST
from data_prep.common.tally import Tally
from data_prep.coref.annotated import Annotated
from data_prep.coref.mentions import kind_of_text

_MOST_GROUPS = 31
"""In one stretch. A mention has a bit for each, which says whether it is a member."""
_CONJUNCTION = re.compile(r",? (and|&) |, ")


class Labels(NamedTuple):
    """A document's annotation, in tokens.

    Attributes:
        clusters: The number of each mention's cluster, from 1.
        members: For the cluster of each group, the clusters of its members.
        unsure: The tokens that may end a mention which is not marked.
        is_complete: False where, as in GAP, only a few mentions were judged.
        marks_groups: Whether its corpus marks split antecedents.
    """

    clusters: Mapping[Range, int]
    members: Mapping[int, Sequence[int]]
    features: PerToken
    unsure: np.ndarray
    is_complete: bool
    marks_groups: bool


@dataclasses.dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Stretch(Question):
    """Some windows of a document, whose whole text is the passage."""

    labels: Labels


def cut(document: Question, windowing: Windows) -> list[Window]:
    """As few windows as overlap by enough, all of one length."""
    size, overlap = len(document.passage), windowing.overlap
    room = windowing.length - len(document.template)
    if size <= room:
        return [Window(document, 0, size)]
    count = math.ceil((size - overlap) / (room - overlap))
    length = math.ceil((size - overlap) / count) + overlap
    starts = (index * (size - length) // (count - 1) for index in range(count))
    return [Window(document, start, start + length) for start in starts]


def shares(windows: Sequence[Window]) -> list[Range]:
    """The tokens at which each window's mentions start. Neighbours part in the middle of their overlap."""
    middles = ((one.end + other.start) // 2 for one, other in itertools.pairwise(windows))
    return list(itertools.pairwise([windows[0].start, *middles, windows[-1].end]))


def _coordinations(text: str, clusters: Mapping[Range, int]) -> Iterator[tuple[int, list[int]]]:
    """The mentions such as "Ada and Bo" that are made of other mentions, which are then their members."""
    ends_from: dict[int, list[int]] = {}
    for start, end in clusters:
        ends_from.setdefault(start, []).append(end)
    for (start, end), number in clusters.items():
        if " and " not in text[start:end]:
            continue
        parts, at = [], start
        while inner := [each for each in ends_from.get(at, ()) if each <= end and (at, each) != (start, end)]:
            parts.append(clusters[at, max(inner)])
            if max(inner) == end and len(parts) > 1:
                yield number, parts
            if not (conjunction := _CONJUNCTION.match(text, max(inner), end)):
                break
            at = conjunction.end()


def labels(document: Annotated, passage: Passage, marks_groups: bool, tally: Tally) -> Labels:
    features = words.features(passage)
    in_characters = {mention: number for number, cluster in enumerate(document.clusters, 1) for mention in cluster}
    visible = np.flatnonzero(passage.visible)
    starts, ends, clusters = passage.starts[visible], passage.ends[visible], {}
    for (start, end), number in in_characters.items():
        own = visible[np.searchsorted(ends, start, "right") : np.searchsorted(starts, end)]
        if len(own) and own[-1] - own[0] < LONGEST:
            clusters[int(own[0]), int(own[-1]) + 1] = number
        else:
            tally.add(f"mentions_of_over_{LONGEST}_tokens_left_out")
    members: dict[int, Sequence[int]] = dict(_coordinations(document.text, in_characters))
    members |= {group + 1: [part + 1 for part in parts] for group, parts in document.groups}

    unsure = np.zeros(len(passage), bool)
    for pronoun, name, corefers in document.judged:
        if corefers and (tokens := passage.tokens_of(name)):
            occurrences = passage.occurrences(document.text[slice(*name)], (0, len(passage)))
            short = (span for span in occurrences if span[1] - span[0] <= LONGEST)
            clusters = dict.fromkeys(short, in_characters[pronoun]) | clusters
            unsure |= np.isin(features["last_word"], features["last_word"][slice(*tokens)])
    return Labels(clusters, members, features, unsure, not document.judged, marks_groups)


def for_training(document: Stretch, windowing: Windows) -> list[list[Window]]:
    windows, most = cut(document, windowing), windowing.most
    runs = [(dataclasses.replace(document), windows[at : at + most]) for at in range(0, len(windows), most)]
    return [[Window(stretch, window.start, window.end) for window in run] for stretch, run in runs]


def targets(spec: ModelSpec, windows: Sequence[Window]) -> list[PerToken]:
    """Beside `words.features`, these are by a span's start and length: [T, LONGEST].

    `cluster` is 0 where no mention is marked. `kind` is that of its words. `group` numbers the groups of the stretch
    from 1, and `member_of` has a bit for each. Spans are `allowed` to be mentions if they are whole words.
    """
    stretch = windows[0].question
    assert isinstance(stretch, Stretch)
    known, passage = stretch.labels, stretch.passage
    inside = {span: number for span, number in known.clusters.items() if windows[0].start <= span[0] < windows[-1].end}
    groups = list(dict.fromkeys(number for number in inside.values() if number in known.members))[:_MOST_GROUPS]

    made: list[PerToken] = []
    for window, share in zip(windows, shares(windows), strict=True):
        own = {name: in_window(window, values) for name, values in known.features.items()}
        cluster, kind, group, member_of = np.zeros((4, len(window), LONGEST), np.int32)
        for span, number in inside.items():
            if share[0] <= span[0] < share[1] and window.holds(span):
                at = window.positions_of(span)[0], span[1] - span[0] - 1
                cluster[at], kind[at] = number, kind_of_text(passage.text[slice(*passage.characters_of(span))])
                group[at] = groups.index(number) + 1 if number in groups else 0
                member_of[at] = sum(1 << bit for bit, each in enumerate(groups) if number in known.members[each])
        # Some corpora skip pronouns, but "he" and "she" always refer to someone.
        is_one_word = own["through"][:, None] == by_end(own["through"])
        is_he_or_she = is_one_word & by_end(np.isin(own["pronoun"], (words.HE, words.SHE)))
        is_sure = ~is_he_or_she & ~by_end(in_window(window, known.unsure))
        own["allowed"] = (candidates(window, share, own) & is_sure) | (cluster > 0)
        own["is_complete"] = np.full(len(window), known.is_complete)
        own["marks_groups"] = np.full(len(window), known.marks_groups)
        made.append(own | {"cluster": cluster, "kind": kind, "group": group, "member_of": member_of})
    return made


def in_window(window: Window, values: np.ndarray) -> np.ndarray:
    """A value for each of the window's tokens, from one for each of the text's. Special tokens get 0."""
    own = np.zeros(len(window), values.dtype)
    own[window.passage_slice] = values[window.start : window.end]
    return own


def by_end(values: np.ndarray) -> np.ndarray:
    """[T] -> [T, LONGEST]: the value at the last token of each span."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, (0, LONGEST - 1)), LONGEST)


def candidates(window: Window, share: Range, features: PerToken) -> np.ndarray:
    """[T, LONGEST]: the spans of whole words that start in the window's share."""
    starts = np.zeros(len(window), bool)
    starts[slice(*window.positions_of(share))] = True
    return (starts & features["opens"])[:, None] & by_end(features["closes"])
