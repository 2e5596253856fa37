import shutil

import pytest

import data_prep
from corefqa_jax.inference import evaluation
from corefqa_jax.training import loop
from data_prep import InputError
from tests import helpers


@pytest.fixture
def grid(cli, data_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(data_dir, "data")
    data_prep.convert(helpers.SAMPLES / "stories.conll", "conll_bart")
    flags = "--size", "tiny", "--readers", "tase", "--setups", "baseline,bart_only,transfer_bart", "--workdir", "W"
    return lambda *more, **options: cli("reproduce", *flags, *helpers.tiny_flags("data.eval=test"), *more, **options)


@pytest.fixture
def trained(monkeypatch):
    """The stages trained, in order. An exception in `faults` is raised in place of training that stage."""
    original = loop.train_stage

    def train_stage(context, stage, data, folder, *rest):
        name = f"{folder.path.parent.name}/{folder.path.name}"
        if name in train_stage.faults:
            raise train_stage.faults.pop(name)
        train_stage.names.append(name)
        return original(context, stage, data, folder, *rest)

    train_stage.names, train_stage.faults = [], {}
    monkeypatch.setattr(loop, "train_stage", train_stage)
    return train_stage


def test_the_grid_survives_a_failure_and_a_stop_and_repeats_nothing(grid, trained, tmp_path, monkeypatch):
    planned = grid("--dry-run", "--json").json
    assert [[(s["steps"], s["shared_with"]) for s in run["stages"]] for run in planned["runs"]] == [
        [(8, None)],
        [(4, None)],
        [(4, "bart_only-tase-seed0"), (8, None)],
    ]
    assert planned["steps"] == 20 and not (tmp_path / "W").exists()

    trained.faults = {
        "transfer_bart-tase-seed0/stage-2": KeyboardInterrupt(),
        "baseline-tase-seed0/stage-1": InputError("x"),
    }
    assert "baseline-tase-seed0 FAILED" in grid(status=130).err
    trained.faults = {"baseline-tase-seed0/stage-1": RuntimeError("a bad day")}
    partial = grid("--json", status=1).json
    assert partial["failed"] == {"baseline-tase-seed0": "RuntimeError: a bad day"} and len(partial["runs"]) == 2
    assert "baseline-tase-seed0 failed" in (tmp_path / "W/report.html").read_text()
    assert grid("--dry-run", "--json").json["steps"] == 8

    whole = grid("--json").json
    assert trained.names == [
        "bart_only-tase-seed0/stage-1",
        "transfer_bart-tase-seed0/stage-2",
        "baseline-tase-seed0/stage-1",
    ]
    cells = whole["report"]["table"]
    assert [cell["f1"] for cell in cells] == pytest.approx(
        [run["sets"]["test"]["f1"] for run in whole["runs"].values()]
    )
    assert [cell["baseline"] for cell in cells] == [None, "baseline", "baseline"]
    monkeypatch.setattr(evaluation, "answer_set", None)
    assert grid("--setups", "baseline", "--json").json["report"] == whole["report"]
    assert "would be refused: stages[0].epochs was 1, now 2" in grid("--config.epochs=2", "--dry-run").out
    fast = grid("--fast", "--config.windows.length=256", "--dry-run").out
    assert "dtype was 'float32', now 'bfloat16'" in fast and "attention was" not in fast


def test_missing_data_is_listed_and_stops_the_grid_before_it_starts(grid, tmp_path):
    more = "--setups", "baseline,transfer_squad", "--seeds", "1,2"
    listing = grid(*more, "--dry-run").out
    assert "squad_train (? steps), then train (8 steps)" in listing and "4 runs" in listing
    assert "corefqa prepare --name squad_train" in listing
    assert "squad_train" in grid(*more, status=2).err and not (tmp_path / "W").exists()
    assert "--seeds" in grid("--config.seed=1", status=2).err


def test_a_sweep_runs_each_combination_and_names_it():
    from corefqa_jax.training.grid import configs

    runs = configs(["baseline"], ["tase"], "tiny", [0], [], ["learning_rate=1e-4, 2e-4", "windows.most=1,2"])
    assert [(each.learning_rate, each.windows.most) for each in runs.values()] == [
        (1e-4, 1),
        (1e-4, 2),
        (2e-4, 1),
        (2e-4, 2),
    ]
    assert next(iter(runs)) == "baseline-tase-learning_rate=1e-4-windows.most=1-seed0"
    for sweep, message in (("epochs=1", "different values"), ("seed=1,2", "already set"), ("epocs=1,2", "epocs")):
        with pytest.raises(InputError, match=message):
            configs(["baseline"], ["tase"], "tiny", [0], [], [sweep])


def test_a_sweep_repeats_no_run_that_it_does_not_change():
    from corefqa_jax.training.grid import configs

    runs = configs(["baseline", "transfer_bart"], ["tase"], "tiny", [0], [], ["data.bart=a,b"])
    assert [each.setup for each in runs.values()] == ["baseline", "transfer_bart", "transfer_bart"]
    for sweep in ("data.bart=a,b", "learning_rate=1e-4,0.0001", "log_every=1,2"):
        with pytest.raises(InputError, match="none of these runs"):
            configs(["baseline"], ["tase"], "tiny", [0], [], [sweep])
