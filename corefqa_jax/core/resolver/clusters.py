"""From the heads' outputs, window by window, to a text's clusters.

A mention joins the entity whose mentions together are likeliest as its antecedent. It is compared with the recent
mentions and with one mention of each earlier entity, up to a limit, so time and memory grow with the length alone.
"""

import collections
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from corefqa_jax.core.batching.passage import Passage, Range
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.resolver import links, naming, pairs, stretches, words
from corefqa_jax.core.resolver.loss import MENTIONS_A_TOKEN
from corefqa_jax.core.resolver.pairs import Mentions

_LEAST_LOGIT = -3.0
"""Of a span that is weighed as a mention. Below 0, it is kept only if it is linked."""
_RECENT, _MOST_SUMMARIES = 384, 512
_PRONOUN_REACH = 512
"""In tokens. Training never shows a pronoun much more."""
_LEAST_GROUP = 0.5
_LEAST_SECOND_MEMBER = 1e-3
"""In odds. Below it, "they" more likely means people whom the text does not name."""


class Cluster(NamedTuple):
    """One entity.

    Attributes:
        mentions: Characters, in text order. There may be only one.
        scores: For each mention, the probability that it belongs here.
        name: Its best name or description; None if it has only pronouns.
        members: For a group such as "they", the numbers of the clusters that it stands for.
        members_score: The probability that it stands for just those.
        links: For each pronoun that has one, its antecedent with the probability of that. Without it, all take `name`.
    """

    mentions: tuple[Range, ...]
    scores: tuple[float, ...]
    name: Range | None
    members: tuple[int, ...] = ()
    members_score: float = 0.0
    links: Mapping[Range, tuple[Range, float]] | None = None


Clustering = list[Cluster]
Options = list[tuple[tuple[Range, ...], float]]
"""What a mention may refer to, the likeliest first: each a name, or none, with its probability."""


class _Found(NamedTuple):
    """A mention's characters, its entity, the probability of that, and its own probability as a mention."""

    mention: Range
    entity: int
    score: float
    probability: float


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
        self._found: list[_Found] = []
        self._links: dict[Range, tuple[Range, float]] = {}
        self._members: dict[int, tuple[list[int], float]] = {}
        self.antecedents: dict[Range, Options] = {}
        """For the tokens of each mention that was asked about."""
        self._memory: Mentions | None = None
        self._entities, self._ranks = np.zeros((2, 0), int)
        self._names: list[Range | None] = []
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
        scores += probabilities[:, -1] * is_first  # Also for a pronoun, since a group's first "they" has no antecedent.
        spans = list(zip(new.first.tolist(), (new.last + 1).tolist(), strict=True))
        characters = list(map(self._passage.characters_of, spans))
        fields = characters, entities[known:].tolist(), scores.tolist(), np.exp(new.log_probability).tolist()
        self._found += map(_Found, *fields)
        for index in np.flatnonzero(is_first & (expit(new.group) > _LEAST_GROUP)).tolist():
            self._find_members(new.take([index]), entities[known + index], others, entities)

        text = self._passage.text
        ranks = np.append(self._ranks, [naming.rank(text, each) for each in characters])
        names, options = links.named(text, self._names, characters, ranks, probabilities)
        for index, (span, name, own) in enumerate(zip(spans, names[known:], options, strict=True)):
            if name and ranks[known + index] == naming.PRONOUN:
                self._links[characters[index]] = name, own[name]
            if span in self._asked:
                listed: Options = [((), float(probabilities[index, -1])), *(((n,), p) for n, p in own.items())]
                if new.pronoun[index] == words.THEY and (group := self._group(entities[known + index])):
                    sure = group[1] * float(scores[index])
                    listed = [(group[0], sure), *((other, p * (1 - sure)) for other, p in listed)]
                self.antecedents[span] = sorted(listed, key=lambda option: -option[1])
        self._remember(others, entities, ranks, names)

    def _group(self, entity: int) -> tuple[tuple[Range, ...], float] | None:
        """Its members' names so far and their probability, if each has a name and it has none itself."""
        if entity not in self._members:
            return None
        members, sure = self._members[entity]
        own, *names = (
            naming.best_name(self._passage.text, [found.mention for found in self._found if found.entity == each])
            for each in (entity, *members)
        )
        return (tuple(sorted(filter(None, names))), sure) if all(names) and not own else None

    def _find_members(self, group: Mentions, own: int, others: Mentions, entities: np.ndarray) -> None:
        allowed = pairs.may_be_member(group, others)[0] & (entities != own) & (others.log_probability > np.log(0.5))
        allowed &= group.first - others.last <= _PRONOUN_REACH
        numbers, labels = np.unique(entities[allowed], return_inverse=True)
        odds = np.bincount(labels, np.exp(pairs.scores(pairs.MEMBER, group, others)[0, allowed].astype(float)))
        if (odds > _LEAST_SECOND_MEMBER).sum() < 2:
            return
        # A group has at least two members. If the second is in doubt, it is taken as an even chance.
        members = np.sort(np.argsort(-odds)[: max((odds > 1).sum(), 2)])
        odds[members] = np.maximum(odds[members], 1)
        sure = np.maximum(odds, 1) / (1 + odds)
        self._members[own] = numbers[members].tolist(), float(expit(group.group[0]) * sure.prod())

    def _remember(self, mentions: Mentions, entities: np.ndarray, ranks: np.ndarray, names: list[Range | None]) -> None:
        """Keeps the recent mentions, and of the others each entity's first name or description."""
        old = max(len(entities) - _RECENT, 0)
        best_first = np.argsort(-ranks[:old], kind="stable")
        summaries = best_first[np.unique(entities[best_first], return_index=True)[1]]
        summaries = summaries[ranks[summaries] > 0]
        # If there are too many, descriptions go before names, and those that are out of use before those in use.
        in_use = np.isin(entities[summaries], entities[old:])
        summaries = summaries[np.lexsort((summaries, ranks[summaries] > 1, in_use))][-_MOST_SUMMARIES:]
        kept = np.append(np.sort(summaries), np.arange(old, len(entities)))
        self._memory = mentions.take(kept) if old else mentions
        self._entities, self._ranks = entities[kept], ranks[kept]
        self._names = [names[index] for index in kept]

    def _by_entity(self) -> dict[int, list[_Found]]:
        """Without the lone mentions that are unlikely."""
        found: dict[int, list[_Found]] = collections.defaultdict(list)
        for each in self._found:
            own = found[each.entity]
            # "The boy" and "boy" are two guesses at one mention, but "a boy who lost his hat" and "his" are not.
            if own and each.mention[0] < own[-1].mention[1] and naming.rank(self._passage.text, each.mention):
                own[-1] = max(own[-1], each, key=lambda guess: guess.probability)
            else:
                own.append(each)
        grouped = {*self._members, *(entity for members, _ in self._members.values() for entity in members)}
        return {e: own for e, own in found.items() if len(own) > 1 or own[0].probability > 0.5 or e in grouped}

    def clustering(self) -> Clustering:
        found, clusters = self._by_entity(), []
        numbers = {entity: number for number, entity in enumerate(found)}
        for entity, own in found.items():
            mentions, _, scores, _ = zip(*own, strict=True)
            members, sure = self._members.get(entity, ([], 0.0))
            name = naming.best_name(self._passage.text, mentions)
            linked = {mention: self._links[mention] for mention in mentions if mention in self._links}
            clusters.append(Cluster(mentions, scores, name, tuple(numbers[each] for each in members), sure, linked))
        return clusters
