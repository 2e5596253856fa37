"""The paper's grid: setups by readers by seeds, each an ordinary run, and then the report."""

import dataclasses
import functools
import itertools
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from ml_collections import ConfigDict

from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.reporting import page
from corefqa_jax.runtime import hosts
from corefqa_jax.storage import pretrained, stage_cache, stored_config
from corefqa_jax.storage.run_folder import RunFolder
from corefqa_jax.training import material, prerequisites, run_plan, stages
from corefqa_jax.training import settings as config_settings
from corefqa_jax.training.run_plan import RunPlan
from data_prep.common import hashing, locations
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError

_log = logging.getLogger(__name__)


class ListedStage(TypedDict):
    """`steps` is None where data is missing. `shared_with` names an earlier run that has an equal stage."""

    datasets: list[str]
    steps: int | None
    finished: bool
    shared_with: str | None


class ListedRun(TypedDict):
    name: str
    stages: list[ListedStage]
    missing: list[str]
    conflicts: list[str]


class Listing(TypedDict):
    """`steps` are those that are left to train, as far as they are known."""

    runs: list[ListedRun]
    steps: int
    missing: list[str]


class Reproduced(TypedDict):
    runs: dict[str, stages.Trained]
    failed: dict[str, str]
    report: Mapping[str, Any] | None


def _swept(sweeps: Sequence[str], overrides: Sequence[str]) -> list[tuple[str, ...]]:
    """Each combination of the sweeps' values, as overrides."""
    taken, choices = [override.partition("=")[0] for override in overrides], []
    for sweep in sweeps:
        key, _, listed = sweep.removeprefix("config.").partition("=")
        values = [value.strip() for value in listed.split(",")]
        if len(values) < 2 or len(set(values)) < len(values):
            raise InputError(
                f"--sweep {sweep}: write a setting and its different values, as in learning_rate=1e-5,3e-5."
            )
        if key in (*taken, "seed", "reader"):
            raise InputError(f"--sweep {sweep}: {key} is already set, by --config, --sweep, --seeds or --readers.")
        taken.append(key)
        choices.append([f"{key}={value}" for value in values])
    return list(itertools.product(*choices))


def _distinct(runs: dict[str, ConfigDict]) -> dict[str, ConfigDict]:
    """A sweep may set what one setup never uses, as `data.bart` is to `baseline`. That setup then runs once."""
    first_of: dict[str, str] = {}
    for name, config in runs.items():
        settings = config_settings.resolve(config)
        twin = first_of.setdefault(hashing.digest([settings["setup"], stored_config.experiment(settings)]), name)
        if twin != name:
            _log.warning("%s is left out, since it would repeat %s.", name, twin)
    return {name: runs[name] for name in first_of.values()}


def configs(
    setups: Sequence[str],
    readers: Sequence[str],
    variant: str,
    seeds: Sequence[int],
    overrides: Sequence[str],
    sweeps: Sequence[str] = (),
) -> dict[str, ConfigDict]:
    """Each run's config by its folder's name. Seeds vary slowest, so that a whole table comes first."""
    for override in overrides:
        if override.split("=")[0] in ("seed", "reader"):
            raise InputError(f"--config.{override} would make the runs the same. Use --seeds and --readers.")
    found = {}
    for seed, point, reader, setup in itertools.product(seeds, _swept(sweeps, overrides), readers, setups):
        config = config_settings.load_config(f"{setup}:{reader},{variant}", [*overrides, *point, f"seed={seed}"])
        name = "-".join([Path(setup).stem, reader, *(re.sub(r"[^\w.=-]", "_", each) for each in point), f"seed{seed}"])
        if name in found:
            raise InputError(f"Two runs would both be {name}. Name each setup, reader and seed once.")
        found[name] = config
    if not found:
        raise InputError("The grid is empty. Name at least one setup, reader and seed.")
    if sweeps and len(found := _distinct(found)) <= len(seeds) * len(readers) * len(setups):
        raise InputError(f"--sweep {' '.join(sweeps)} changes the answers of none of these runs.")
    return found


