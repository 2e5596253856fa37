"""From the heads' outputs, window by window, to a text's clusters.

A mention joins the entity whose mentions together are likeliest as its antecedent. It is compared with the recent
mentions and with one mention of each earlier entity, up to a limit, so time and memory grow with the length alone.
"""

import collections
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from corefqa_jax.core.batching.passage import Passage, Range
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.resolver import naming, pairs, stretches
from corefqa_jax.core.resolver.loss import MENTIONS_A_TOKEN
from corefqa_jax.core.resolver.pairs import Mentions

_LEAST_LOGIT = -2.0
"""Of a span that is weighed as a mention. Below 0, it is kept only if it is linked."""
_RECENT, _MOST_SUMMARIES = 384, 512
_PRONOUN_REACH = 800
"""In tokens. Training never shows a pronoun much more."""
_LEAST_GROUP = 0.5
_MOST_OPTIONS = 20


class Cluster(NamedTuple):
    """One entity.

    Attributes:
        mentions: Characters, in text order. There may be only one.
        scores: For each mention, the probability that it belongs here.
        name: Its best name or description; None if it has only pronouns.
        members: For a group such as "they", the numbers of the clusters that it stands for.
        members_score: The probability that it stands for just those.
    """

    mentions: tuple[Range, ...]
    scores: tuple[float, ...]
    name: Range | None
    members: tuple[int, ...] = ()
    members_score: float = 0.0


Clustering = list[Cluster]
Options = list[tuple[tuple[Range, ...], float]]
"""What a mention may refer to, the likeliest first: each a name, or none, with its probability."""


def found_in(window: Window, share: Range, outputs: PerToken, features: PerToken, asked: Collection[Range]) -> Mentions:
    """The window's likely mentions in order, of which none crosses a likelier one. Those `asked` about are sure."""
    own = {name: stretches.in_window(window, values) for name, values in features.items()}
    logits = np.where(stretches.candidates(window, share, own), outputs["mention"], -np.inf)
    for start, end in asked:
        if share[0] <= start < share[1] and window.holds((start, end)) and end - start <= logits.shape[1]:
            logits[window.positions_of((start, end))[0], end - start - 1] = np.inf
    first, more = np.nonzero(logits > _LEAST_LOGIT)
    best = np.argsort(-logits[first, more], kind="stable")[: int(2 * MENTIONS_A_TOKEN * len(window))]
    first, last = first[best], (first + more)[best]
    crosses = (first[:, None] < first) & (first <= last[:, None]) & (last[:, None] < last)
    kept = ~np.tril(crosses | crosses.T).any(-1)
    order = np.lexsort((-last[kept], first[kept]))
    return pairs.mentions({**outputs, "mention": logits}, own, first[kept][order], last[kept][order])


def _probabilities(new: Mentions, others: Mentions) -> np.ndarray:
    """[new, others + 1]: of each antecedent, and last of none."""
    logits = np.zeros((len(new.first), len(others.first) + 1), np.float32)
    is_pronoun = new.pronoun > 0
    for scorer, chosen in ((pairs.PRONOUN, is_pronoun), (pairs.NOMINAL, ~is_pronoun)):
        logits[chosen, :-1] = pairs.scores(scorer, new.take(chosen), others)
    too_far = is_pronoun[:, None] & (new.first[:, None] - others.last > _PRONOUN_REACH)
    logits[:, :-1][too_far | ~pairs.may_be_antecedent(new, others)] = -np.inf
    return softmax(logits, -1)


