"""A run's model as a Hugging Face folder, or as an adapter that names its base model.

An unshared span reader is whole in the Hugging Face model; other heads lie beside it.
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
from corefqa_jax.core import adapting, encoders, naming, network
from corefqa_jax.core.recipe import Architecture, ModelSpec
from corefqa_jax.inference import calibrating, loading
from corefqa_jax.inference.model import Model
from corefqa_jax.storage import exports, pretrained, released, run_folder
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
    added = {piece["content"] for piece in json.loads(tokenizer)["added_tokens"]}
    spellings = encoders.get(shape.family).SPECIAL_PIECES
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": shape.max_length,
        "model_input_names": model_type.input_names,
        **{role: piece for role, pieces in spellings.items() for piece in pieces if piece in added},
    }


def _save(path: Path, tensors: dict[str, np.ndarray]) -> None:
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    path.write_bytes(safetensors.numpy.save(contiguous, metadata={"format": "pt"}))


def _write_whole(folder: Path, model: Model, run: run_folder.RunFolder) -> ModelSpec:
    """Writes a Hugging Face folder, with any adapters merged, and returns what it then is."""
    params = adapting.merged(jax.device_get(dict(model.params)), model.spec)
    # `frozen_layers` stays, since the antecedent head reads the mean of the layers above those.
    spec = dataclasses.replace(model.spec, adapter_rank=0)
    config, tokenizer = run.read_encoder(), run.read_tokenizer()
    model_type = encoders.get(spec.architecture.family).MODEL_TYPES[config["model_type"]]
    if spec.shared_layers:
        _log.warning(
            "This model's %d shared layers read the question and the passage apart, which transformers cannot do. "
            "So the export is no transformers QA model. corefqa opens it, and gives the run's answers.",
            spec.shared_layers,
        )
    if spec.reader == "span" and not spec.shared_layers:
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


def _base_of(model: Model, run: run_folder.RunFolder) -> dict[str, str]:
    """What an adapter names in place of the weights that did not learn, once it is seen to give those."""
    name, revision = run.read_config()["encoder"], run.manifest()["encoder_revision"]
    if not model.spec.adapter_rank or name == pretrained.TINY:
        raise InputError(
            f"{run.path} was not trained as an adapter over a pretrained encoder (adapter_rank). Leave out --adapter."
        )
    given = pretrained.weights(name, model.spec, revision)
    if not all(np.array_equal(given[each], model.params[each]) for each in network.frozen_shapes(model.spec)):
        raise InputError(f"{name} has changed since {run.path} was trained on it. Leave out --adapter.")
    if revision:
        return {"name": name, "revision": revision}
    return {"name": str(locations.absolute(name)), "revision": "", "checksum": pretrained.checksum(name)}


def export(
    workdir: PathLike,
    out: PathLike,
    *,
    adapter: bool = False,
    calibrate: Sequence[PathLike] = (),
    data_dir: PathLike | None = None,
) -> Exported:
    """With `adapter`, only what was learnt is written. `calibrate` are held-out sets, for the answers' confidence."""
    run = run_folder.RunFolder(workdir)
    if not run.exists:
        raise InputError(f"{workdir} is not a run folder: it has no {run_folder.MARKER}. Name a --workdir of `train`.")
    writing.check_replaceable(out, exports.KIND)
    held_out = [data_prep.read(source, data_dir=data_dir) for source in calibrate]
    model = loading.load(run.path)
    if not all(np.isfinite(weight).all() for weight in model.params.values()):
        raise InputError(f"{workdir} has weights that are not finite: its training diverged.")

    origin = dataclasses.asdict(model.origin) | {"training_passages": sorted(model.origin.training_passages)}
    del origin["name"]
    about = {"format_version": exports.FORMAT_VERSION, "versions": run_folder.versions(), "origin": origin}
    if adapter:
        about["base"] = _base_of(model, run)
    if scales := {kind: dataclasses.asdict(each) for kind, each in calibrating.scales(model, held_out).items()}:
        about["calibration"] = scales
    with writing.whole_folder(out, exports.KIND, last=exports.MARKER) as folder:
        if adapter:
            learnt = network.learning_shapes(model.spec)
            _save(folder / exports.ADAPTER, {name: np.asarray(model.params[name], np.float16) for name in learnt})
        about["model"] = released.spec_to_json(model.spec if adapter else _write_whole(folder, model, run))
        about[checksums.FILES] = checksums.of_files(folder, [path.name for path in locations.children(folder)])
        writing.write_json(folder / exports.MARKER, checksums.added(about))
    return {"path": str(out), "reader": model.spec.reader, "unfinished": model.origin.unfinished, "calibration": scales}
