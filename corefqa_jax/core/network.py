"""An encoder with a task's heads, as pure functions of a flat dictionary of weights."""

import contextlib
import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx, traverse_util

from corefqa_jax.core import encoders, tasks
from corefqa_jax.core.batching.rows import Array, PerToken, Rows
from corefqa_jax.core.encoders.layers import Key, dropout, split_key
from corefqa_jax.core.encoders.stack import MOST_UNROLLED
from corefqa_jax.core.recipe import ModelSpec
from data_prep.errors import InputError

Params = dict[str, Array]
"""Weights by dotted name. Those under STACKED have a first axis of layers."""

ENCODER = "encoder."
FROZEN_LAYERS, LAYERS = "encoder.frozen.", "encoder.layers."
STACKED = (FROZEN_LAYERS, LAYERS)
"""From the lowest up."""
SPAN_HEAD = "heads.span."


class Network(nnx.Module):
    def __init__(self, spec: ModelSpec, rngs: nnx.Rngs) -> None:
        self.encoder = encoders.get(spec.architecture.family).Encoder(spec, rngs)
        self.heads = tasks.get(spec.reader).Heads(spec, rngs)


def _flat(state: nnx.State) -> Params:
    # The layers of a list, as in `nnx.Sequential`, have numbers for names.
    return {".".join(map(str, path)): w for path, w in traverse_util.flatten_dict(nnx.to_pure_dict(state)).items()}


@functools.cache
def _abstract(spec: ModelSpec) -> tuple[nnx.GraphDef[Network], nnx.State]:
    graph, state = nnx.split(nnx.eval_shape(lambda: Network(spec, nnx.Rngs(0))))
    if others := _flat(nnx.filter_state(state, nnx.Not(nnx.Param))):
        raise InputError(
            f"The reader {spec.reader} keeps {min(others)}, and heads may keep nothing but each `nnx.Param`. "
            "For dropout, use the key that they are called with."
        )
    return graph, state


def shapes(spec: ModelSpec) -> Params:
    """Each weight's shape and type. Allocates nothing."""
    return {name: jax.ShapeDtypeStruct(w.shape, w.dtype) for name, w in _flat(_abstract(spec)[1]).items()}


def random_weights(spec: ModelSpec, key: jax.Array) -> Params:
    weights = _flat(nnx.state(Network(spec, nnx.Rngs(key))))
    # A weight made from a Python number is weakly typed until its first update, so the second would compile anew.
    return {name: weight.astype(weight.dtype) for name, weight in weights.items()}


def is_adapter(name: str) -> bool:
    return name.endswith((".down", ".up"))


def is_span_head(name: str) -> bool:
    """A user's own heads may have some other layer called `span`."""
    return name.startswith(tuple(f"{SPAN_HEAD}{part}." for part in ("start", "end", "inner", "norm")))


def is_pretrained(name: str, spec: ModelSpec) -> bool:
    """Whether the weight comes from the encoder's checkpoint, or is a new layer."""
    if name.startswith(ENCODER):
        return not is_adapter(name)
    return spec.architecture.has_answer_layer and is_span_head(name)


def _learns(name: str, spec: ModelSpec) -> bool:
    if not name.startswith(ENCODER):
        return True
    if spec.adapter_rank:
        return is_adapter(name)
    return not spec.frozen_layers or name.startswith((LAYERS, f"{ENCODER}final_norm."))


def learning_shapes(spec: ModelSpec) -> Params:
    """Those of the weights that training changes, and that a checkpoint therefore holds."""
    return {name: shape for name, shape in shapes(spec).items() if _learns(name, spec)}


def frozen_shapes(spec: ModelSpec) -> Params:
    return {name: shape for name, shape in shapes(spec).items() if not _learns(name, spec)}


def rounded(params: Params, dtype: str) -> Params:
    """With the layers' matrices as their products take them, for weights that will be used often and not change."""
    matrices = [name for name in params if name.startswith(STACKED) and name.endswith(".kernel")]
    return params | {name: params[name].astype(dtype) for name in matrices}


def unstacked(params: Params, most_layers: int = MOST_UNROLLED) -> dict[str, Any]:
    """The form to `apply` many times: where layers are unrolled, each pass would copy them out of their stacks."""
    few = [name for name, w in params.items() if name.startswith(STACKED) and len(w) <= most_layers]
    return params | {name: jnp.unstack(params[name]) for name in few}


def restacked(params: dict[str, Any]) -> Params:
    return {name: jnp.stack(w) if isinstance(w, tuple) else w for name, w in params.items()}


def precision(spec: ModelSpec) -> contextlib.AbstractContextManager[Any]:
    # By default a GPU multiplies fp32 as TF32, and a TPU as bf16.
    return jax.default_matmul_precision("highest") if spec.dtype == "float32" else contextlib.nullcontext()


def module(spec: ModelSpec, params: Params) -> Network:
    return nnx.merge(_abstract(spec)[0], nnx.restore_int_paths(traverse_util.unflatten_dict(params, sep=".")))


def apply(spec: ModelSpec, params: Params, rows: Rows, key: Key = None, remat: bool = False) -> PerToken:
    """The heads' outputs. With a key, dropout is on. `remat` recomputes each layer in the backward pass."""
    network = module(spec, params)
    encoder_key, heads_key = split_key(key, 2)
    embedding_key, layers_key = split_key(encoder_key, 2)
    with precision(spec):
        x = network.encoder.embed(rows)
        # What is frozen has no dropout, so that it costs a plain forward pass.
        x = dropout(x, spec.dropout.hidden, None if spec.frozen_layers else embedding_key)
        return network.heads(network.encoder(x, rows, layers_key, remat), rows, heads_key)
