import gzip
import json
import shutil

import pytest

import corefqa_jax
import data_prep
from benchmarks.experiment import __main__ as experiment
from benchmarks.experiment import kept
from corefqa_jax.reporting import page
from data_prep import InputError
from tests import helpers


@pytest.fixture
def nothing_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "FOLDER", tmp_path / "kept")


@pytest.mark.usefixtures("nothing_kept")
def test_a_kept_run_gives_its_folders_table(tiny_run, data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("COREFQA_DATA", str(data_dir))
    kept.keep(tiny_run)
    [again] = experiment.report(tmp_path / "out", ["test"], divide=False)
    assert again["table"] == page.report([tiny_run], tmp_path / "report.html")["table"]
    [folder] = kept.folders()
    assert sorted(file.name for file in folder.iterdir()) == ["run.json.gz", "test.json.gz"]
    assert kept.rescored(folder, ["test"], tmp_path / "scratch").dtypes == ["float32"]


@pytest.mark.usefixtures("nothing_kept")
def test_each_row_is_compared_with_the_baseline_and_with_the_control(tiny_run, data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("COREFQA_DATA", str(data_dir))
    kept.keep(tiny_run)
    [first] = kept.folders()
    for row, seed in [("baseline", 1), ("transfer_bart", 0), ("control", 0)]:
        copy, record = shutil.copytree(first, kept.FOLDER / f"{row}-{seed}"), kept.record(first)
        record["run"] |= {"setup": row, "seed": seed}
        (copy / kept.RECORD).write_bytes(gzip.compress(json.dumps(record).encode()))
    reports = experiment.report(tmp_path / "out", ["test"], divide=False)
    assert [[(cell["system"], cell["seeds"], cell["baseline"]) for cell in each["table"]] for each in reports] == [
        [("baseline", 2, None), ("transfer_bart", 1, "baseline"), ("control", 1, "baseline")],
        [("baseline", 2, "control"), ("transfer_bart", 1, "control"), ("control", 1, None)],
    ]
    assert sorted(file.stem for file in (tmp_path / "out").glob("*.html")) == ["against-baseline", "against-control"]


@pytest.mark.usefixtures("nothing_kept")
def test_an_unfinished_run_is_not_kept(tiny_run, tmp_path):
    shutil.copytree(tiny_run, tmp_path / "run", ignore=shutil.ignore_patterns("eval"))
    with pytest.raises(InputError, match="has no results"):
        kept.keep(tmp_path / "run")
    assert not kept.folders()


def test_training_goes_seed_by_seed_through_what_is_not_kept(tmp_path, monkeypatch):
    trained = []
    monkeypatch.setattr(experiment, "check_comparable", lambda: None)
    monkeypatch.setattr(kept, "folders", lambda: [kept.FOLDER / "transfer_bart-tase-seed0"])
    monkeypatch.setattr(kept, "keep", lambda workdir: trained.append("kept"))
    monkeypatch.setattr(corefqa_jax, "train", lambda config, workdir: trained.append(f"{config.setup} {config.seed}"))
    experiment.train(tmp_path)
    assert trained[:10:2] == ["baseline 0", "control 0", "baseline 1", "transfer_bart 1", "control 1"]
    assert trained[1::2] == ["kept"] * 8
    trained.clear()
    experiment.train(tmp_path, rows=["transfer_bart"], seeds=[0, 2])
    assert trained == ["transfer_bart 2", "kept"]


def test_training_adds_nothing_to_runs_with_shared_layers(tmp_path):
    with pytest.raises(InputError, match="had shared layers"):
        experiment.train(tmp_path)


def test_training_refuses_other_questions_under_the_same_name(tmp_path, monkeypatch):
    monkeypatch.setenv("COREFQA_DATA", str(tmp_path))
    monkeypatch.setattr(kept, "record", lambda _: {"run": {"experiment": {"data in quoref_both": "ee2d30a8"}}})
    data_prep.prepare(helpers.SAMPLES / "questions-train.json", "quoref_both")
    with pytest.raises(InputError, match="quoref_both holds other questions"):
        experiment.train(tmp_path / "runs")


def test_the_kept_runs_follow_the_design():
    recipes, updates = {}, {"baseline": [475], "transfer_bart": [250, 475], "control": [725]}
    assert kept.folders()
    for folder in kept.folders():
        run, curves = (kept.record(folder)[key] for key in ("run", "curves"))
        assert folder.name == "{setup}-{reader}-seed{seed}".format(**run)
        assert {file.name for file in folder.iterdir()} == {f"{name}.json.gz" for name in ("run", *experiment.SETS)}
        assert recipes.setdefault(run["setup"], run["experiment"]) == run["experiment"]
        assert [curve["metrics"][-1]["step"] for curve in curves] == updates[run["setup"]]
    alike = [
        {key: value for key, value in recipe.items() if not key.startswith(("stages[", "data in conll_bart"))}
        for recipe in recipes.values()
    ]
    assert all(each == alike[0] for each in alike)
