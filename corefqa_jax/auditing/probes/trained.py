"""What the trained probes share: each trains a reader on altered data, and then answers the unaltered set.

That is an ordinary run. Its folder is named by all that decides its weights, so that one training serves every set
that is audited. What needs JAX is imported inside the functions, since `corefqa --help` imports every probe.
"""

import copy
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from corefqa_jax.auditing.probes.values import Finding, Inputs, Outcome
from corefqa_jax.scoring.audit_format import ProbeDetails
from corefqa_jax.scoring.results_folder import ROWS, SCORES
from data_prep.common import hashing, reading
from data_prep.common.tally import Tally
from data_prep.datasets import records
from data_prep.errors import InputError
from data_prep.example import QASet

if TYPE_CHECKING:
    from ml_collections import ConfigDict

_WITHOUT_QA = {"small": "distilbert/distilroberta-base", "medium": "FacebookAI/roberta-base"}
"""For each size that starts from a QA checkpoint, an encoder of its shape that has had no such training."""

_log = logging.getLogger(__name__)


def adapted(config: "ConfigDict") -> "ConfigDict":
    """The config as a probe uses it. An encoder that was trained on QA would have that training measured."""
    from corefqa_jax.configs import base
    from corefqa_jax.core import encoders
    from corefqa_jax.storage import pretrained
    from corefqa_jax.training import settings as config_settings

    config, usual = copy.deepcopy(config), base.get_config().data
    if len(config.stages) != 1 or config.data.dev or (config.data.train, config.data.eval) != (usual.train, usual.eval):
        raise InputError(
            "A probe trains for one stage on --train, and keeps its last weights. "
            "Use a setup such as baseline, and leave data.train, data.dev and data.eval alone."
        )
    if config.init:
        raise InputError("A probe would measure what config.init has learnt. Leave it out.")
    config.data.update(dev="", eval="")
    config.encoder = {base.ENCODERS[size]: name for size, name in _WITHOUT_QA.items()}.get(
        config.encoder, config.encoder
    )
    config_settings.resolve(config)
    encoder = pretrained.describe(config.encoder, config.encoder_revision)
    if encoders.architecture(encoder.config, config.encoder).has_answer_layer:
        raise InputError(
            f"{config.encoder} was trained on QA, and a probe would measure that. "
            f"Use an encoder that was not, such as --config.encoder={_WITHOUT_QA['small']}."
        )
    return config


def run(probe: str, inputs: Inputs, alter: Callable[[QASet, Tally], QASet]) -> Outcome:
    """`alter` takes from the training set all but the shortcut, and counts in the tally what it leaves out."""
    from corefqa_jax.inference import evaluation, loading
    from corefqa_jax.runtime import hosts
    from corefqa_jax.storage import locks, pretrained, stored_config
    from corefqa_jax.storage.run_folder import RunFolder
    from corefqa_jax.training import settings as config_settings
    from corefqa_jax.training import stages

    assert inputs.training, f"{probe} trains, so it must set TRAINS."
    audited, home, tally = inputs.qa_set, inputs.training.home, Tally()
    altered = alter(inputs.training.qa_set, tally)
    tally.warn(inputs.training.qa_set.name)
    config, data = copy.deepcopy(inputs.training.config), f"{probe}-{altered.checksum[:12]}"
    config.update(setup=probe)
    config.stages[0].datasets = (data,)
    experiment = stored_config.experiment(config_settings.resolve(config))
    weights = pretrained.checksum(config.encoder, config.encoder_revision)
    folder = RunFolder(home / f"{probe}-{hashing.digest([experiment, weights])[:12]}")
    _log.info("The probe %s uses the run %s.", probe, folder.path)

    with locks.held(home / f"{data}.lock", lambda: _log.info("Another audit is using this probe. Waiting for it.")):
        hosts.on_leader(lambda: records.exists(data, home / "sets") or records.write(altered, data, home / "sets"))
        result = stages.train(config, folder.path, data_dir=home / "sets")
        name = audited.checksum[:12]
        evaluation.evaluate_sets(
            loading.load(folder.path, reader=config.reader), {name: audited}, folder.evaluation, reuse=True
        )
        rows, summary, fed = hosts.on_leader(
            lambda: (
                reading.read_json_lines(folder.evaluation / name / ROWS),
                reading.read_json(folder.evaluation / name / SCORES),
                reading.read_json(folder.stage(1).summary),
            )
        )
    findings = [Finding(bool(r["em"]), [(s["start"], s["end"]) for s in r["answers"]], r["em"]) for r in rows]
    details: ProbeDetails = {
        "reader": config.reader,
        "encoder": config.encoder,
        "run": str(folder.path),
        "steps": result["steps"],
        "trained_on": fed["questions"],
        "epochs": result["steps"] / fed["steps_per_epoch"],
        "f1": summary["f1"],
        "notes": fed["notes"][data] | tally.counts,
    }
    return Outcome(findings, details)
