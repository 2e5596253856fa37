import shutil

import pytest

import corefqa_jax
import data_prep
from benchmarks.experiment import __main__ as experiment
from benchmarks.experiment import kept, primary
from corefqa_jax.reporting import page
from corefqa_jax.storage.run_folder import RunFolder
from data_prep import InputError
from tests import helpers


@pytest.fixture
def nothing_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "FOLDER", tmp_path / "kept")


def test_the_kept_runs_differ_only_in_their_seed_and_their_rows_first_stage():
    """They may come from several machines, and are pooled."""
    records = [kept.record(folder) for folder in kept.folders()]
    own = {"init": None, "encoder weights": None}
    first_of_row = {}
    for record in records:
        assert record["run"]["experiment"] | own == records[0]["run"]["experiment"] | own
        assert record["dtypes"] == records[0]["dtypes"] and sorted(record["leaks"]) == sorted(experiment.SETS)
        first = first_of_row.setdefault(record["run"]["setup"], record)
        assert record["run"]["experiment"] == first["run"]["experiment"]
        assert record["first_stage"]["experiment"] == first["first_stage"]["experiment"]
    tokens = [sum(update["tokens"] for update in each["first_stage"]["curves"][0]["metrics"]) for each in records]
    assert max(tokens) < 1.01 * min(tokens)


@pytest.mark.usefixtures("nothing_kept")
def test_a_kept_run_gives_its_folders_table(tiny_run, data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("COREFQA_DATA", str(data_dir))
    kept.keep(tiny_run, tiny_run)
    again = experiment.report(tmp_path / "out", ["test"], divide=False)
    assert again["table"] == page.report([tiny_run], tmp_path / "report.html")["table"]
    [folder] = kept.folders()
    assert sorted(file.name for file in folder.iterdir()) == ["run.json.gz", "test.json.gz"]
    assert kept.rescored(folder, ["test"], tmp_path / "scratch").dtypes == ["float32"]


@pytest.mark.usefixtures("nothing_kept")
def test_the_report_warns_of_passages_that_a_kept_run_trained_on(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setenv("COREFQA_DATA", str(tmp_path / "data"))
    run = shutil.copytree(tiny_run, tmp_path / "run", ignore=shutil.ignore_patterns("eval"))
    data_prep.prepare(helpers.SAMPLES / "questions-train.json", "seen")
    corefqa_jax.evaluate(run, "seen", run / "eval")
    kept.keep(run, tiny_run)
    experiment.report(tmp_path / "out", ["seen"], divide=False)
    count = len(set(data_prep.read("seen").passages))
    assert f"seen shares {count} passages with the training data" in (tmp_path / "out/report.html").read_text()


@pytest.mark.usefixtures("nothing_kept")
def test_each_row_has_a_first_stage_of_equal_tokens_and_is_compared_with_the_control(tmp_path, monkeypatch):
    monkeypatch.setenv("COREFQA_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(experiment, "SIZE", "tiny")
    monkeypatch.setattr(experiment, "SETS", ("test",))
    monkeypatch.setattr(primary, "PROBES", ("random-entity",))
    monkeypatch.setattr(experiment, "EVERY_RUN", helpers.TINY[2:])
    data_prep.prepare(helpers.SAMPLES / "questions-train.json", "quoref_part")
    data_prep.prepare(helpers.SAMPLES / "questions-test.json", "test")
    data_prep.prepare(helpers.SAMPLES / "stories.conll", "corpora")
    data_prep.convert(helpers.SAMPLES / "stories.conll", name="corpora_questions")
    rows = list(experiment.FIRST_STAGES)
    experiment.train(tmp_path, rows, [0], "float32")

    epoch, *first_stages = (
        [line["tokens"] for line in RunFolder(tmp_path / name).stage(1).read_metrics()]
        for name in ("control-tase-seed0", *(f"{row}-first" for row in rows))
    )
    assert all(sum(tokens[:-1]) < sum(epoch) // 2 <= sum(tokens) for tokens in first_stages)
    assert [RunFolder(tmp_path / f"{row}-tase-seed0").read_config()["init"] for row in rows] == [
        str(tmp_path / f"{row}-first") for row in rows
    ]
    report = experiment.report(tmp_path / "out", ["test"], divide=True)
    compared_with = {cell["system"]: cell["baseline"] for cell in report["table"]}
    assert compared_with == {"control": None, "questions": "control", "clusters": "control"}
    in_report = {cell["system"]: cell for cell in report["by"] if cell["subset"] == "solved by no probe"}
    decisive = primary.comparisons("test")
    assert sorted(decisive) == ["clusters", "questions"]
    for (row, found), sentence in zip(decisive.items(), primary.sentences(decisive), strict=True):
        assert found["questions"] == in_report[row]["questions"] < len(data_prep.read("test"))
        assert found["difference"] == pytest.approx(in_report[row]["difference"])
        assert sentence.startswith(row) and f"{found['difference']:+.2f}" in sentence
    for folder in kept.folders():
        record = kept.record(folder)
        assert record["first_stage"]["curves"][0]["sets"] == experiment.FIRST_STAGES[record["run"]["setup"]][1]
        assert str(tmp_path) not in str(record)

    experiment.train(tmp_path / "another machine", ["clusters"], [1], "float32")
    pooled = experiment.report(tmp_path / "out", ["test"], divide=False)["table"]
    assert {cell["system"]: cell["seeds"] for cell in pooled} == {"control": 1, "questions": 1, "clusters": 2}
    first_stages = [kept.record(kept.FOLDER / f"clusters-tase-seed{seed}")["first_stage"] for seed in (0, 1)]
    assert first_stages[0] == first_stages[1]

    monkeypatch.setattr(corefqa_jax, "train", pytest.fail)
    experiment.train(tmp_path / "elsewhere", rows, [0], "float32")
    with pytest.raises(InputError, match="not trained in bfloat16"):
        experiment.train(tmp_path, rows, [1], "bfloat16")
    # The first of the changed sets by name is the one reported.
    for name in ("quoref_part", "corpora_questions", "corpora"):
        data_prep.prepare(helpers.SAMPLES / "questions-test.json", name, replace=True)
        with pytest.raises(InputError, match=f"^{name} holds other data"):
            experiment.train(tmp_path, rows, [1], "float32")


@pytest.mark.usefixtures("nothing_kept")
def test_an_unfinished_run_is_not_kept(tiny_run, tmp_path):
    shutil.copytree(tiny_run, tmp_path / "run", ignore=shutil.ignore_patterns("eval"))
    with pytest.raises(InputError, match="has no results"):
        kept.keep(tmp_path / "run", tiny_run)
    with pytest.raises(InputError, match="No run is kept"):
        experiment.report(tmp_path, ["test"], divide=False)
