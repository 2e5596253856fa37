import shutil

import pytest

import corefqa_jax
import data_prep
from benchmarks.experiment import __main__ as experiment
from benchmarks.experiment import kept
from corefqa_jax.reporting import page
from corefqa_jax.storage.run_folder import RunFolder
from data_prep import InputError
from tests import helpers


@pytest.fixture
def nothing_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "FOLDER", tmp_path / "kept")


@pytest.mark.usefixtures("nothing_kept")
def test_a_kept_run_gives_its_folders_table(tiny_run, data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("COREFQA_DATA", str(data_dir))
    kept.keep(tiny_run)
    again = experiment.report(tmp_path / "out", ["test"], divide=False)
    assert again["table"] == page.report([tiny_run], tmp_path / "report.html")["table"]
    [folder] = kept.folders()
    assert sorted(file.name for file in folder.iterdir()) == ["run.json.gz", "test.json.gz"]
    assert kept.rescored(folder, ["test"], tmp_path / "scratch").dtypes == ["float32"]


@pytest.mark.usefixtures("nothing_kept")
def test_each_row_has_a_first_stage_of_equal_tokens_and_is_compared_with_the_control(tmp_path, monkeypatch):
    monkeypatch.setenv("COREFQA_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(experiment, "SIZE", "tiny")
    monkeypatch.setattr(experiment, "SETS", ("test",))
    monkeypatch.setattr(experiment, "EVERY_RUN", helpers.TINY[2:])
    data_prep.prepare(helpers.SAMPLES / "questions-train.json", "quoref_part")
    data_prep.prepare(helpers.SAMPLES / "questions-test.json", "test")
    data_prep.prepare(helpers.SAMPLES / "stories.conll", "corpora")
    data_prep.convert(helpers.SAMPLES / "stories.conll", name="corpora_questions")
    rows = list(experiment.FIRST_STAGES)
    experiment.train(tmp_path, rows, [0], "float32")

    control, *others = (
        [line["tokens"] for line in RunFolder(tmp_path / f"{row}-first").stage(1).read_metrics()] for row in rows
    )
    assert all(sum(tokens[:-1]) < sum(control) <= sum(tokens) for tokens in others)
    assert [RunFolder(tmp_path / f"{row}-tase-seed0").read_config()["init"] for row in rows] == [
        str(tmp_path / f"{row}-first") for row in rows
    ]
    table = experiment.report(tmp_path / "out", ["test"], divide=False)["table"]
    compared_with = {cell["system"]: cell["baseline"] for cell in table}
    assert compared_with == {"control": None, "questions": "control", "clusters": "control"}

    monkeypatch.setattr(corefqa_jax, "train", pytest.fail)
    experiment.train(tmp_path / "elsewhere", rows, [0], "float32")
    with pytest.raises(InputError, match="not trained in bfloat16"):
        experiment.train(tmp_path, rows, [1], "bfloat16")
    data_prep.prepare(helpers.SAMPLES / "questions-test.json", "quoref_part", replace=True)
    with pytest.raises(InputError, match="quoref_part holds other questions"):
        experiment.train(tmp_path, rows, [1], "float32")


@pytest.mark.usefixtures("nothing_kept")
def test_an_unfinished_run_is_not_kept(tiny_run, tmp_path):
    shutil.copytree(tiny_run, tmp_path / "run", ignore=shutil.ignore_patterns("eval"))
    with pytest.raises(InputError, match="has no results"):
        kept.keep(tmp_path / "run")
    assert not kept.folders()


def test_training_adds_nothing_to_runs_with_shared_layers(tmp_path):
    with pytest.raises(InputError, match="had shared layers"):
        experiment.train(tmp_path, ["control"], [0], "float32")


def test_the_kept_runs_follow_the_design_that_the_results_give():
    recipes, updates = {}, {"baseline": [475], "transfer_bart": [250, 475], "control": [725]}
    assert kept.folders()
    for folder in kept.folders():
        run, curves = (kept.record(folder)[key] for key in ("run", "curves"))
        assert folder.name == "{setup}-{reader}-seed{seed}".format(**run)
        assert {file.name for file in folder.iterdir()} == {
            f"{name}.json.gz" for name in ("run", "multirc", *experiment.SETS)
        }
        assert recipes.setdefault(run["setup"], run["experiment"]) == run["experiment"]
        assert [curve["metrics"][-1]["step"] for curve in curves] == updates[run["setup"]]
    alike = [
        {key: value for key, value in recipe.items() if not key.startswith(("stages[", "data in conll_bart"))}
        for recipe in recipes.values()
    ]
    assert all(each == alike[0] for each in alike)
