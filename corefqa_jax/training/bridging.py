"""A bridge's first weights, distilled by ridge regression from the lower layers' reading of whole windows."""

import dataclasses
import functools
import logging
import random
from collections.abc import Sequence

import jax
import numpy as np
import scipy.linalg
from jax.sharding import Mesh

from corefqa_jax.core import network
from corefqa_jax.core.batching import apart, rows
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.core.encoders import bridge
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.inference.shared_layers import SharedLayers
from corefqa_jax.runtime import devices, sharding
from corefqa_jax.runtime.compilation import CompilerOptions
from data_prep.common import progress

_QUESTIONS = 256
_PENALTY = 10.0

_log = logging.getLogger(__name__)


def sample(spec: ModelSpec, windows: Sequence[Window]) -> list[Window]:
    """The same for every seed. Each has as much of its passage's start as the lower layers can read beside it."""
    asked = [question for question in dict.fromkeys(window.question for window in windows) if len(question.ids)]

    def shortened(question: Question) -> Window:
        first = apart.passage_windows(question, spec.windowing)[0]
        size = min(first.end, spec.windowing.length - len(question.template) - len(question.ids))
        return Window(dataclasses.replace(question, passage=question.passage.part((0, size))), 0, size)

    return list(map(shortened, random.Random(0).sample(asked, min(len(asked), _QUESTIONS))))


def is_blank(params: Params) -> bool:
    """Whether its bridge has yet to see a question. A stage of a linker's anaphors has none."""
    return not any(params[name].any() for name in network.BRIDGE_WEIGHTS)


def fitted(
    spec: ModelSpec, frozen: Params, windows: Sequence[Window], mesh: Mesh, options: CompilerOptions = ()
) -> Params:
    """The bridge's weights, from a sample of a stage's `windows`. No answer plays any part."""
    # It keeps nothing, since the passages that it reads are cut short.
    shared = SharedLayers(spec, frozen, mesh, 0, options)
    spec = devices.for_answers(spec, mesh)
    chosen, width, length = sample(spec, windows), spec.architecture.width, spec.windowing.length
    size = devices.rows_for_answers(spec, mesh, length)
    features = jax.jit(
        functools.partial(network.bridge_features, spec),
        out_shardings=sharding.replicated(mesh),
        compiler_options=dict(options),
    )
    by_features, by_changes = _PENALTY * np.eye(bridge.MARKS + width), np.zeros((bridge.MARKS + width, width))
    with progress.bar("Fitting the bridge", len(chosen), "question", delay=3) as bar:
        for start in range(0, len(chosen), size):
            some = chosen[start : start + size]
            inputs = rows.inputs([[window] for window in some], (size, length), shared.read(some))
            with jax.set_mesh(mesh):
                found = jax.device_get(features(frozen[network.WORDS], sharding.put_rows(inputs, mesh)))
            filled = inputs.segments > 0
            x = np.concatenate(found, -1)[filled]
            change = np.concatenate(shared.together(some), dtype=np.float32) - inputs.states[filled].astype(np.float32)
            by_features += x.T @ x
            by_changes += x.T @ change
            bar.update(len(some))
    if chosen:
        _log.info("The bridge is fitted to %d questions.", len(chosen))
    else:
        _log.warning("This stage has no questions, so the bridge adds nothing until a stage has some.")
    weights = scipy.linalg.solve(by_features, by_changes, assume_a="pos").astype(np.float32)
    return sharding.put_weights(dict(zip(network.BRIDGE_WEIGHTS, np.split(weights, [bridge.MARKS]), strict=True)), mesh)
