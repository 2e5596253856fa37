"""A model as a Hugging Face folder, or as an adapter that names its base model.

A span reader is whole in the Hugging Face model; other heads lie beside it.
"""

import dataclasses
import json
import logging
from collections.abc import Sequence
from typing import Any, TypedDict

import jax
import numpy as np
import safetensors.numpy

import data_prep
from corefqa_jax import schema
from corefqa_jax.core import adapting, encoders, naming, network
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import Architecture, ModelSpec
from corefqa_jax.inference import calibrating, loading, peft
from corefqa_jax.storage import exports, models, pretrained, run_folder
from corefqa_jax.storage.models import StoredModel
from corefqa_jax.storage.run_folder import Unfinished
from data_prep.common import checksums, locations, writing
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError

_log = logging.getLogger(__name__)


class Exported(TypedDict):
    path: str
    reader: str
    unfinished: Unfinished | None
    calibration: dict[str, dict[str, float]]


def _tokenizer_config(tokenizer: str, shape: Architecture, model_type: encoders.ModelType) -> dict[str, Any]:
    """The generic class uses tokenizer.json as it is, where a model's own would rebuild it with its defaults."""
    added = {token["content"] for token in json.loads(tokenizer)["added_tokens"]}
    spellings = encoders.get(shape.family).SPECIAL_TOKENS
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": shape.max_length,
        "model_input_names": model_type.input_names,
        **{role: token for role, tokens in spellings.items() for token in tokens if token in added},
    }


def _save(path: Path, tensors: dict[str, np.ndarray]) -> None:
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    path.write_bytes(safetensors.numpy.save(contiguous, metadata={"format": "pt"}))


def _write_whole(folder: Path, model: StoredModel, weights: Params) -> ModelSpec:
    """Writes a Hugging Face folder, with any adapters merged, and returns what it then is."""
    params = adapting.merged(weights, model.spec)
    # `frozen_layers` stays, since the resolver's heads read the mean of the layers above those.
    spec = dataclasses.replace(model.spec, adapter_rank=0)
    config, tokenizer = model.encoder.config, model.encoder.tokenizer
    model_type = encoders.get(spec.architecture.family).MODEL_TYPES[config["model_type"]]
    if spec.reader == "span":
        class_name, prefix, held = "ForQuestionAnswering", model_type.weight_prefix, tuple(params)
    else:
        class_name, prefix, held = "Model", "", tuple(name for name in params if name.startswith(network.ENCODER))
    config = {key: value for key, value in config.items() if key not in ("_name_or_path", "torch_dtype")}
    config |= {"architectures": [model_type.class_stem + class_name], "dtype": "float32"}

    _save(folder / "model.safetensors", naming.to_theirs({n: params[n] for n in held}, spec.architecture, prefix))
    if heads := {name: weight for name, weight in params.items() if name not in held}:
        _save(folder / exports.HEADS, heads)
    writing.write_json(folder / "config.json", config)
    writing.write_text(folder / "tokenizer.json", tokenizer)
    writing.write_json(folder / "tokenizer_config.json", _tokenizer_config(tokenizer, spec.architecture, model_type))
    return spec


def _base_of(model: StoredModel, weights: Params) -> dict[str, str]:
    """What an adapter names in place of the weights that did not learn, once it is seen to give those."""
    name, revision, remedy = model.base, model.encoder.revision, "Leave out --adapter and --peft."
    if not model.spec.adapter_rank:
        raise InputError(f"{model.origin.name} was not trained as an adapter (adapter_rank). {remedy}")
    if name == pretrained.TINY:
        raise InputError(f"The encoder of {model.origin.name} is random, so an adapter has no base model. {remedy}")
    given = pretrained.weights(name, model.spec, revision)
    if not all(np.array_equal(given[each], weights[each]) for each in network.frozen_shapes(model.spec)):
        raise InputError(
            f"{name} has changed since {model.origin.name} was trained on it, or that started from a model whose "
            f"encoder had been trained further. {remedy}"
        )
    if revision:
        return {"name": name, "revision": revision}
    return {"name": str(locations.absolute(name)), "revision": "", "checksum": pretrained.checksum(name)}


def export(
    model: PathLike,
    out: PathLike,
    *,
    adapter: bool = False,
    for_peft: bool = False,
    calibrate: Sequence[PathLike] = (),
    data_dir: PathLike | None = None,
    reader: str | None = None,
) -> Exported:
    """With `adapter`, only what was learnt is written, and `for_peft` adds that library's files to it.

    `calibrate` are held-out sets, for the answers' confidence.
    """
    if not models.is_shipped(model) and locations.absolute(model).resolve() == locations.absolute(out).resolve():
        raise InputError(f"{out} is the model itself. Choose another --out.")
    writing.check_replaceable(out, exports.KIND)
    stored = models.find(model, reader)
    stored.refuse_retired()
    held_out = [data_prep.read(source, data_dir=data_dir) for source in calibrate]
    loaded = loading.on_mesh(stored, loading.copies())
    weights, spec, adapter = jax.device_get(dict(loaded.params)), stored.spec, adapter or for_peft
    if not all(np.isfinite(weight).all() for weight in weights.values()):
        raise InputError(f"{model} has weights that are not finite: its training diverged.")

    origin = dataclasses.asdict(stored.origin) | {"training_passages": sorted(stored.origin.training_passages)}
    del origin["name"]
    about = {"format_version": exports.FORMAT_VERSION, "versions": run_folder.versions(), "origin": origin}
    if adapter:
        about["base"] = _base_of(stored, weights)
    fitted = dict(stored.scales) | calibrating.scales(loaded, held_out)
    if scales := {kind: dataclasses.asdict(scale) for kind, scale in fitted.items()}:
        about["calibration"] = scales
    with writing.whole_folder(out, exports.KIND, last=exports.MARKER) as folder:
        if adapter:
            learnt = {name: weights[name].astype(np.float16) for name in network.learning_shapes(spec)}
            _save(folder / exports.ADAPTER, learnt)
        if for_peft:
            config, tensors = peft.adapter(stored, learnt)
            writing.write_json(folder / peft.CONFIG, config)
            _save(folder / peft.WEIGHTS, tensors)
        about["model"] = schema.to_json(spec if adapter else _write_whole(folder, stored, weights))
        about[checksums.FILES] = checksums.of_files(folder, [path.name for path in locations.children(folder)])
        writing.write_json(folder / exports.MARKER, checksums.added(about))
    if models.is_ready_reader(model):
        _log.info("This is the ready model's reader. Its resolver is exported as `%s`.", exports.READY_RESOLVER)
    return {"path": str(out), "reader": spec.reader, "unfinished": stored.origin.unfinished, "calibration": scales}
