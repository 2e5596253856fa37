import json
import re
import shlex
import statistics

import pytest

import corefqa_jax
from benchmarks.experiment import kept
from corefqa_jax.cli import main
from tests.helpers import ROOT, read_lines

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", linked.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert all((page.parent / picture).exists() for picture in re.findall(r'<img src="(.*?)"', text))
    for block in re.findall(r"(?s)```sh\n(.*?)```", text):
        for command in re.findall(r"(?m)^corefqa (.*)", block.replace("\\\n", "")):
            assert callable(main.parse(shlex.split(command, comments=True)).run)


EXPERIMENT = ROOT / "benchmarks/experiment"
SHARED, LONGER = "experiment/baseline-*", "experiment/control-*"
EXPERIMENT_GOLD = {
    "quoref_dev": "quoref/quoref-dev-v0.1.json",
    "challenge": "challenge/challenging.json",
    "contrast": "contrast/quoref_test_perturbations_20191206_merged.json",
    "multirc": "multirc/dev.json",
}


def compared(shared, first, second):
    """Each row of the experiment with all its kept seeds."""
    return [
        corefqa_jax.compare(
            shared / "data" / gold, *(sorted(EXPERIMENT.glob(f"{row}-*/{name}.json.gz")) for row in (first, second))
        )
        for name, gold in EXPERIMENT_GOLD.items()
    ]


def outcomes(shared, row, scratch):
    """The percentages of a row's answers on dev, over all its seeds, that are exact, partly right and wholly wrong."""
    answers = []
    for predictions in EXPERIMENT.glob(f"{row}-*/quoref_dev.json.gz"):
        out = scratch / predictions.parent.name
        corefqa_jax.score(shared / "data" / EXPERIMENT_GOLD["quoref_dev"], predictions, out=out)
        answers += read_lines(next(out.rglob("rows.jsonl")))
    kinds = ["exact" if each["em"] else "partly" if each["f1"] else "wrong" for each in answers]
    return [f"{100 * kinds.count(kind) / len(kinds):.1f}" for kind in ("exact", "partly", "wrong")]


def own_scores(shared, folder):
    found = (
        corefqa_jax.score(shared / "data" / gold, folder / f"{name}.json.gz") for name, gold in EXPERIMENT_GOLD.items()
    )
    return [f"{each['f1']:.1f}" for each in found]


def cells(label):
    """The rest of the one row in the results that starts with `label`."""
    page = (ROOT / "docs/results.md").read_text().splitlines()
    (row,) = (line for line in page if line.startswith(f"| {label}"))
    return row.strip("| ").split(" | ")[1:]


def scores(found, side):
    return ["{f1:.1f} [{low:.1f}, {high:.1f}]".format(**each[side]) for each in found]


def differences(found):
    return ["{difference:+.1f} [{low:.1f}, {high:.1f}]".format(**each) for each in found]


def test_every_row_of_the_experiment_has_its_three_seeds():
    runs = [kept.record(folder)["run"] for folder in kept.folders()]
    assert sorted((run["setup"], run["seed"]) for run in runs) == [
        (row, seed) for row in ("baseline", "control", "transfer_bart") for seed in (0, 1, 2)
    ]
    assert len({json.dumps([run["setup"], run["experiment"]], sort_keys=True) for run in runs}) == 3


def test_the_readme_repeats_the_experiments_result():
    readme = (ROOT / "README.md").read_text()
    from_baseline = cells("the transfer's difference from the baseline")[0]
    behind, most, least = re.findall(r"-([\d.]+)", cells("**the transfer's difference from the control**")[0])
    assert f"on dev by {from_baseline}." in readme and f"{behind} [{least}, {most}] more" in readme


def test_the_results_give_each_kept_runs_precision():
    for folder in kept.folders():
        assert cells(f"`{folder.name}`")[0] == " and ".join(kept.record(folder)["dtypes"])


def test_the_losses_in_each_precision_are_the_kept_ones():
    curves = (kept.record(EXPERIMENT / f"{row}-tase-seed0")["curves"][0]["metrics"] for row in ("baseline", "control"))
    means = [statistics.mean(row["loss"] for row in metrics[:475]) for metrics in curves]
    assert "mean loss is {:.2f}, where the control has {:.2f}".format(*means) in (ROOT / "docs/results.md").read_text()


