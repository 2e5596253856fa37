"""Run with four devices: checks the public model under a user's own jit and grad, and then on a user's own mesh."""

import sys

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import corefqa_jax
from tests import helpers

EXAMPLES = {"tase": helpers.SAMPLES / "questions-test.json", "resolver": helpers.SAMPLES / "stories.conll"}


@jax.jit
def everything(model, params, batch, key):
    return jax.value_and_grad(model.loss)(params, batch, key), model.apply(params, batch)


def check_slope(model, batch, key, gradients):
    """Along the gradient, the loss rises by the gradient's norm."""
    norm, params = np.sqrt(sum((each**2).sum() for each in gradients.values())), jax.device_get(model.params)

    def loss_at(step):
        moved = {name: params[name] + np.float32(step / norm) * gradients[name] for name in params}
        (loss, _), _ = everything(model, jax.device_put(moved), batch, key)
        return loss

    np.testing.assert_allclose((loss_at(0.01) - loss_at(-0.01)) / 0.02, norm, rtol=0.02)


def check(reader, axis_type):
    config, key = helpers.tiny_config("layers=1", "adapter_rank=2", reader=reader), jax.random.key(1)
    model = corefqa_jax.model.load(config)
    batch = next(model.batches(EXAMPLES[reader]))
    (loss, gradients), _ = expected = jax.device_get(everything(model, model.params, batch, key))
    assert {name.rpartition(".")[2] for name in gradients if name.startswith("encoder.")} == {"down", "up"}
    check_slope(model, batch, key, gradients)
    assert everything(model, model.params, batch, jax.random.key(2))[0][0] != loss, "The key sets the dropout."

    mesh = jax.make_mesh((2, 2), ("batch", "tensor"), (axis_type, axis_type))

    def by_last_axis(weight):
        return NamedSharding(mesh, P(*[None] * (weight.ndim - 1), None if weight.shape[-1] % 2 else "tensor"))

    with jax.set_mesh(mesh):
        model = corefqa_jax.model.load(config)
        params = jax.device_put(model.params, jax.tree.map(by_last_axis, model.params))
        found = everything(model, params, jax.device_put(batch, NamedSharding(mesh, P("batch"))), key)
        (_, gradients), logits = found
        assert all(each.sharding.spec[0] == "batch" for each in logits.values())
        assert any("tensor" in each.sharding.spec for each in gradients.values())
        for ours, theirs in zip(jax.tree.leaves(jax.device_get(found)), jax.tree.leaves(expected), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * max(1, np.abs(theirs).max()))
        if reader == "tase":
            assert model.with_params(params).answer("Who?", "Ada", always=True)[0].text in "Ada"


if __name__ == "__main__":
    check(sys.argv[1], AxisType[sys.argv[2]])
    print("Checked.")