def dry_run(runs: dict[str, ConfigDict], workdir: PathLike, data_dir: PathLike | None) -> Listing:
    """Each run's stages with their steps, and which are done or shared. Writes nothing."""
    read = functools.cache(lambda reader, name: material.of(reader).read(name, data_dir))
    describe = functools.cache(pretrained.describe)
    known_steps: dict[tuple[str, ModelSpec, Stage], int] = {}

    def steps(plan: RunPlan, stage: Stage) -> int | None:
        if not plan.can_feed(stage):
            return None
        key = plan.settings["encoder"], plan.spec, dataclasses.replace(stage, seed=0, dev="")
        if key not in known_steps:
            known_steps[key] = plan.feed(stage).steps
        return known_steps[key]

    listed: list[ListedRun] = []
    trained_by: dict[str, str] = {}
    for name, config in runs.items():
        run = RunFolder(Path(workdir) / name)
        plan = run_plan.build(config_settings.resolve(config), data_dir, run, describe=describe, read=read)
        # Names stand for contents here: a missing set has no checksum, and the encoder's would take a download.
        by_name = {
            n: n + run_plan.weights_checksum(plan.weights, n) for n in prerequisites.training_names(plan.settings)
        }
        start = " ".join(plan.settings[key] for key in ("encoder", "encoder_revision", "init"))
        identities = stage_cache.identities(plan.spec, plan.stages, by_name, start)
        entries: list[ListedStage] = []
        for number, (stage, identity) in enumerate(zip(plan.stages, identities, strict=True), 1):
            entries.append(
                {
                    "datasets": list(stage.datasets),
                    "steps": steps(plan, stage),
                    "finished": run.stage(number).finished and not plan.conflicts,
                    "shared_with": trained_by.get(identity),
                }
            )
            trained_by.setdefault(identity, name)
        listed.append({"name": name, "stages": entries, "missing": plan.missing, "conflicts": plan.conflicts})
    left = [s["steps"] or 0 for run in listed for s in run["stages"] if not s["finished"] and not s["shared_with"]]
    absent = dict.fromkeys(name for run in listed for name in run["missing"])
    return {"runs": listed, "steps": sum(left), "missing": list(absent)}


def reproduce(runs: dict[str, ConfigDict], workdir: PathLike, data_dir: PathLike | None) -> Reproduced:
    """Runs or resumes each in turn. One that fails is named under `failed`, and the others go on."""
    root = locations.absolute(workdir)
    lacks = {name: prerequisites.missing(config_settings.resolve(config), data_dir) for name, config in runs.items()}
    if absent := dict.fromkeys(itertools.chain(*lacks.values())):
        raise prerequisites.lacking(absent, data_dir)
    done, failed = {}, {}
    for index, (name, config) in enumerate(runs.items(), 1):
        _log.info("Run %d of %d: %s", index, len(runs), name)
        try:
            done[name] = stages.train(config, root / name, data_dir=data_dir, stage_cache=root / "stages")
        except Exception as error:  # Days of other runs should not wait on any one fault.
            if hosts.several():  # The others may not have failed, and would now be in another run than this one.
                raise
            ours = isinstance(error, InputError)
            failed[name] = str(error) if ours else f"{type(error).__name__}: {error}"
            _log.warning("%s FAILED, and the grid goes on: %s", name, failed[name], exc_info=not ours)
    report = None
    if any("f1" in summary for result in done.values() for summary in result["sets"].values()):
        # Earlier calls' runs stay in the report. A folder that failed may hold another experiment, so it does not.
        folders = [path for path in locations.children(root) if path.name not in failed and RunFolder(path).exists]
        report = hosts.on_leader(lambda: page.report(folders, root / "report.html", failed=list(failed)))
    return {"runs": done, "failed": failed, "report": report}
