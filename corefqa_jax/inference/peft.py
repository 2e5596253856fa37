"""An adapter as the library `peft` stores one, with the span head as the base model's answer layer."""

import collections
import logging
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from corefqa_jax.core import encoders, naming, network
from corefqa_jax.core.encoders.dense import ADAPTER_SCALE
from corefqa_jax.core.network import Params
from corefqa_jax.storage import exports, pretrained
from corefqa_jax.storage.models import StoredModel
from data_prep.common import locations

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"

_log = logging.getLogger(__name__)


def _warn_of_differences(model: StoredModel, has_span_head: bool) -> None:
    base = pretrained.describe(model.base, model.encoder.revision)
    layers = model.spec.architecture.layers
    if layers < encoders.architecture(base.config, model.base).layers:
        _log.warning("It uses only the base model's lower layers. Open that with num_hidden_layers=%d.", layers)
    if model.spec.reader != "span":
        opened = "the encoder and the span head" if has_span_head else "the encoder"
        _log.info("peft opens %s. The other heads are in %s, for corefqa.", opened, exports.ADAPTER)


def adapter(model: StoredModel, weights: Params) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its config and its tensors, from the weights that learnt."""
    spec, shape = model.spec, model.spec.architecture
    span_head = {name: weight for name, weight in weights.items() if network.is_span_head(name)}
    _warn_of_differences(model, bool(span_head))
    model_type = encoders.get(shape.family).MODEL_TYPES[model.encoder.config["model_type"]]
    prefix = model_type.weight_prefix if span_head else ""

    by_module: dict[str, dict[int, tuple[np.ndarray, np.ndarray]]] = collections.defaultdict(dict)
    for ours in (name.removesuffix(".down") for name in weights if name.endswith(".down")):
        theirs, names = naming.tensors_of(f"{ours}.kernel", shape)
        for name, down, up in zip(
            names[spec.frozen_layers :], weights[f"{ours}.down"], weights[f"{ours}.up"], strict=True
        ):
            by_module[prefix + name.removesuffix(".weight")][theirs.part] = down.T, up.T

    answer_layer = naming.to_theirs(span_head, shape, prefix)
    tensors, ranks = dict(answer_layer), {}
    for module, parts in by_module.items():
        # Where transformers has several of our matrices as one, their adapters are one of a higher rank.
        downs, ups = zip(*(parts[part] for part in sorted(parts)), strict=True)
        tensors |= {f"{module}.lora_A.weight": np.concatenate(downs), f"{module}.lora_B.weight": block_diag(*ups)}
        if len(parts) > 1:
            ranks[module] = len(parts) * spec.adapter_rank
    config = {
        "peft_type": "LORA",
        "task_type": "QUESTION_ANS" if span_head else "FEATURE_EXTRACTION",
        "base_model_name_or_path": model.base if model.encoder.revision else str(locations.absolute(model.base)),
        "revision": model.encoder.revision or None,
        "r": spec.adapter_rank,
        "lora_alpha": round(ADAPTER_SCALE * spec.adapter_rank),
        "rank_pattern": ranks,
        "alpha_pattern": {module: round(ADAPTER_SCALE * rank) for module, rank in ranks.items()},
        "target_modules": sorted(by_module),
        "modules_to_save": sorted({name.partition(".")[0] for name in answer_layer}) or None,
        "inference_mode": True,
    }
    return config, {f"base_model.model.{name}": tensor for name, tensor in tensors.items()}
