"""The paper's grid: setups by readers by seeds, each an ordinary run, and then the report."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

import data_prep
from corefqa_jax.core.recipe import ModelSpec, Stage
from corefqa_jax.reporting import page
from corefqa_jax.runtime import hosts
from corefqa_jax.storage import pretrained, stage_cache
from corefqa_jax.storage.run_folder import RunFolder
from corefqa_jax.storage.tokens import Tokenizer
from corefqa_jax.training import feed, prerequisites, stages
from corefqa_jax.training import settings as config_settings
from data_prep.common import locations, reading
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError

_log = logging.getLogger(__name__)


def configs(
    setups: Sequence[str], readers: Sequence[str], variant: str, seeds: Sequence[int], overrides: Sequence[str]
) -> dict[str, ConfigDict]:
    """Each run's config by its folder's name. Seeds vary slowest, so that a whole table comes first."""
    for override in overrides:
        if override.split("=")[0] in ("seed", "reader"):
            raise InputError(f"--config.{override} would make the runs the same. Use --seeds and --readers.")
    found = {}
    for seed, reader, setup in itertools.product(seeds, readers, setups):
        config = config_settings.load_config(f"{setup}:{reader},{variant}", [*overrides, f"seed={seed}"])
        name = f"{Path(setup).stem}-{reader}-seed{seed}"
        if name in found:
            raise InputError(f"Two runs would both be {name}. Name each setup, reader and seed once.")
        found[name] = config
    if not found:
        raise InputError("The grid is empty. Name at least one setup, reader and seed.")
    return found


def dry_run(runs: dict[str, ConfigDict], workdir: PathLike, data_dir: PathLike | None) -> dict[str, Any]:
    """Each run's stages with their steps (None where data is missing), and which are done or shared. Writes nothing."""
    read = functools.cache(lambda name: data_prep.read(name, data_dir=data_dir))
    describe = functools.cache(pretrained.describe)

    @functools.cache
    def steps(encoder: str, spec: ModelSpec, stage: Stage) -> int:
        return feed.Feed(
            spec, stage, list(map(read, stage.datasets)), Tokenizer(describe(encoder).tokenizer, spec)
        ).steps

    listed: list[dict[str, Any]] = []
    trained_by: dict[str, str] = {}
    absent: dict[str, None] = {}
    for name, config in runs.items():
        settings = config_settings.resolve(config)
        encoder, lacks = settings["encoder"], prerequisites.missing(settings, data_dir)
        absent |= dict.fromkeys(lacks)
        spec = config_settings.model_spec(settings, pretrained.architecture(describe(encoder).config, encoder))
        recipes = config_settings.stages(settings)
        # Within one data folder a name stands for its contents, and a missing set has no checksum.
        by_name = {each: each for stage in recipes for each in (*stage.datasets, stage.dev)}
        run = RunFolder(Path(workdir) / name)
        conflicts = (
            config_settings.differences(reading.read_json(run.config), settings) if stages.has_weights(run) else []
        )
        entries = []
        for number, (stage, identity) in enumerate(
            zip(recipes, stage_cache.identities(spec, recipes, by_name, encoder), strict=True), 1
        ):
            known = not set(stage.datasets) & set(lacks)
            entries.append(
                {
                    "datasets": list(stage.datasets),
                    "steps": steps(encoder, spec, dataclasses.replace(stage, seed=0, dev="")) if known else None,
                    "finished": run.stage(number).finished and not conflicts,
                    "shared_with": trained_by.get(identity),
                }
            )
            trained_by.setdefault(identity, name)
        listed.append({"name": name, "stages": entries, "missing": lacks, "conflicts": conflicts})
    left = [s["steps"] or 0 for run in listed for s in run["stages"] if not s["finished"] and not s["shared_with"]]
    return {"runs": listed, "steps": sum(left), "missing": list(absent)}


def reproduce(runs: dict[str, ConfigDict], workdir: PathLike, data_dir: PathLike | None) -> dict[str, Any]:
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
        folders = [path for path in sorted(root.iterdir()) if RunFolder(path).exists and path.name not in failed]
        report = hosts.on_leader(lambda: page.report(folders, root / "report.html", failed=list(failed)))
    return {"runs": done, "failed": failed, "report": report}
