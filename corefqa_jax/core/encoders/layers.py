"""What the encoder and the heads share: random keys, dropout, and where activations live on the mesh."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jax.experimental.layout import Layout, with_layout_constraint
from jax.sharding import PartitionSpec

from corefqa_jax.core.recipe import ModelSpec

BATCH_AXES = ("data", "fsdp")
MODEL_AXIS = "model"

BERT_INIT = jax.nn.initializers.normal(0.02)

Arrays = tuple[jax.Array, ...]
Key = jax.Array | None
"""A dropout key; None turns dropout off."""


def split_key(key: Key, count: int) -> list[Key]:
    return [None] * count if key is None else list(jax.random.split(key, count))


def dropout(x: jax.Array, rate: float, key: Key) -> jax.Array:
    """Each 32 random bits serve two units, which halves the cost of JAX's default generator.

    That one is kept because it alone compiles everywhere ("philox2x32" does not for a TPU) and lets each device
    draw its own part ("rbg" does not), which makes a run the same on any mesh.
    """
    if key is None or not rate:
        return x
    *others, width = x.shape
    pairs = jax.random.bits(key, (*others, -(-width // 2)), jnp.uint32)
    draws = jax.lax.bitcast_convert_type(pairs, jnp.uint16).reshape(*others, -1)[..., :width]
    dropped = int(rate * 2**16)
    return jnp.where(draws >= dropped, x / (1 - dropped / 2**16), 0)


@functools.partial(jax.checkpoint, prevent_cse=False)  # So that only its input is saved for the backward pass.
def gelu(x: jax.Array) -> jax.Array:
    """The exact one. JAX's own goes by erfc, which takes a CPU several times as long as erf."""
    wide = x.astype(jnp.float32)  # In 16 bits, 1 + erf would lose most digits of a small result.
    return (0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))).astype(x.dtype)


ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": gelu,
    **dict.fromkeys(("gelu_new", "gelu_pytorch_tanh"), jax.nn.gelu),
    **dict.fromkeys(("silu", "swish"), jax.nn.silu),
    "relu": jax.nn.relu,
}
"""By the names that a Hugging Face config gives them."""


def _kept(x: jax.Array) -> jax.Array:
    """XLA's CPU would not store the residual stream, but work it out again through all the layers for each use."""
    if jax.device_count() > 1:  # They would gather it.
        return x
    # It drops an optimisation barrier before it fuses, and keeps this.
    return jax.lax.platform_dependent(x, cpu=lambda x: with_layout_constraint(x, Layout((0, 1))), default=lambda x: x)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _norm(epsilon: float, saved_as: str, x: jax.Array, scale: jax.Array) -> jax.Array:
    """It saves one array for the backward pass, in the products' type, where JAX would save three in fp32."""
    return _norm_forward(epsilon, saved_as, x, scale)[0]


def _norm_forward(epsilon: float, saved_as: str, x: jax.Array, scale: jax.Array) -> tuple[jax.Array, Arrays]:
    # The variance as a difference of means would cancel badly on the few very large activations that RoBERTa has.
    centred = x - x.mean(-1, keepdims=True)
    factor = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon)
    standard = _kept(centred * factor)
    return standard * scale, (standard.astype(saved_as), factor, scale)


def _norm_backward(epsilon: float, saved_as: str, saved: Arrays, pull: jax.Array) -> Arrays:
    standard, factor, scale = saved
    scaled = pull * scale
    on_x = scaled - scaled.mean(-1, keepdims=True) - standard * (scaled * standard).mean(-1, keepdims=True)
    return _kept(on_x * factor), (pull * standard).sum(0)


_norm.defvjp(_norm_forward, _norm_backward)


class LayerNorm(nnx.LayerNorm):
    """In fp32, whatever the products' type."""

    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs, bias: bool = True) -> None:
        super().__init__(spec.architecture.width, epsilon=spec.architecture.norm_epsilon, use_bias=bias, rngs=rngs)
        self.saved_as = spec.dtype

    def __call__(self, x: jax.Array) -> jax.Array:  # type: ignore[override]
        assert self.scale is not None
        # With an axis of few rows in front, the sums of the backward pass take XLA's CPU thirty times as long.
        y = _norm(self.epsilon, self.saved_as, x.reshape(-1, x.shape[-1]).astype(jnp.float32), self.scale[...])
        return (y if self.bias is None else y + self.bias[...]).reshape(x.shape)


def is_on_our_mesh() -> bool:
    """A user's own mesh may have other axes, and then the user decides where things lie."""
    return {*BATCH_AXES, MODEL_AXIS} <= set(jax.sharding.get_abstract_mesh().auto_axes)


def by_row(x: jax.Array, last_axis: str | None = None) -> jax.Array:
    """Pins [R, T, N] to the batch axes. Left alone, XLA would shard it like the weights and gather it again."""
    return jax.lax.with_sharding_constraint(x, PartitionSpec(BATCH_AXES, None, last_axis)) if is_on_our_mesh() else x


def linear(fan_in: int, fan_out: int, rngs: nnx.Rngs) -> nnx.Linear:
    """A layer that starts as PyTorch's does."""

    def uniform(key: jax.Array, shape: Sequence[int], dtype: jnp.dtype = jnp.float32) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)

    return nnx.Linear(fan_in, fan_out, kernel_init=uniform, bias_init=uniform, rngs=rngs)
