"""Attention over long rows, a block of queries at a time. Shapes are as in `attention`."""

import jax
import jax.numpy as jnp

from corefqa_jax.core.encoders import attention
from corefqa_jax.core.encoders.layers import Key

_MOST_AT_ONCE = 1024
"""Rows up to this length hold all their attention weights at once, which is quicker."""
_QUERIES = 128
_NO_WINDOW = -1


def _in_blocks(x: jax.Array, size: int, axis: int, fill: int = 0) -> jax.Array:
    """With the tokens' axis divided into [blocks, size]."""
    padding = [(0, -x.shape[axis] % size * (each == axis)) for each in range(x.ndim)]
    return jnp.pad(x, padding, constant_values=fill).reshape(*x.shape[:axis], -1, size, *x.shape[axis + 1 :])


def _with_neighbours(blocks: jax.Array, axis: int, fill: int = 0) -> jax.Array:
    """Each block between the one before it and the one after it."""
    padded = jnp.pad(blocks, [(int(each == axis),) * 2 for each in range(blocks.ndim)], constant_values=fill)
    shifted = [jax.lax.slice_in_dim(padded, at, at + blocks.shape[axis], axis=axis) for at in range(3)]
    return jnp.concatenate(shifted, axis + 1)


def local(
    reach: int, q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array, rate: float, key: Key
) -> jax.Array:
    """A token sees those within `reach` of it. Time and memory grow with the length, and not with its square."""
    rows, length, heads, size = q.shape
    q, k, v = (_in_blocks(x.swapaxes(1, 2), reach, 2) for x in (q * size**-0.5, k, v))
    own = _in_blocks(segments, reach, 1, _NO_WINDOW)
    is_near = jnp.abs(jnp.arange(-reach, 2 * reach) - jnp.arange(reach)[:, None]) <= reach
    allowed = is_near & (own[..., None] == _with_neighbours(own, 1, _NO_WINDOW)[..., None, :])
    attended = attention.weighted(q @ _with_neighbours(k, 2).mT, allowed[:, None], _with_neighbours(v, 2), rate, key)
    return attended.reshape(rows, heads, -1, size)[:, :, :length].swapaxes(1, 2)


def whole(
    kernel: str, q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array, rate: float, key: Key
) -> jax.Array:
    """A token sees all of its window. No array grows with the square of the length, in either direction."""
    rows, length, heads, size = q.shape
    # cuDNN's kernel is handed a mask of all pairs, which these two never make.
    if length <= _MOST_AT_ONCE or kernel in ("pallas", "splash"):
        return attention.attend(kernel, q, k, v, segments, rate, key)
    q, k, v = (x.swapaxes(1, 2) for x in (q * size**-0.5, k, v))
    queries, own = jnp.moveaxis(_in_blocks(q, _QUERIES, 2), 2, 0), _in_blocks(segments, _QUERIES, 1).swapaxes(0, 1)

    k, v = k.astype(jnp.float32), v.astype(jnp.float32)  # So that their gradients are summed over the blocks in fp32.

    @jax.checkpoint
    def block(each: tuple[jax.Array, jax.Array, Key]) -> jax.Array:
        q, own, key = each
        allowed = own[:, None, :, None] == segments[:, None, None]
        return attention.weighted(q @ k.astype(q.dtype).mT, allowed, v.astype(q.dtype), rate, key)

    attended = jax.lax.map(block, (queries, own, None if key is None else jax.random.split(key, len(queries))))
    return attended.transpose(1, 0, 3, 2, 4).reshape(rows, -1, heads, size)[:, :length]
