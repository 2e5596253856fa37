"""Hugging Face checkpoints, by name or folder: their config, tokenizer and weights."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import safetensors
import tokenizers

from corefqa_jax.core import encoders, naming
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import Architecture, ModelSpec
from corefqa_jax.storage import exports, hub, run_folder
from data_prep.common import extras, hashing, locations, reading, writing
from data_prep.common.locations import Path
from data_prep.errors import InputError

TINY = "tiny"
_PICKLED = "pytorch_model.bin"
_VOCABULARIES = ("vocab.json", "vocab.txt", "sentencepiece.bpe.model", "spm.model")
_DESCRIPTION = ["config.json", "*token*.json", "merges.txt", *_VOCABULARIES]

_BASE = {
    "model_type": "roberta",
    "vocab_size": 50265,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "max_position_embeddings": 514,
    "pad_token_id": 1,
    "type_vocab_size": 1,
    "layer_norm_eps": 1e-5,
}
_FOR_QA = {"architectures": ["RobertaForQuestionAnswering"]}
_SHIPPED = {
    "FacebookAI/roberta-large": _BASE
    | {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096},
    "FacebookAI/roberta-base": _BASE,
    "deepset/roberta-base-squad2": _BASE | _FOR_QA,
    "deepset/tinyroberta-squad2": _BASE | _FOR_QA | {"num_hidden_layers": 6},
}


@dataclasses.dataclass(frozen=True)
class EncoderFiles:
    """All of an encoder but its weights: its Hugging Face config, and the text of its tokenizer.json.

    `revision` is the hub's commit that they come from, and empty for a folder.
    """

    config: dict[str, Any]
    tokenizer: str
    revision: str = ""

    def with_layers(self, count: int) -> "EncoderFiles":
        """With only that many of its lower layers."""
        changed: dict[str, Any] = {key: count for key in ("num_hidden_layers", "n_layers") if key in self.config}
        if self.config.get("layer_types"):
            changed["layer_types"] = self.config["layer_types"][:count]
        return dataclasses.replace(self, config=self.config | changed)


def _tiny() -> EncoderFiles:
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokens = specials + sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({token: i for i, token in enumerate(tokens)}, []))
    tokenizer.add_special_tokens(specials)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    narrow = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    return EncoderFiles(_BASE | narrow | {"vocab_size": len(tokens)}, tokenizer.to_str())


def _folder(name: str, revision: str, patterns: list[str]) -> Path:
    """The folder `name`, or the cached copy of those files of the hub's model."""
    if locations.absolute(name).is_dir():
        if revision:
            raise InputError(f"{name} is a folder, which has no revisions. Leave encoder_revision empty.")
        return locations.absolute(name)
    locations.check_model_name(name)
    return hub.fetch(name, revision, patterns)


def _converted(folder: Path, name: str) -> str:
    import transformers

    try:
        return transformers.AutoTokenizer.from_pretrained(os.fspath(folder)).backend_tokenizer.to_str()
    except Exception as error:  # Each kind of vocabulary fails in a way of its own.
        raise InputError(
            f"{name} has no tokenizer.json, and transformers could not make one from its vocabulary "
            f"({' '.join(str(error).split()):.200}). Save one there with `tokenizer.save_pretrained`."
        ) from error


def _tokenizer(folder: Path, name: str) -> str:
    if (folder / "tokenizer.json").exists():
        return reading.read_text(folder / "tokenizer.json")
    # Without any vocabulary file, transformers would build an empty tokenizer and say nothing.
    if not any((folder / each).exists() for each in _VOCABULARIES):
        raise InputError(f"{name} has no tokenizer. Save one there with `tokenizer.save_pretrained`.")
    # Importing transformers takes longer than all the rest of a short command, so its result is kept.
    sources = {path.name: hashing.file_checksum(path) for pattern in _DESCRIPTION for path in folder.glob(pattern)}
    key = hashing.digest([sorted(sources.items()), importlib.metadata.version("transformers")])
    with contextlib.suppress(InputError):
        return reading.read_text(locations.cache_folder("tokenizers") / key)
    converted = _converted(folder, name)
    with contextlib.suppress(InputError):  # With a read-only home, it is just converted each time.
        writing.write_text(locations.cache_folder("tokenizers") / key, converted)
    return converted


def describe(name: str, revision: str = "") -> EncoderFiles:
    if name == TINY:
        return _tiny()
    folder = _folder(name, revision, _DESCRIPTION)
    exports.check(folder)
    if not (folder / "config.json").exists():
        raise InputError(f"{name} has no config.json, so it is neither a run folder nor a Hugging Face model.")
    if (folder / run_folder.MARKER).exists():
        raise InputError(f"{name} is a run folder, not an encoder. Name it in --config.init.")
    config = reading.read_json(folder / "config.json")
    encoders.architecture(config, name)
    # The hub's cache names each snapshot by its commit.
    return EncoderFiles(config, _tokenizer(folder, name), "" if locations.absolute(name).is_dir() else folder.name)


