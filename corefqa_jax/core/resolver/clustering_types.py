"""What a resolver makes of a text."""

from typing import NamedTuple

from corefqa_jax.core.batching.pieces import Range


class Cluster(NamedTuple):
    """One entity.

    Attributes:
        mentions: Characters, in text order. There may be only one.
        scores: For each mention, the probability that it belongs here.
        name: Its best name or description; None if it has only pronouns.
        members: For a group such as "they", the numbers of the clusters that it stands for.
    """

    mentions: tuple[Range, ...]
    scores: tuple[float, ...]
    name: Range | None
    members: tuple[int, ...] = ()
    members_score: float = 0.0


Clustering = list[Cluster]
