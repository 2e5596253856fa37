import csv
import gzip
import json
import re
import shlex
import shutil
import statistics

import pytest

import corefqa_jax
import data_prep
from benchmarks.experiment import kept
from corefqa_jax.cli import main
from tests import helpers
from tests.helpers import ROOT, SAMPLES, read_lines

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", linked.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert all((page.parent / picture).exists() for picture in re.findall(r'<img src="(.*?)"', text))


# Every `corefqa` command of the docs is run, unless it matches one of these. tests/launch runs the launch scripts.
NOT_RUN = {
    r"^corefqa (fetch|prepare --all|prepare --name) ?": "it downloads a known set",
    r"^corefqa (resolve|ask --passage) |/storage/ready/": "the shipped models download their base model",
    r"--config\.encoder=": "it downloads that encoder",
    r"^corefqa train-generator |--generator ": "it downloads a generator",
    r"--probes \S*short-distance": "it downloads a sentence model",
    r"^corefqa export .*--adapter": "an adapter needs a pretrained encoder",
    r"^corefqa plan ": "it needs the `tpu` extra",
    r"^corefqa reproduce (?!.*--dry-run)": "it trains dozens of runs",
    r"\bshared\b|teacher": "shared layers and teachers are being removed",
}
RUN_ELSEWHERE = {"tutorial.md": "tests/test_tutorial.py runs it"}

SIZES = {
    r"(?<=:)(tase|span),(large|base|medium|small)": r"\1,tiny",
    r"frozen_layers=12": "frozen_layers=1",
    r"^corefqa reproduce": "corefqa reproduce --size tiny",
    r"(?<=^corefqa evaluate )(ready|deepset/\S+)": "runs/first",
}
SETS = {
    "train": "train quoref_train quoref_train_part my_train mine squad_train conll_dec conll_bart "
    "conll_dec_published conll_bart_published",
    "test": "quoref_dev quoref_test challenge contrast contrast_original multirc gap_test my_dev",
}
"""The names that each sample stands in for."""


def commands(page):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", page.read_text())
    lines = [line for block in blocks for line in block.replace("\\\n", "").splitlines()]
    return [" ".join(line.partition(" #")[0].split()) for line in lines if line.startswith("corefqa ")]


def is_run(command):
    return not any(re.search(pattern, command) for pattern in NOT_RUN)


def made_tiny(command):
    """Its arguments, for the tiny encoder. Its own settings come after those added here, and so hold."""
    for pattern, stand_in in SIZES.items():
        command = re.sub(pattern, stand_in, command)
    _, verb, *arguments = shlex.split(command)
    added = []
    if verb == "train":
        added = helpers.tiny_flags("max_steps=2")
        if ",fast" in command:  # Fused attention takes whole blocks.
            added.append("--config.windows.length=256")
        if "runs/first" in arguments:  # It is reported on.
            added.append("--config.data.eval=my_dev")
    if verb == "audit":
        # The default probes download a sentence model.
        trains = "--train" in arguments
        added = ["--probes=random-entity,empty-question" if trains else "--probes=random-entity"]
        added += ["--config=baseline:tase,tiny", *helpers.tiny_flags()[2:]] if trains else []
    return [verb, *added, *arguments]


def write_files(folder):
    """The files that the docs take a user to have, from the samples."""
    questions = data_prep.read(SAMPLES / "questions-test.json")
    copies = {
        "passage.txt": ["story.txt"],
        "questions-test.json": ["questions.json", "first-questions.json"],
        "questions-train.json": ["quoref-train-part.json", "quoref-train-extra.json"],
        "stories.conll": ["data/corpora/litbank/stories.conll", "ontogum/stories.conll"],
    }
    for sample, names in copies.items():
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SAMPLES / sample, folder / name)
    shutil.copy(SAMPLES / "questions-test.json", folder / "second-answers.json")
    for name in ("predictions", "theirs", "a", "b", "a0", "a1", "a2", "b0", "b1", "b2"):
        answers = {e.id: e.answer_texts if name.startswith("a") else ["Bram"] for e in questions}
        (folder / f"{name}.json").write_text(json.dumps(answers))
    rows = [{"context": e.passage, "question": e.question, "answers": e.answer_texts} for e in questions]
    (folder / "dev.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    tables = {
        "train.csv": [list(rows[0]), *(row.values() for row in rows)],
        "my-labels.csv": [["id", "label"], *([e.id, e.question.split()[0]] for e in questions)],
    }
    for name, table in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(table)
    (folder / "harness/model").mkdir(parents=True)
    samples = [{"doc": {"id": e.id}, "filtered_resps": ["Bram"]} for e in questions]
    (folder / "harness/model/samples_challenge.jsonl").write_text("\n".join(map(json.dumps, samples)))


@pytest.fixture(scope="module")
def users_folder(tmp_path_factory, data_dir, tiny_run):
    """Stand-ins for all that the commands name and do not make."""
    folder = tmp_path_factory.mktemp("user")
    write_files(folder)
    for sample, names in SETS.items():
        for name in names.split():
            shutil.copytree(data_dir / sample, folder / "data" / name)
    shutil.copytree(tiny_run, folder / "runs/first")
    for name in ("runs/second", "runs/paper", "results/other"):
        corefqa_jax.score("quoref_dev", folder / "theirs.json", data_dir=folder / "data", out=folder / name)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse(page):
    for command in commands(page):
        assert callable(main.parse(shlex.split(command)[1:]).run)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in RUN_ELSEWHERE and any(map(is_run, commands(page)))],
    ids=lambda page: page.name,
)
def test_a_pages_commands_run_in_order(page, users_folder, cli, tmp_path, monkeypatch):
    shutil.copytree(users_folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for command in filter(is_run, commands(page)):
        arguments = made_tiny(command)
        args = main.parse(arguments)
        outputs = [vars(args).get(flag) for flag in ("out", "workdir") if f"--{flag}" in arguments]
        outputs += [f"data/{args.name}"] if "--name" in arguments else []
        for output in (tmp_path / each for each in outputs):
            # A stand-in, or what an earlier example made, must not pass for this one's output.
            shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
        expanded = [str(next(tmp_path.glob(each))) if "*" in each else each for each in arguments]
        assert cli(*expanded).out.strip(), command
        assert "--dry-run" in arguments or all((tmp_path / each).exists() for each in outputs), command


EXPERIMENT = ROOT / "benchmarks/experiment"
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
    ("setup", "label"),
    [("Transfer-CoNLL_bart", "coreference questions from BART"), ("Transfer-SQuAD", "SQuAD, with no")],
)
def test_the_experiment_quotes_the_papers_differences(shared, setup, label):
    table = json.loads((shared / "golden/paper_results.json").read_text())["table_5"]["TASE"]
    gains = [table[setup][name] - table["Baseline"][name] for name in EXPERIMENT_GOLD]
    assert cells(label) == [f"{gain:+.1f}" for gain in gains]