def test_the_results_give_each_kept_runs_own_scores(shared):
    for folder in kept.folders():
        assert cells(f"`{folder.name}`")[2:] == own_scores(shared, folder)


@pytest.mark.parametrize(
    ("first", "second", "label"),
    [
        ("control", "transfer_bart", "**the transfer's difference from the control**"),
        ("baseline", "transfer_bart", "the transfer's difference from the baseline"),
        ("baseline", "control", "the control's difference from the baseline"),
    ],
)
def test_the_experiments_result_is_what_its_predictions_give(shared, first, second, label):
    found = compared(shared, first, second)
    assert cells(f"`{first}` |") == scores(found, "a")
    assert cells(f"`{second}` |") == scores(found, "b")
    assert cells(label) == differences(found)


def test_the_experiments_kinds_of_error_are_what_its_predictions_give(shared, tmp_path):
    found = zip(*(outcomes(shared, row, tmp_path) for row in ("baseline", "transfer_bart", "control")), strict=True)
    assert [cells(label) for label in ("exact |", "partly right |", "wholly wrong")] == list(map(list, found))


def test_mediums_scores_are_what_its_predictions_give(shared):
    dev, challenge = (
        corefqa_jax.score(shared / "data" / EXPERIMENT_GOLD[name], ROOT / f"benchmarks/medium/{name}.json.gz")
        for name in ("quoref_dev", "challenge")
    )
    rows = {"on Quoref dev": dev, "on its 221": dev["by_kind"]["multi_span"], "on the challenge set": challenge}
    for label, found in rows.items():
        assert cells(label)[0] == "{f1:.1f} [{low:.1f}, {high:.1f}]".format(**found)
    assert f"| {dev['f1']:.1f} | {challenge['f1']:.1f} |" in (ROOT / "README.md").read_text()


def test_the_ready_readers_scores_are_what_its_predictions_give(shared):
    card, readme = ((ROOT / page).read_text() for page in ("docs/ready-model.md", "README.md"))
    dev, challenge = (
        corefqa_jax.score(shared / "data" / EXPERIMENT_GOLD[name], ROOT / f"benchmarks/ready/{name}.json.gz")
        for name in ("quoref_dev", "challenge")
    )
    rows = {"Quoref dev": dev, "with several spans": dev["by_kind"]["multi_span"], "the challenge set": challenge}
    for label, found in rows.items():
        assert "{} | {f1:.1f} [{low:.1f}, {high:.1f}] |".format(label, **found) in card
    assert f"| {dev['f1']:.1f} | {challenge['f1']:.1f} |" in readme


@pytest.mark.parametrize(
    ("runs", "scores_row", "differences_row"),
    [
        (("medium", SHARED), "`medium,shared`, the", "its difference from `medium`"),
        (("medium", LONGER), "the longer runs,", "their difference from `medium`"),
        (("medium", "medium/student"), "the student,", "the student's difference from `medium` |"),
        ((SHARED, "medium/student"), "the student,", "the student's difference from `medium,shared`"),
        ((LONGER, "medium/student"), "the student,", "the student's difference from the longer runs"),
    ],
)
def test_what_sharing_costs_medium_is_what_the_predictions_give(shared, runs, scores_row, differences_row):
    found = [
        corefqa_jax.compare(
            shared / "data" / EXPERIMENT_GOLD[name],
            *(sorted(ROOT.glob(f"benchmarks/{run}/{name}.json.gz")) for run in runs),
        )
        for name in ("quoref_dev", "challenge", "contrast")
    ]
    assert cells(scores_row) == scores(found, "b")
    assert cells(differences_row) == differences(found)
    assert runs[0] != "medium" or cells("`medium`, unshared") == scores(found, "a")


@pytest.mark.parametrize(
    ("setup", "label"),
    [("Transfer-CoNLL_bart", "coreference questions from BART"), ("Transfer-SQuAD", "SQuAD, with no")],
)
def test_the_experiment_quotes_the_papers_differences(shared, setup, label):
    table = json.loads((shared / "golden/paper_results.json").read_text())["table_5"]["TASE"]
    gains = [table[setup][name] - table["Baseline"][name] for name in EXPERIMENT_GOLD]
    assert cells(label) == [f"{gain:+.1f}" for gain in gains]
