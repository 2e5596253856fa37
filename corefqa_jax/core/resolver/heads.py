"""The resolver's layers. They work token by token, and `pairs` compares mentions with no weights of its own."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.encoders.layers import Key, linear
from corefqa_jax.core.encoders.stack import Hidden
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.core.resolver import pairs

LONGEST = 32
"""The most tokens in a mention."""
MOST_STYLES = 16

_PAIR_SIZE, _MENTION_SIZE = 128, 64
_MENTION_PRIOR, _GROUP_PRIOR = -2.0, -3.0


def following(x: jax.Array) -> jax.Array:
    """[R, T, ...] -> [R, T, LONGEST, ...]: each token's own value, and those of the tokens after it."""
    padded = jnp.concatenate([x, jnp.zeros((len(x), LONGEST, *x.shape[2:]), x.dtype)], 1)
    return jnp.stack([padded[:, more : more + x.shape[1]] for more in range(LONGEST)], 2)


class Heads(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        width = spec.architecture.width
        self.pair_size = min(_PAIR_SIZE, width) * 2 + len(pairs.FEATURES)
        self.inner = linear(width, width, rngs)
        # Corpora disagree on what a mention is, and on whether "Ada" and "a doctor" corefer in "Ada is a doctor".
        self.style_shift = nnx.Param(jnp.zeros((MOST_STYLES, width)))
        self.style_scale = nnx.Param(jnp.zeros((MOST_STYLES, width)))
        self.mention = linear(width, 2 * _MENTION_SIZE + 4, rngs)
        self.as_first, self.as_last = (linear(width, len(pairs.SCORERS) * self.pair_size, rngs) for _ in range(2))
        self.likeness = nnx.Param(jnp.full(width, 2 * width**-0.5))

    def __call__(self, hidden: Hidden, rows: Rows, key: Key) -> PerToken:
        """Outputs, by token.

        Returns:
            `mention` [R, T, LONGEST], the logit of each span by its start and length; `as_first` and `as_last`
            [R, T, scorers, N], what a token brings to a mention that it starts or ends; `state` [R, T, D], for
            likeness; and `group` [R, T], the logit that a mention which ends here stands for several entities.
        """
        # Most of a pretrained state is the same for all tokens, and would drown what tells them apart.
        x = hidden.mean - segments.mean(hidden.mean, rows.in_passage[..., None], rows.segments)
        x = jax.nn.standardize(x)
        style = jax.nn.one_hot(rows.styles, MOST_STYLES)
        # A style's few weights would otherwise move too slowly beside the shared matrices.
        scale, shift = 1 + 4 * style @ self.style_scale[...], 4 * style @ self.style_shift[...]
        inner = jax.nn.gelu(self.inner(x) * scale + shift)

        opens, closes, own = jnp.split(self.mention(inner), [_MENTION_SIZE, 2 * _MENTION_SIZE], -1)
        starts, ends, longer, group = jnp.unstack(own, axis=-1)
        mention = (opens[:, :, None] * following(closes)).sum(-1) + starts[..., None] + following(ends)
        mention += _MENTION_PRIOR + (longer[..., None] - 1.5) * np.log1p(np.arange(LONGEST, dtype=np.float32))
        by_scorer = (*x.shape[:2], len(pairs.SCORERS), self.pair_size)
        return {
            "mention": mention,
            "as_first": self.as_first(inner).reshape(by_scorer),
            "as_last": self.as_last(inner).reshape(by_scorer),
            "state": x * self.likeness[...],
            "group": group + _GROUP_PRIOR,
        }