def knows_no_answer(name: str, revision: str = "") -> bool:
    """Whether a QA checkpoint has trained on SQuAD 2.0. Only its name, or the header of its card, can say so."""
    card = _folder(name, revision, ["README.md"]) / "README.md"
    header = re.match(r"(?s)---\n.*?\n---", reading.read_text(card)) if card.exists() else None
    datasets = re.search(r"(?m)^datasets:.*(?:\n\s*- .*)*", header[0]) if header else None
    return bool(re.search(r"(?i)squad[-_ ]?v?2", f"{Path(name).name} {datasets[0] if datasets else ''}"))


def describe_offline(name: str, revision: str = "") -> EncoderFiles:
    """A shipped size's encoder is never fetched for this, so its tokenizer may be empty."""
    if name in _SHIPPED and not locations.absolute(name).is_dir():
        import huggingface_hub

        cached = huggingface_hub.try_to_load_from_cache(name, "tokenizer.json", revision=revision or None)
        return EncoderFiles(_SHIPPED[name], reading.read_text(cached) if isinstance(cached, str) else "")
    return describe(name, revision)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[naming.Readers]:
    """The file is not mapped into memory, where each tensor that had been read would stay beside its copy."""
    try:
        # The library reads bf16 from a file alone, and not from bytes.
        with locations.explained("read", path), tempfile.TemporaryDirectory() as folder:
            local = Path(folder) / path.name if locations.is_remote(path) else path
            if local != path:
                path.copy(local)
            with safetensors.safe_open(os.fspath(local), "numpy", backend="pread") as file:
                yield {key: functools.partial(file.get_tensor, key) for key in file.offset_keys()}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged or cut off ({error}). Download or copy it again.") from error


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    with _opened(path) as readers:
        return {key: read() for key, read in readers.items()}


def _read_pickled(path: Path) -> naming.Readers:
    """Some checkpoints, DeBERTa-v3's among them, are on the hub in PyTorch's own format alone."""
    torch = extras.torch_module("torch")
    with locations.explained("read", path), path.open("rb") as stream:
        try:
            tensors = torch.load(stream, map_location="cpu", weights_only=True)
            return {key: tensor.float().numpy for key, tensor in tensors.items()}
        except Exception as error:  # Its archive and its unpickler each fail in many ways.
            raise InputError(f"{path} is damaged, or holds more than weights. Download or save it again.") from error


def weight_files(name: str, revision: str) -> list[Path]:
    """Downloaded, if need be."""
    if not locations.absolute(name).is_dir():
        locations.check_model_name(name)
        hub.say_size(name, revision, "model.safetensors")
    folder = _folder(name, revision, ["model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"])
    if (folder / "model.safetensors").exists():
        return [folder / "model.safetensors"]
    if (folder / "model.safetensors.index.json").exists():
        shards = reading.read_json(folder / "model.safetensors.index.json")["weight_map"].values()
        return [folder / shard for shard in sorted(set(shards))]
    if (pickled := _folder(name, revision, [_PICKLED]) / _PICKLED).exists():
        return [pickled]
    raise InputError(f"{name} has no model.safetensors. Load it in transformers and `save_pretrained` it.")


def checksum(name: str, revision: str = "") -> str:
    """Identifies the weights, under whatever name."""
    return TINY if name == TINY else hashing.digest(list(map(hashing.file_checksum, weight_files(name, revision))))


def _plain_name(key: str, shape: Architecture) -> str:
    # The first BERT checkpoints kept TensorFlow's names for LayerNorm.
    key = key.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
    for model_type in encoders.get(shape.family).MODEL_TYPES.values():
        key = key.removeprefix(model_type.weight_prefix)
    return key


def each_weight(name: str, spec: ModelSpec, revision: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The checkpoint's weights under our names, in fp32. The reader's new layers are not among them.

    Each is read when its turn comes, so that a caller who moves them to a device never holds the model twice.
    """
    if name == TINY:
        return
    with contextlib.ExitStack() as files:
        readers: naming.Readers = {}
        for path in weight_files(name, revision):
            own = _read_pickled(path) if path.name == _PICKLED else files.enter_context(_opened(path))
            readers |= {_plain_name(key, spec.architecture): read for key, read in own.items()}
        yield from naming.from_theirs(readers, spec, name)


def weights(name: str, spec: ModelSpec, revision: str = "") -> Params:
    return dict(each_weight(name, spec, revision))
