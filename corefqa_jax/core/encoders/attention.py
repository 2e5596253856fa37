"""Attention over packed rows, in which a token sees its own window alone.

Queries, keys and values are [R, T, heads, size], and segments [R, T]. The fused kernels work on the
[R, heads, T, T] weights a block at a time, and cannot drop any out.
"""

import importlib.util
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from corefqa_jax.core.batching.segments import LOG_ZERO
from corefqa_jax.core.encoders import cpu_attention
from corefqa_jax.core.encoders.layers import BATCH_AXES, MODEL_AXIS, Key, dropout


def same_window(segments: jax.Array) -> jax.Array:
    return segments[:, None, :, None] == segments[:, None, None, :]


def weighted(scores: jax.Array, allowed: jax.Array, v: jax.Array, rate: float, key: Key) -> jax.Array:
    """The values under the softmax of the allowed scores. Here heads come before tokens."""
    # With the softmax's division last, the large [R, heads, T, T] is never transposed or divided.
    scores = jnp.where(allowed, scores.astype(jnp.float32), LOG_ZERO)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    return (dropout(weights.astype(v.dtype), rate, key) @ v / weights.sum(-1, keepdims=True)).astype(v.dtype)


def _plain(q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array, rate: float, key: Key) -> jax.Array:
    q, k, v = (x.swapaxes(1, 2) for x in (q * q.shape[-1] ** -0.5, k, v))
    return weighted(q @ k.mT, same_window(segments), v, rate, key).swapaxes(1, 2)


def _cudnn(q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array) -> jax.Array:
    # JAX 0.10 hands the mask over as a bias, and has cuDNN compute its gradient too. Pallas's kernel has no such cost.
    return jax.nn.dot_product_attention(q, k, v, mask=same_window(segments), implementation="cudnn")


def has_pallas() -> bool:
    """JAX 0.12 has dropped this kernel."""
    return importlib.util.find_spec("jax.experimental.pallas.ops.gpu.attention") is not None


def _pallas(q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array, interpret: bool = False) -> jax.Array:
    from jax.experimental.pallas.ops.gpu.attention import mha

    return mha(q, k, v, segments, sm_scale=q.shape[-1] ** -0.5, interpret=interpret)


def _splash(q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array, interpret: bool = False) -> jax.Array:
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    _, length, heads, size = q.shape
    # Each block has a fixed cost, and a whole row of 512 fits a core's memory.
    block = next(block for block in (512, 256, 128) if length % block == 0)
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([splash.FullMask((length, length))] * heads),
        block_sizes=splash.BlockSizes(block, block, block_q_dkv=block, block_kv_dkv=block, use_fused_bwd_kernel=True),
        interpret=interpret,
    )
    by_head = (x.swapaxes(1, 2) for x in (q * size**-0.5, k, v))
    return jax.vmap(kernel)(*by_head, splash.SegmentIds(segments, segments)).swapaxes(1, 2)


FUSED: dict[str, Callable[..., jax.Array]] = {
    "cudnn": _cudnn,
    "pallas": _pallas,
    "splash": _splash,
    "cpu": cpu_attention.attend,
}


def attend(
    kernel: str, q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array, rate: float, key: Key
) -> jax.Array:
    """`kernel` is "plain", or one of FUSED, which need a mesh."""
    if kernel == "plain":
        return _plain(q, k, v, segments, rate, key)
    assert key is None or not rate, "A fused kernel has no dropout."
    # The compiler cannot divide a kernel among devices, so each is handed its own rows and heads.
    share = PartitionSpec(BATCH_AXES, None, MODEL_AXIS, None)
    specs = share, share, share, PartitionSpec(BATCH_AXES, None)
    return jax.shard_map(FUSED[kernel], in_specs=specs, out_specs=share, check_vma=False)(q, k, v, segments)
