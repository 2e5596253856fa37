"""The JSON of earlier runs, exports and results, as today's code would have written it. It imports no JAX.

Format 1 had no joined windows, frozen layers or adapters. Formats 2 and 3 had shared layers, their bridge and their
teacher, and the linker. What a stored model has of those is kept under `retired`, for `older.models`.
"""

from collections.abc import Mapping
from typing import Any

LINKER = "corefqa_jax.older.linker"

_Json = dict[str, Any]

# Each key that some release lacked, with the value that does what that release did.
_MODEL: _Json = {
    "head_loss": "marginal",
    "frozen_layers": 0,
    "adapter_rank": 0,
    "windows": {"joined": False, "most": 4},
    "decoding": {"window_length": 0, "mentions": ""},
}
_CONFIG: _Json = _MODEL | {
    "variant": "",
    "overridden": [],
    "encoder_revision": "",
    "init": "",
    "layers": 0,
    "head_width": 0,
    "data": {"watch": "", "weights": "", "question_weights": "", "shortcut_weight": 0.3},
    "watch_every": 100,
    "watch_questions": 200,
    "deterministic": False,
}
_ARCHITECTURE: _Json = {
    "family": "bert",
    "reach": 0,
    "global_every": 0,
    "rotary_global": 0.0,
    "rotary_local": 0.0,
    "buckets": 0,
    "farthest": 0,
    "answer_transform": False,
    "activation": "gelu",
    "answer_activation": "gelu",
}


def _completed(stored: Mapping[str, Any], added: _Json) -> _Json:
    sections = {key: values | stored[key] for key, values in added.items() if isinstance(values, dict)}
    return added | dict(stored) | sections


def _with_retired_apart(values: _Json) -> _Json:
    shared, bridge = values.pop("shared_layers", 0), values.pop("bridge", False)
    upper_length = values["windows"].pop("upper_length", 0)
    retired = {"shared_layers": shared, "bridge": bridge, "upper_length": upper_length} if shared else {}
    if values["reader"] == "linker":
        retired["linker"] = True
    return values | {"retired": retired} if retired else values


def model(stored: Mapping[str, Any]) -> _Json:
    """The description of a model, in run.json, an export's corefqa.json, or scores.json."""
    if "windowing" not in stored:
        return dict(stored)
    values: _Json = dict(stored) | {"windows": dict(stored["windowing"]), "styles": []}
    del values["windowing"]
    values["truncate"] = values["windows"].pop("truncate")
    values = _with_retired_apart(_completed(values, _MODEL | {"architecture": _ARCHITECTURE}))
    return values | {"reader": LINKER} if values["reader"] == "linker" else values


def config(stored: Mapping[str, Any]) -> _Json:
    if "init" in stored:
        return _completed(stored, _CONFIG)
    values = _completed(stored, _CONFIG)
    values.pop("shared_memory_gb", None)
    values["init"] = values.pop("teacher", "")  # A student started from its teacher's weights.
    return _with_retired_apart(values)


def manifest(stored: Mapping[str, Any]) -> _Json:
    if "set_in_code" in stored:
        return dict(stored)
    # Such a run did not record what its user had set. These two tell most runs apart.
    values: _Json = {"encoder_revision": "", "init": None, "set_in_code": ["encoder", "seed"]} | dict(stored)
    values.pop("defaults_edition", None)
    if teacher := values.pop("teacher", None):
        name = f"a teacher that was trained on {', '.join(teacher['trained_on'])}"
        values["init"] = {"identity": teacher["identity"], "experiment": teacher["experiment"], "name": name}
    return values | {"model": model(stored["model"])}
