"""The resolver's loss. A window's mentions are compared with its own and with those of the window before it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.segments import LOG_ZERO
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.core.resolver import pairs, words
from corefqa_jax.core.resolver.heads import LONGEST
from corefqa_jax.core.resolver.pairs import Mentions

MENTIONS_A_TOKEN = 3 / 8
"""So many spans are kept. The densest corpora mark about 0.3."""
_WORTH = (0.3, 0.6, 1.0)
"""Of a pronoun, a description and a name, as a third-person pronoun's antecedent. Any mention of the entity is right,
but a link straight to its name does not hang on a chain of other links."""
_WORTH_IF_LATER = 0.5
_MENTION_WEIGHT = 0.5


class _Kept(NamedTuple):
    """A row's marked mentions and its likeliest other spans. `segment` is 0 for those that only fill the array."""

    mentions: Mentions
    segment: jax.Array
    labels: dict[str, jax.Array]


def _kept(outputs: PerToken, targets: PerToken, segment: jax.Array) -> _Kept:
    priority = jax.lax.stop_gradient(outputs["mention"]) + 1e4 * (targets["cluster"] > 0)
    priority = jnp.where(targets["allowed"], priority, LOG_ZERO).ravel()
    first, more = jnp.divmod(jax.lax.top_k(priority, int(MENTIONS_A_TOKEN * len(segment)))[1], LONGEST)
    allowed = targets["allowed"][first, more]
    labels = {name: targets[name][first, more] for name in ("cluster", "kind", "group", "member_of")}
    labels |= {name: targets[name][first] for name in ("is_complete", "marks_groups")}
    return _Kept(pairs.mentions(outputs, targets, first, first + more * allowed), segment[first] * allowed, labels)


def _antecedent_losses(own: _Kept, others: _Kept, same_text: jax.Array) -> jax.Array:
    """For each mention, the negative log of the probability of its right antecedents, or of none if it has none."""
    anaphors, candidates = own.mentions, others.mentions
    is_pronoun = anaphors.pronoun[:, None] > 0
    as_pronoun, as_nominal = (pairs.scores(each, anaphors, candidates) for each in (pairs.PRONOUN, pairs.NOMINAL))
    scores = jnp.where(is_pronoun, as_pronoun, as_nominal)
    allowed = same_text & pairs.may_be_antecedent(anaphors, candidates)
    cluster = own.labels["cluster"][:, None]
    right = allowed & (cluster > 0) & (cluster == others.labels["cluster"])

    is_third_person = is_pronoun & (anaphors.pronoun[:, None] <= words.THEY)
    worth = jnp.where(is_third_person, jnp.array(_WORTH)[others.labels["kind"]], 1.0)
    worth = jnp.where(right, worth * jnp.where(pairs.is_earlier(anaphors, candidates), 1.0, _WORTH_IF_LATER), 1e-9)
    of_right = jax.nn.logsumexp(jnp.where(right, scores + jnp.log(worth / worth.max(-1, keepdims=True)), LOG_ZERO), -1)
    of_all = jnp.logaddexp(0.0, jax.nn.logsumexp(jnp.where(allowed, scores, LOG_ZERO), -1))
    return of_all - jnp.where(right.any(-1), of_right, 0.0)


def _member_losses(own: _Kept, others: _Kept, same_text: jax.Array) -> jax.Array:
    """For each mention of a group, a binary loss for each entity, whose odds are the sum of its mentions' odds."""
    group, cluster = own.labels["group"][:, None], others.labels["cluster"]
    judged = same_text & pairs.may_be_member(own.mentions, others.mentions) & (group > 0)
    judged &= (cluster > 0) & (cluster != own.labels["cluster"][:, None])
    odds = judged * jnp.exp(jnp.clip(pairs.scores(pairs.MEMBER, own.mentions, others.mentions), -30, 30))
    same_entity = (cluster[:, None] == cluster).astype(jnp.float32)
    logits = jnp.log(jnp.where(judged, odds @ same_entity, 1.0))
    is_member = (others.labels["member_of"] >> jnp.maximum(group - 1, 0)) & 1
    losses = optax.sigmoid_binary_cross_entropy(logits, is_member)
    return (judged * losses / jnp.maximum(judged @ same_entity, 1)).sum(-1)


def _of_row(own: _Kept, before: _Kept) -> dict[str, jax.Array]:
    """Each part of the loss, by kept mention."""
    others = jax.tree.map(lambda *both: jnp.concatenate(both), before, own)
    same_text = (own.segment[:, None] == others.segment) & (others.segment > 0)
    is_marked, is_pronoun = own.labels["cluster"] > 0, own.mentions.pronoun > 0
    antecedent = _antecedent_losses(own, others, same_text) * (own.labels["is_complete"] | (is_marked & is_pronoun))
    is_group = own.labels["group"] > 0
    group = optax.sigmoid_binary_cross_entropy(own.mentions.group, is_group) * is_marked * own.labels["marks_groups"]
    return {
        "pronoun_loss": antecedent * is_pronoun,
        "nominal_loss": antecedent * ~is_pronoun,
        "group_loss": group + _member_losses(own, others, same_text),
        "pronouns": is_marked & is_pronoun,
        "nominals": is_marked & ~is_pronoun,
    }


def losses(spec: ModelSpec, outputs: PerToken, targets: PerToken, rows: Rows) -> dict[str, jax.Array]:
    """Each is summed over a window's mentions, and divided by the root of their number.

    So a window's gradient is about as noisy as one question's, however many it has.
    """
    kept = jax.vmap(_kept)(outputs, targets, rows.segments)
    before = jax.tree.map(lambda x: jnp.roll(x, 1, 0), kept)
    before = before._replace(segment=before.segment * rows.continues[:, :1])
    sums = {name: segments.total(values, kept.segment) for name, values in jax.vmap(_of_row)(kept, before).items()}

    is_mention = targets["cluster"] > 0
    judged = is_mention | (targets["allowed"] & targets["is_complete"][..., None])
    of_spans = (optax.sigmoid_binary_cross_entropy(outputs["mention"], is_mention) * judged).sum(-1)

    def per_root(total: jax.Array, count: jax.Array) -> jax.Array:
        return total / jnp.sqrt(jnp.maximum(count, 1))

    marked = sums["pronouns"] + sums["nominals"]
    found = {
        "mention_loss": _MENTION_WEIGHT * per_root(segments.total(of_spans, rows.segments), marked),
        "pronoun_loss": per_root(sums["pronoun_loss"], sums["pronouns"]),
        "nominal_loss": per_root(sums["nominal_loss"], sums["nominals"]),
        "group_loss": per_root(sums["group_loss"], marked),
    }
    return found | {"loss": sum(found.values(), jnp.zeros(()))}
