"""BertAdam and AdamW, with their schedules."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from corefqa_jax.core import network
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec, Optimizer, Stage


def learning_rates(stage: Stage, steps: int) -> np.ndarray:
    """The rate of each update."""
    warmup, finished = int(stage.optimizer.warmup * steps), np.arange(steps)
    rising = (finished + 1) / (warmup + 1)
    falling = (steps - finished) / max(steps - warmup, 1) if stage.optimizer.schedule == "linear" else 1.0
    return (stage.learning_rate * np.minimum(rising, falling)).astype(np.float32)


def _clip_each_tensor(limit: float) -> optax.GradientTransformation:
    """Each layer of a stacked weight is a tensor of its own in the original, and is clipped as one."""

    def clip(name: str, gradient: jax.Array) -> jax.Array:
        axes = tuple(range(1 if name.startswith(network.STACKED) else 0, gradient.ndim))
        norm = jnp.sqrt(jnp.square(gradient).sum(axes, keepdims=True))
        return gradient * jnp.minimum(1.0, limit / (norm + 1e-6))

    return optax.stateless(lambda gradients, _: {name: clip(name, g) for name, g in gradients.items()})


def _scale_by_uncorrected_adam() -> optax.GradientTransformation:
    """Adam without its bias correction, so that early steps are several times larger."""

    def update(
        gradients: Params, state: optax.ScaleByAdamState, params: Params | None = None
    ) -> tuple[Params, optax.ScaleByAdamState]:
        mean = optax.tree.update_moment(gradients, state.mu, 0.9, 1)
        square = optax.tree.update_moment(gradients, state.nu, 0.999, 2)
        updates = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + 1e-6), mean, square)
        return updates, optax.ScaleByAdamState(optax.safe_increment(state.count), mean, square)

    return optax.GradientTransformation(optax.scale_by_adam().init, update)


def build(spec: ModelSpec, settings: Optimizer) -> optax.GradientTransformation:
    """Gives what to subtract from the weights at a learning rate of 1."""
    names = network.learning_shapes(spec)
    if settings.name == "bert_adam":
        clip, adam = _clip_each_tensor, _scale_by_uncorrected_adam()
        decayed = dict.fromkeys(names, True)
    else:
        clip, adam = optax.clip_by_global_norm, optax.scale_by_adam(eps=1e-8)
        decayed = {name: not name.endswith((".bias", ".scale")) for name in names}
    new = {name: not network.is_pretrained(name, spec) for name in names}
    return optax.chain(
        clip(settings.clip) if settings.clip else optax.identity(),
        adam,
        optax.add_decayed_weights(settings.weight_decay, decayed),
        optax.masked(optax.scale(settings.new_layer_factor), new),
    )
