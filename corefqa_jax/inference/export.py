"""A run's model as a Hugging Face folder. A span reader is whole there; other heads lie in a file beside it."""

import dataclasses
import json
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from corefqa_jax.core import network
from corefqa_jax.inference import loading
from corefqa_jax.storage import pretrained, run_folder
from data_prep.common import reading, writing
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError

_CLASSES = {"roberta": "Roberta", "xlm-roberta": "XLMRoberta", "bert": "Bert"}
_SPECIAL_PIECES = {
    "cls_token": ("<s>", "[CLS]"),
    "sep_token": ("</s>", "[SEP]"),
    "pad_token": ("<pad>", "[PAD]"),
    "unk_token": ("<unk>", "[UNK]"),
    "mask_token": ("<mask>", "[MASK]"),
}


def _tokenizer_config(tokenizer: str, model_type: str, max_length: int) -> dict[str, Any]:
    """The generic class uses tokenizer.json as it is, where a model's own would rebuild it with its defaults."""
    added = {piece["content"] for piece in json.loads(tokenizer)["added_tokens"]}
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": max_length,
        "model_input_names": ["input_ids", *["token_type_ids"] * (model_type == "bert"), "attention_mask"],
        **{role: piece for role, pieces in _SPECIAL_PIECES.items() for piece in pieces if piece in added},
    }


def _save(path: Path, tensors: dict[str, np.ndarray]) -> None:
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    path.write_bytes(safetensors.numpy.save(contiguous, metadata={"format": "pt"}))


def export(workdir: PathLike, out: PathLike) -> dict[str, Any]:
    run = run_folder.RunFolder(workdir)
    if not run.exists:
        raise InputError(f"{workdir} is not a run folder: it has no {run_folder.MARKER}. Name a --workdir of `train`.")
    writing.check_replaceable(out, "an export")
    model = loading.load(run.path)
    params, spec = jax.device_get(model.params), model.spec
    whole = spec.reader == "span"
    config, tokenizer = reading.read_json(run.encoder), reading.read_text(run.tokenizer)
    kind = config["model_type"]
    config = {key: value for key, value in config.items() if key not in ("_name_or_path", "torch_dtype")}
    config |= {"architectures": [_CLASSES[kind] + ("ForQuestionAnswering" if whole else "Model")], "dtype": "float32"}

    inside = {name: w for name, w in params.items() if name.startswith(("encoder.", *[network.SPAN_HEAD] * whole))}
    origin = dataclasses.asdict(model.origin) | {"training_passages": sorted(model.origin.training_passages)}
    del origin["name"]
    with writing.whole_folder(out, "an export", last=loading.EXPORT_MARKER) as folder:
        _save(
            folder / "model.safetensors",
            pretrained.to_theirs(inside, ("bert." if kind == "bert" else "roberta.") * whole),
        )
        if not whole:
            _save(folder / loading.EXPORTED_HEADS, {name: w for name, w in params.items() if name not in inside})
        writing.write_json(folder / "config.json", config)
        writing.write_text(folder / "tokenizer.json", tokenizer)
        writing.write_json(
            folder / "tokenizer_config.json", _tokenizer_config(tokenizer, kind, spec.architecture.max_length)
        )
        about = {"format_version": loading.EXPORT_FORMAT_VERSION, "versions": run_folder.versions()}
        writing.write_json(
            folder / loading.EXPORT_MARKER, about | {"model": dataclasses.asdict(spec), "origin": origin}
        )
    return {"path": str(out), "reader": spec.reader, "unfinished": model.origin.unfinished}
