"""A cheap estimate of what shared layers would have added to each token, had they seen question and passage together.

Much of it is which words the two have in common. So the estimate is linear in features of each token's likeness to
the other side, by word and by state, and in the question's state that a token of the passage is most like.
"""

import jax
import jax.numpy as jnp

from corefqa_jax.core.batching import segments
from corefqa_jax.core.batching.rows import Rows
from corefqa_jax.core.encoders.attention import same_window
from corefqa_jax.core.network import Params

MARKS, _ALIGNED = "bridge.marks", "bridge.aligned"

_UNRELATED = 0.15
"""Cosines below about this are those of tokens that have nothing to do with each other."""
_STATE_LEVELS, _WORD_LEVELS = (0.0, _UNRELATED, 0.3, 0.45), (_UNRELATED, 0.4, 0.7)
"""A token has one feature for each level: how far its best cosine lies above it."""
_SHARPNESS = 15.0
_OFFSETS, _REACHES = (-2, -1, 1, 2), (4, 12, 32)
"""A token also gets the features of the tokens so far away, and their sums within each reach."""
_LIKENESS_SCALE, _ALIGNED_SCALE = 3.0, 0.6
_LIKENESSES = sum(len(levels) + 2 for levels in (_STATE_LEVELS, _WORD_LEVELS))
_ROLES = 4
"""Any token; a special one; the window's first; and the one that ends the question."""
_FEATURES = 2 * (_ROLES + _LIKENESSES * (1 + len(_OFFSETS) + len(_REACHES)))


def shapes(width: int) -> Params:
    sizes = {MARKS: _FEATURES, _ALIGNED: width}
    return {name: jax.ShapeDtypeStruct((size, width), jnp.float32) for name, size in sizes.items()}


def _standardised(x: jax.Array, is_text: jax.Array, rows: Rows) -> jax.Array:
    """Within each window, so that neither its topic nor a few very large units make all its tokens alike."""
    centred = x - segments.mean(x, is_text, rows.segments)
    return is_text * centred / (jnp.sqrt(segments.mean(jnp.square(centred), is_text, rows.segments)) + 1e-3)


def _likeness(x: jax.Array, facing: jax.Array, levels: tuple[float, ...]) -> tuple[jax.Array, jax.Array]:
    """Each token's features, and its weights [R, T, T] on the tokens of the other side that it is like.

    The features are one for each level, one for matching together with a neighbour, and one for being chosen.
    """
    unit = x * jax.lax.rsqrt(jnp.square(x).sum(-1, keepdims=True) + 1e-6)
    cosines = jnp.where(facing, unit @ unit.mT, 0)
    best = cosines.max(-1, keepdims=True)
    weights = jnp.where(facing, jnp.exp(_SHARPNESS * (cosines - best)), 0)
    weights /= weights.sum(-1, keepdims=True) + 1e-9
    padded = jnp.pad(cosines, ((0, 0), (1, 1), (1, 1)))
    in_a_phrase = jnp.minimum(cosines, jnp.maximum(padded[:, :-2, :-2], padded[:, 2:, 2:])).max(-1, keepdims=True)
    # A rare word gets all the weight of its twin, and a common one shares it.
    chosen = jnp.tanh((weights * jax.nn.relu(cosines)).sum(-2))[..., None]
    above = jnp.concatenate([best - jnp.array(levels), in_a_phrase - _UNRELATED], -1)
    return jnp.concatenate([_LIKENESS_SCALE * jax.nn.relu(above), chosen], -1), weights * jax.nn.relu(best - _UNRELATED)


def _with_neighbours(values: jax.Array, texts: jax.Array) -> jax.Array:
    """Beside each token's values, those of the tokens around it that have the same number in `texts`."""
    far, length = max(_REACHES), values.shape[1]
    around = jnp.arange(length)[:, None] + jnp.arange(2 * far + 1)
    same_text = jnp.pad(texts, ((0, 0), (far, far)))[:, around] == texts[..., None]
    near = jnp.pad(values, ((0, 0), (far, far), (0, 0)))[:, around] * same_text[..., None]
    offsets = jnp.arange(-far, far + 1)
    filters = [offsets == each for each in (0, *_OFFSETS)] + [(abs(offsets) <= each) / each for each in _REACHES]
    return (jnp.stack(filters) @ near).reshape(*texts.shape, -1)


def change(params: Params, rows: Rows, states: jax.Array) -> jax.Array:
    """What is added to the shared layers' states."""
    words = params["encoder.words.embedding"]
    is_text = (rows.in_question | rows.in_passage)[..., None].astype(jnp.float32)
    facing = same_window(rows.segments)[:, 0] & rows.in_question[:, :, None] & rows.in_passage[:, None, :]
    facing |= facing.mT
    states = _standardised(states, is_text, rows)
    by_state, weights = _likeness(states, facing, _STATE_LEVELS)
    by_word, _ = _likeness(_standardised(words[rows.ids], is_text, rows), facing, _WORD_LEVELS)
    likeness = _with_neighbours(jnp.concatenate([by_state, by_word], -1), 2 * rows.segments + rows.in_passage)

    asked = segments.spread(segments.total(rows.in_question, rows.segments), rows.segments)
    ends_the_question = jnp.roll(rows.in_question, 1, 1)
    special = [~rows.in_question & ~rows.in_passage & each for each in (True, rows.positions == 0, ends_the_question)]
    marks = jnp.concatenate([likeness * is_text, jnp.stack([asked > 0, *special], -1)], -1) * (asked > 0)[..., None]
    # The passage's side includes the special token that closes it.
    passage_side = (rows.in_passage | jnp.roll(rows.in_passage, 1, 1))[..., None] & (rows.positions > 0)[..., None]
    aligned = _ALIGNED_SCALE * rows.in_passage[..., None] * (weights @ states)
    by_side = jnp.concatenate([marks * ~passage_side, marks * passage_side], -1)
    return by_side @ params[MARKS] + aligned @ params[_ALIGNED]
