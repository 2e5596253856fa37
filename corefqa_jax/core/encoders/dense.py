"""The encoder's matrix products: in 16 bits where asked, and with a low-rank adapter (LoRA: Hu et al. 2021)."""

import math

import jax
import jax.numpy as jnp
from flax import nnx

from corefqa_jax.core.encoders.layers import BERT_INIT

ADAPTER_SCALE = 2.0
"""An adapted layer's matrix is `kernel + ADAPTER_SCALE * down @ up`."""


def _summed_in_fp32(a: jax.Array, b: jax.Array) -> jax.Array:
    if min(math.prod(a.shape[:-1]), *b.shape) == 1:
        return a @ b  # XLA's CPU has no product of a 16-bit vector that gives fp32.
    if a.dtype != jnp.float32:
        # Nor has it one with a transposed left side, which it would make of any transpose that comes before.
        a = jax.lax.optimization_barrier(a)
    return jnp.matmul(a, b, preferred_element_type=jnp.float32).astype(a.dtype)


@jax.custom_vjp
def _cpu_product(x: jax.Array, matrix: jax.Array) -> jax.Array:
    """XLA is quick on a CPU only where a product gives fp32, and its left side is not transposed."""
    return _summed_in_fp32(x, matrix)


def _summed_over_tokens(a: jax.Array, b: jax.Array) -> jax.Array:
    # The barrier makes the transpose a copy, which XLA would otherwise fold into the product.
    by_unit = jax.lax.optimization_barrier(a.reshape(-1, a.shape[-1]).T)
    return _summed_in_fp32(by_unit, b.reshape(-1, b.shape[-1]))


def _cpu_gradients(saved: tuple[jax.Array, jax.Array], pull: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, matrix = saved
    fan_in, fan_out = matrix.shape
    # Transposing is slow, so it is done to the narrower of the two.
    if fan_in <= fan_out:
        on_matrix = _summed_over_tokens(x, pull)
    else:
        on_matrix = jax.lax.optimization_barrier(_summed_over_tokens(pull, x)).T
    return _summed_in_fp32(pull, matrix.T), on_matrix


_cpu_product.defvjp(lambda x, matrix: (_summed_in_fp32(x, matrix), (x, matrix)), _cpu_gradients)


def _product(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return jax.lax.platform_dependent(x, matrix.astype(x.dtype), cpu=_cpu_product, default=jnp.matmul)


class Dense(nnx.Linear):
    """With a `rank`, it has an adapter, which starts by adding nothing."""

    def __init__(self, fan_in: int, fan_out: int, *, dtype: str, rank: int, rngs: nnx.Rngs, bias: bool = True) -> None:
        super().__init__(fan_in, fan_out, use_bias=bias, dtype=dtype, kernel_init=BERT_INIT, rngs=rngs)
        self.rank = rank
        if rank:
            limit = fan_in**-0.5
            self.down = nnx.Param(jax.random.uniform(rngs.params(), (fan_in, rank), minval=-limit, maxval=limit))
            self.up = nnx.Param(jnp.zeros((rank, fan_out)))

    def __call__(self, x: jax.Array) -> jax.Array:  # type: ignore[override]
        x = x.astype(self.dtype)
        y = _product(x, self.kernel[...])
        if self.bias is not None:
            y += self.bias[...].astype(x.dtype)
        if self.rank:
            y += _product(ADAPTER_SCALE * _product(x, self.down[...]), self.up[...])
        return y
