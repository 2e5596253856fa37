"""Stored adapters that cost no training."""

import numpy as np
import pytest

import corefqa_jax
from corefqa_jax.core import network
from corefqa_jax.inference import export
from corefqa_jax.runtime import sharding
from corefqa_jax.storage import models, pretrained
from corefqa_jax.training import run_plan, settings
from tests import helpers

ADAPTED = ["frozen_layers=1", "adapter_rank=2"]


def save_random(folder, base, reader, *overrides):
    """What `export --adapter` writes, with random values for all that learns."""
    overrides = [*helpers.TINY, *ADAPTED, f"encoder={base}", *overrides]
    config = corefqa_jax.load_config(f"baseline:{reader},tiny", overrides)
    plan, random = run_plan.without_data(settings.resolve(config)), np.random.default_rng(0)
    weights = pretrained.weights(str(base), plan.spec, "")
    for name, shape in network.learning_shapes(plan.spec).items():
        weights[name] = random.normal(0, 0.2, shape.shape).astype(np.float32)

    def read(mesh, *_):
        return sharding.put_weights(weights.items(), mesh)

    stored = models.StoredModel(plan.spec, plan.encoder, models.Origin(), str(base), lambda: "random", read)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(models, "find", lambda *_: stored)
        export.export("random", folder, adapter=True)
    return folder