class Clusterer:
    """It takes a text's windows in order. An entity's number is that of one of its mentions."""

    def __init__(self, passage: Passage, asked: Collection[Range] = ()) -> None:
        self._passage, self._asked = passage, asked
        self._found: list[tuple[Range, int, float, bool]] = []
        """Each mention's characters, its entity, the probability of that, and whether it stands even alone."""
        self._members: dict[int, tuple[list[int], float]] = {}
        self._votes: dict[Range, tuple[dict[int, float], float]] = {}
        """For those asked about: the probability of the likelier entities, and of none."""
        self._memory: Mentions | None = None
        self._entities, self._ranks = np.zeros((2, 0), int)
        """Of the mentions in memory."""

    def add(self, new: Mentions) -> None:
        if not (count := len(new.first)):
            return
        others = self._memory.followed_by(new) if self._memory else new
        probabilities, known = _probabilities(new, others), len(self._entities)
        # Within a window, entities are counted from 0, so that their votes fit a short array.
        numbers, labels = np.unique(np.append(self._entities, len(self._found) + np.arange(count)), return_inverse=True)
        for index in np.flatnonzero(probabilities[:, -1] < 0.5).tolist():
            votes, own = np.bincount(labels, probabilities[index, :-1]), labels[known + index]
            # Only pronouns that pointed ahead at it share its label yet, and they say nothing of its antecedent.
            none, votes[own] = probabilities[index, -1] + votes[own], 0
            if votes.max() > none:
                labels[labels == own] = votes.argmax()
        entities = numbers[labels]

        is_first = np.isin(np.arange(known, len(labels)), np.unique(labels, return_index=True)[1])
        scores = (probabilities[:, :-1] * (labels[known:, None] == labels)).sum(-1)
        scores += probabilities[:, -1] * (is_first & (new.pronoun == 0))
        spans = list(zip(new.first.tolist(), (new.last + 1).tolist(), strict=True))
        characters = list(map(self._passage.characters_of, spans))
        stands = new.log_probability > np.log(0.5)
        self._found += zip(characters, entities[known:].tolist(), scores.tolist(), stands.tolist(), strict=True)
        for index in np.flatnonzero(is_first & (expit(new.group) > _LEAST_GROUP)).tolist():
            self._find_members(new.take([index]), entities[known + index], others, entities)
        for index in (index for index, span in enumerate(spans) if span in self._asked):
            votes = np.bincount(labels, probabilities[index, :-1])
            likeliest = {int(numbers[label]): float(votes[label]) for label in np.argsort(-votes)[:_MOST_OPTIONS]}
            self._votes[spans[index]] = likeliest, float(probabilities[index, -1])
        self._remember(others, entities, [naming.rank(self._passage.text, each) for each in characters])

    def _find_members(self, group: Mentions, own: int, others: Mentions, entities: np.ndarray) -> None:
        allowed = pairs.may_be_member(group, others)[0] & (entities != own) & (others.log_probability > np.log(0.5))
        allowed &= group.first - others.last <= _PRONOUN_REACH
        numbers, labels = np.unique(entities[allowed], return_inverse=True)
        odds = np.bincount(labels, np.exp(pairs.scores(pairs.MEMBER, group, others)[0, allowed].astype(float)))
        if (odds > 1).sum() > 1:
            sure = np.maximum(odds, 1) / (1 + odds)
            self._members[own] = numbers[odds > 1].tolist(), float(expit(group.group[0]) * sure.prod())

    def _remember(self, mentions: Mentions, entities: np.ndarray, new_ranks: list[int]) -> None:
        """Keeps the recent mentions, and of the others each entity's first name or description."""
        ranks, old = np.append(self._ranks, new_ranks), max(len(entities) - _RECENT, 0)
        best_first = np.argsort(-ranks[:old], kind="stable")
        summaries = best_first[np.unique(entities[best_first], return_index=True)[1]]
        summaries = summaries[ranks[summaries] > 0]
        # If there are too many, descriptions go before names, and those that are out of use before those in use.
        in_use = np.isin(entities[summaries], entities[old:])
        summaries = summaries[np.lexsort((summaries, ranks[summaries] > 1, in_use))][-_MOST_SUMMARIES:]
        kept = np.append(np.sort(summaries), np.arange(old, len(entities)))
        self._memory = mentions.take(kept) if old else mentions
        self._entities, self._ranks = entities[kept], ranks[kept]

    def _by_entity(self) -> dict[int, list[tuple[Range, float]]]:
        found: dict[int, list[tuple[Range, float]]] = collections.defaultdict(list)
        standing = set(self._members)
        for mention, entity, score, stands in self._found:
            if stands or found[entity]:
                standing.add(entity)
            found[entity].append((mention, score))
        return {entity: own for entity, own in found.items() if entity in standing}

    def clustering(self) -> Clustering:
        found, clusters = self._by_entity(), []
        numbers = {entity: number for number, entity in enumerate(found)}
        for entity, own in found.items():
            mentions, scores = zip(*own, strict=True)
            members, sure = self._members.get(entity, ([], 0.0))
            name = naming.best_name(self._passage.text, mentions)
            clusters.append(Cluster(mentions, scores, name, tuple(numbers[each] for each in members), sure))
        return clusters

    def antecedents(self) -> dict[Range, Options]:
        """For the tokens of each mention that was asked about."""
        by_entity, answers = self._by_entity(), {}
        for span, (votes, none) in self._votes.items():
            anaphor = self._passage.characters_of(span)
            options: dict[tuple[Range, ...], float] = {(): none}
            for entity, probability in votes.items():
                others = [mention for mention, _ in by_entity.get(entity, ()) if mention != anaphor]
                name = naming.best_name(self._passage.text, others) if others else None
                key = (name,) if name else ()
                options[key] = options.get(key, 0.0) + probability
            answers[span] = sorted(options.items(), key=lambda option: -option[1])
        return answers
