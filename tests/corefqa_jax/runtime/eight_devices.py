"""Run by test_sharding in a process with 8 simulated devices: one update on each of several meshes."""

import dataclasses
import json
import sys

import jax
import numpy as np
import optax

import data_prep
from corefqa_jax.core import recipe
from corefqa_jax.runtime import sharding
from corefqa_jax.training import feed, stepper
from tests import helpers

ADAPTED = {"joined": True, "head_loss": "separate", "frozen_layers": 1, "adapter_rank": 4}
stage = recipe.Stage(datasets=("test",), batch_size=3, learning_rate=1e-3)


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def largest_share(tree):
    leaves = jax.tree.leaves(tree)
    held = [sum(s.data.nbytes for x in leaves for s in x.addressable_shards if s.device == d) for d in jax.devices()]
    return max(held) / sum(x.nbytes for x in leaves)


def compare(meshes, **changes):
    spec, tokenizer = helpers.model_parts(length=128, overlap=16, **changes)
    spec = dataclasses.replace(spec, architecture=dataclasses.replace(spec.architecture, width=128, mlp_width=512))
    data = feed.Feed(spec, stage, {"test": data_prep.read(helpers.SAMPLES / "questions-test.json")}, tokenizer, {})
    assert len({window.question for row in data.rows(0) for window in row}) < len(data.rows(0))
    results, reference = {}, None
    for sizes in [(1, 1, 1), *meshes]:
        mesh = sharding.make_mesh(sizes, jax.devices()[: np.prod(sizes)])
        frozen = stepper.initial_weights(spec, {}, 0, mesh, frozen=True)
        update = stepper.Stepper(spec, stage, 1, mesh, remat=False, frozen=frozen)
        # With one row a device, a joined question lies across devices.
        layout = data.layout(mesh, 1 if spec.windows.joined else 2)
        state = update.start(stepper.initial_weights(spec, {}, 0, mesh))
        before, share_at_start = flat(state.params), largest_share([state, frozen])
        state, metrics = update(state, data.batch(0, layout), 0)
        found = flat(state.params) - before, flat(optax.tree.get(state.optimizer, "mu"))
        reference = reference or found
        errors = [float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(found, reference, strict=True)]
        results["x".join(map(str, sizes))] = {
            "loss": float(metrics["loss"]),
            "update_error": errors[0],
            "gradient_error": errors[1],
            "shares": [share_at_start, largest_share(state.params), largest_share(state.optimizer)],
        }
    return results


KINDS = {
    "every_axis": lambda: compare([(2, 2, 2)]),
    "one_axis": lambda: compare([(1, 8, 1)]),
    "adapted": lambda: compare([(1, 8, 1)], **ADAPTED),
}
if (kind := sys.argv[1]) in KINDS:
    print(json.dumps(KINDS[kind]()))
else:  # An encoder's folder.
    plain, adapted = compare([(2, 2, 2)], encoder=kind), compare([(1, 4, 2)], encoder=kind, **ADAPTED)
    print(json.dumps({"plain": plain, "adapted": adapted}))
