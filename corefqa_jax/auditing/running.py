"""How much of a QA set can be answered by shortcuts: checking the request, and running its probes."""

import functools
import logging
import os
import re
from collections.abc import Sequence

from ml_collections import ConfigDict

import data_prep
from corefqa_jax.auditing import output, summary
from corefqa_jax.auditing.probes import APART, Probe, choose, trained
from corefqa_jax.auditing.probes.values import Inputs, Outcome, Training
from corefqa_jax.runtime import hosts
from corefqa_jax.scoring import scores
from corefqa_jax.scoring.audit_format import AuditSummary
from corefqa_jax.training.settings import load_config
from data_prep.common import locations
from data_prep.common.locations import PathLike
from data_prep.errors import InputError
from data_prep.example import AnswerMode
from data_prep.qa.in_memory import Source
from data_prep.shortcuts import similarity

_log = logging.getLogger(__name__)


class AuditResult(AuditSummary):
    """What `audit` returns: the summary, and the folder that it was written to."""

    path: str


def _run_probes(chosen: Sequence[Probe], inputs: Inputs) -> dict[str, Outcome]:
    for probe in chosen:
        hosts.everywhere(functools.partial(probe.load, inputs))
    # The quick ones go first, so that what they refuse is known before hours of training.
    outcomes = {probe.NAME: probe.run(inputs) for probe in sorted(chosen, key=lambda probe: probe.TRAINS)}
    return {probe.NAME: outcomes[probe.NAME] for probe in chosen}


def audit(
    source: Source,
    out: PathLike,
    *,
    train: Source | None = None,
    config: ConfigDict | None = None,
    stage_cache: PathLike | None = None,
    probes: str | Sequence[str] | None = None,
    sentence_model: str = similarity.DEFAULT_MODEL,
    subsamples: str = "10x100",
    seed: int = 0,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
) -> AuditResult:
    """Runs the shortcut probes on a set, and returns what `corefqa audit --json` prints.

    Args:
        source: A QA file, a prepared set's name, or a sequence of `Example`s or of rows.
        out: A folder, which gets the flags, the unsolved questions, a page and a plot.
        train: What the trained probes learn from. Without it, only the others run.
        config: Their recipe, from `load_config`; by default "baseline:tase,large".
        stage_cache: Where their runs are kept for other audits; by default, in the user's cache.
        probes: Which to run; by default, all that can. frequent-name flags questions only if it is named.
        sentence_model: A sentence-transformers model's name or folder.
        subsamples: How many draws, and of how many questions.
        seed: For the random entity's draw and the subsamples.
        data_dir: Where prepared sets are.
        answers: Whether several gold answers are "parts" or "alternatives".
    """
    chosen = choose(probes, can_train=train is not None)
    if not (draws := re.fullmatch(r"([1-9]\d{0,3})x([1-9]\d*)", subsamples)):
        raise InputError(f"--subsamples {subsamples}: write how many draws and their size, as in 10x100.")
    if config is not None and train is None:
        raise InputError("--config is for the probes that train. Name their training set with --train.")

    def read() -> Inputs:
        files = [name for name in (source, train) if isinstance(name, str | os.PathLike) and locations.is_file(name)]
        output.check(out, [stage_cache, *files] if stage_cache else files)
        qa_set = data_prep.read(source, data_dir=data_dir, answers=answers)
        scores.check_scorable(qa_set)
        training = None
        if train is not None and any(probe.TRAINS for probe in chosen):
            train_set = data_prep.read(train, data_dir=data_dir, answers=answers)
            scores.check_labelled(train_set)
            adapted = trained.adapted(load_config("baseline") if config is None else config)
            training = Training(train_set, adapted, locations.absolute(stage_cache or locations.cache_folder("probes")))
        elif train is not None:
            _log.warning("None of these probes trains, so --train is not used.")
        return Inputs(qa_set, seed, sentence_model, training)

    inputs = hosts.everywhere(read)
    qa_set = inputs.qa_set
    hosts.check_same({"the audited set": qa_set.checksum, "--probes": [probe.NAME for probe in chosen], "--seed": seed})
    outcomes = _run_probes(chosen, inputs)
    apart = {probe.NAME: outcomes.pop(probe.NAME) for probe in chosen if probes is None and probe in APART}
    rows = summary.flagged_questions(qa_set, outcomes)
    figures = summary.summarize(inputs, outcomes, apart, rows, draws=int(draws[1]), draw_size=int(draws[2]))
    reasons = {probe.NAME: probe.REASON for probe in chosen}
    hosts.on_leader(lambda: output.write(out, qa_set, rows, figures, reasons))
    return {**figures, "path": str(out)}
