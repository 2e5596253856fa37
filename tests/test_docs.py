import collections
import csv
import dataclasses
import functools
import gzip
import itertools
import json
import re
import shlex
import shutil
import subprocess
import sys

import pyarrow.parquet
import pytest

import corefqa_jax
import data_prep
from benchmarks import reader_card
from benchmarks.experiment import kept
from corefqa_jax.cli import main
from corefqa_jax.inference import loading
from corefqa_jax.scoring import predictions
from corefqa_jax.scoring.scores import score_rows
from data_prep.common import writing
from data_prep.datasets import corpora
from tests import helpers, manual
from tests.helpers import ROOT, SAMPLES
from tests.manual import README

PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
RESULTS = ROOT / "docs/results.md"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", linked.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert all((page.parent / picture).exists() for picture in re.findall(r'<img src="(.*?)"', text))


def test_the_pages_that_messages_and_comments_name_exist():
    folders = "corefqa_jax", "data_prep", "configs", "launch", "benchmarks", "tests"
    sources = [path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py")]
    named = {name for source in sources for name in re.findall(r"docs/[\w-]+\.md", source)}
    assert named and not [name for name in named if not (ROOT / name).exists()]


def test_the_manual_stays_short():
    words = {page.name: len(page.read_text().split()) for page in PAGES}
    assert sum(words.values()) <= 17_800 and words["results.md"] < 2_000, words


def test_no_figure_is_left_to_fill_in():
    assert not [page.name for page in PAGES if "PENDING" in page.read_text()]


@pytest.mark.parametrize(
    "printed", ["Ada (0.50) left", "Bo (0.86) left", "Ada (0.86)", "So Ada (0.86) left", "Ada (0.86) left at 2"]
)
def test_other_output_than_the_manual_shows_is_noticed(printed):
    manual.check_output("Ada (0.86)\n...\nleft", "Ada (0.87) soon left")
    with pytest.raises(AssertionError):
        manual.check_output("Ada (0.86)\n...\nleft", printed)


@pytest.fixture(scope="module")
def load_once():
    return functools.cache(loading.load)


@pytest.fixture
def ready(load_once, optimised, monkeypatch):
    """Loading it takes longer than the examples do."""

    def load(model="ready", reader=None):
        return load_once(model)

    monkeypatch.setattr(corefqa_jax, "load", load)
    monkeypatch.setattr(loading, "load", load)


@pytest.mark.usefixtures("ready")
@pytest.mark.parametrize(("command", "shown"), manual.transcript(README), ids=["cat", "resolve", "ask", "no answer"])
def test_the_readmes_commands_print_what_it_shows(command, shown, cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    program, *arguments = command
    manual.check_output(shown, (ROOT / arguments[0]).read_text() if program == "cat" else cli(*arguments).out)


@pytest.mark.usefixtures("ready")
@pytest.mark.parametrize(("code", "shown"), manual.snippets(README), ids=["python", "spacy"])
def test_the_readmes_snippets_print_what_it_shows(code, shown, capsys):
    exec(code, {})
    manual.check_output(shown, capsys.readouterr().out)


@pytest.mark.slow
def test_the_demo_ends_in_a_report(tmp_path):
    """The README's other commands are this suite itself, and the `pip install` of tests/test_install.py."""
    assert re.findall(r"(?m)^(.*?) +#", *manual.blocks(README, "sh")) == ["make demo", "make test"]
    installed = f"VENV={sys.prefix}", f"--assume-old={sys.prefix}/.core"
    done = subprocess.run(["make", "demo", f"DEMO={tmp_path}/demo", *installed], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b'"Callum" + "Rory"' in done.stdout and (tmp_path / "demo/report.html").exists()


# Every other `corefqa` command is run, unless it matches one of these. tests/launch runs the launch scripts.
NOT_RUN = {
    r"^corefqa (fetch|prepare --all)": "it downloads a known set",
    r"--config\.encoder=": "it downloads that encoder",
    r"^corefqa train-generator |--generator ": "it downloads a generator",
    r"^corefqa plan ": "it needs the `tpu` extra",
    r"^corefqa reproduce (?!.*--dry-run)": "it trains dozens of runs",
}
RUN_ELSEWHERE = {"python.md": "tests/test_python_page.py runs it"}

STAND_INS = {
    r"(?<=[:,])(large|base|medium|small)\b": "tiny",
    r"--config=baseline --config.init=ready": "--config=baseline:tiny --config.init=runs/first",
    r"^corefqa reproduce": "corefqa reproduce --size tiny",
    r"(?<=^corefqa evaluate )ready": "runs/resolver",
    r"^corefqa resolve (?!.*--model)": "corefqa resolve --model runs/resolver ",
    r"^corefqa ask (?=--)": "corefqa ask runs/first ",
}
SETS = {
    "train": "train quoref_train quoref_both my_train mine conll_dec",
    "test": "quoref_dev quoref_test challenge contrast contrast_original multirc my_dev",
}
"""The names that each sample stands in for."""
CORPORA = "litbank", "litbank_dev", "litbank_test", "ontogum_test"
GAP = (
    "ID\tText\tPronoun\tPronoun-offset\tA\tA-offset\tA-coref\tB\tB-offset\tB-coref\tURL\n"
    "1\tAda met Cy. She left.\tShe\t12\tAda\t0\tTRUE\tCy\t8\tFALSE\tmill\n"
)


def commands(page):
    lines = [line for block in manual.blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    return [" ".join(line.partition(" #")[0].split()) for line in lines if line.startswith("corefqa ")]


def is_run(command):
    return not any(re.search(pattern, command) for pattern in NOT_RUN)


def made_tiny(command):
    """Its arguments, for the tiny encoder. Its own settings come after those added here, and so hold."""
    for pattern, stand_in in STAND_INS.items():
        command = re.sub(pattern, stand_in, command)
    _, verb, *arguments = shlex.split(command)
    added = []
    if verb == "train":
        added = helpers.tiny_flags("max_steps=2")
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
        "passage.txt": ["story.txt", "chapters/1.txt", "chapters/2.txt"],
        "questions-test.json": ["questions.json", "first-questions.json"],
        "stories.conll": ["data/corpora/litbank/stories.conll", "test.conll"],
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
    pyarrow.parquet.write_table(pyarrow.table({"body": [questions[0].passage]}), folder / "reviews.parquet")
    (folder / "gap-development.tsv").write_text(GAP)
    documents = corpora.read(folder / "test.conll")
    writing.write_json_lines(folder / "predicted.jsonl", ({"text": d.text, "clusters": d.clusters} for d in documents))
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
    data_prep.prepare(folder / "gap-development.tsv", "gap_test", data_dir=folder / "data")
    for name in CORPORA:
        corpora.write(corpora.read(folder / "test.conll"), name, folder / "data")
    shutil.copytree(tiny_run, folder / "runs/first")
    resolver = helpers.tiny_config("data.train=litbank", "max_steps=2", reader="resolver")
    corefqa_jax.train(resolver, folder / "runs/resolver", data_dir=folder / "data")
    for name in ("runs/second", "results/other"):
        corefqa_jax.score("quoref_dev", folder / "theirs.json", data_dir=folder / "data", out=folder / name)
    return folder


def test_the_commands_that_are_not_run_parse():
    for command in itertools.filterfalse(is_run, itertools.chain(*map(commands, PAGES))):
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
        if "--help-config" in arguments:  # Like --help, it ends the process as it is parsed.
            assert "--config.init=" in helpers.python("-m", "corefqa_jax", *arguments)
            continue
        args = main.parse(arguments)
        outputs = [vars(args).get(flag) for flag in ("out", "workdir") if f"--{flag}" in arguments]
        outputs += [f"data/{args.name}"] if "--name" in arguments else []
        for output in (tmp_path / each for each in outputs):
            # A stand-in, or what an earlier example made, must not pass for this one's output.
            shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
        expanded = [str(next(tmp_path.glob(each))) if "*" in each else each for each in arguments]
        assert cli(*expanded).out.strip(), command
        assert "--dry-run" in arguments or all((tmp_path / each).exists() for each in outputs), command


def test_the_setup_of_your_own_trains_its_two_stages(data_dir, tmp_path):
    (tmp_path / "mine.py").write_text(*manual.blocks(ROOT / "docs/training.md", "python"))
    for name in ("easy", "hard", "train"):
        shutil.copytree(data_dir / "train", tmp_path / name)
    config = helpers.tiny_config("max_steps=2", setup=tmp_path / "mine.py")
    assert corefqa_jax.train(config, tmp_path / "run", data_dir=tmp_path)["steps"] == 4


def test_the_layout_that_is_shown_is_read(tmp_path):
    (tmp_path / "shown.json").write_text(*manual.blocks(ROOT / "docs/data.md", "json"))
    questions = data_prep.read(tmp_path / "shown.json")
    assert [list(each.answer_texts) for each in questions] == [["Osric", "Pell"]] and not questions.notes


EXPERIMENT = ROOT / "benchmarks/shared_layers"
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


def cells(label):
    """The rest of the first row in the results that has this label."""
    page = RESULTS.read_text().splitlines()
    return next(line for line in page if line.startswith(f"| {label} |")).strip("| ").split(" | ")[1:]


def scores(found, side):
    return ["{f1:.1f} [{low:.1f}, {high:.1f}]".format(**each[side]) for each in found]


def differences(found):
    return ["{difference:+.1f} [{low:.1f}, {high:.1f}]".format(**each) for each in found]


def test_every_row_of_the_experiment_has_its_three_seeds():
    records = [kept.record(folder) for folder in EXPERIMENT.iterdir()]
    runs = [record["run"] for record in records]
    assert sorted((run["setup"], run["seed"]) for run in runs) == [
        (row, seed) for row in ("baseline", "control", "transfer_bart") for seed in (0, 1, 2)
    ]
    assert len({json.dumps([run["setup"], run["experiment"]], sort_keys=True) for run in runs}) == 3
    updates = {"baseline": [475], "transfer_bart": [250, 475], "control": [725]}
    for record in records:
        assert [curve["metrics"][-1]["step"] for curve in record["curves"]] == updates[record["run"]["setup"]]
    alike = [
        {
            key: value
            for key, value in run["experiment"].items()
            if not key.startswith(("stages[", "data in conll_bart"))
        }
        for run in runs
    ]
    assert all(each == alike[0] for each in alike)


def test_the_readme_repeats_the_experiments_result():
    behind, most, least = re.findall(r"-([\d.]+)", cells("transfer minus control")[0])
    assert f"{behind} [{least}, {most}] F1 more" in README.read_text()


def test_the_readme_repeats_the_resolvers_scores():
    figures = cells("LitBank")[-1], cells("OntoGUM")[-1], cells("GAP, F1")[0]
    assert "| {} | {} | {} |".format(*(figure.split()[0] for figure in figures)) in README.read_text()


@pytest.mark.parametrize("row", ["control", "baseline"])
def test_the_experiments_result_is_what_its_predictions_give(shared, row):
    found = compared(shared, row, "transfer_bart")
    assert cells(f"`{row}`") == scores(found, "a")
    assert cells("`transfer_bart`") == scores(found, "b")
    assert cells(f"transfer minus {row}") == differences(found)


@pytest.mark.parametrize(("model", "folder"), [("ready", "ready"), ("ready-large", "large"), ("medium", "medium")])
def test_a_readers_scores_are_what_its_predictions_give(shared, model, folder):
    dev, challenge = (
        corefqa_jax.score(shared / "data" / EXPERIMENT_GOLD[name], ROOT / f"benchmarks/{folder}/{name}.json.gz")
        for name in ("quoref_dev", "challenge")
    )
    figures = ("{f1:.1f} [{low:.1f}, {high:.1f}]".format(**s) for s in (dev, dev["by_kind"]["multi_span"], challenge))
    assert " | ".join([f"`{model}`", *figures]) in RESULTS.read_text()
    assert model == "medium" or f"| {dev['f1']:.1f} | {challenge['f1']:.1f} |" in README.read_text()


def test_the_large_readers_lead_is_what_the_predictions_give(shared):
    dev = data_prep.read(shared / "data" / EXPERIMENT_GOLD["quoref_dev"])
    ids = {example.id for skipped in (2, 3, 4) for example in reader_card.every_nth_passage(dev, 5, skipped)}
    unused = dataclasses.replace(dev, examples=tuple(example for example in dev if example.id in ids))
    for words, questions in {"leads `ready` on dev by": dev, "on the others it leads by": unused}.items():
        lead = corefqa_jax.compare(
            questions, *(ROOT / f"benchmarks/{f}/quoref_dev.json.gz" for f in ("ready", "large"))
        )
        assert "{} {difference:.1f} [{low:.1f}, {high:.1f}]".format(words, **lead) in RESULTS.read_text()


def test_the_comparison_with_tase_is_what_the_predictions_give(shared):
    dev = data_prep.read(shared / "data" / EXPERIMENT_GOLD["quoref_dev"])
    both = ROOT / "benchmarks/large/quoref_dev.json.gz", shared / "golden/tase_dev_predictions.json"
    gap, page = corefqa_jax.compare(dev, *both, slices=True), RESULTS.read_text()
    assert "published predictions by {difference:.1f} [{low:.1f}, {high:.1f}]".format(**gap) in page
    for label, side in {"`ready-large`": "a", "TASE": "b"}.items():
        families = (
            ", ".join(f"{part[side]:.1f}" for name, part in gap["slices"].items() if name.startswith(family))
            for family in ("spans", "answer's place")
        )
        assert "| {} | {} | {} |".format(label, *families) in page
    answers = (predictions.read(each, dev) for each in both)
    rows = (score_rows(dev, [each[example.id] for example in dev], "quoref") for each in answers)
    exact = collections.Counter((ours["em"], theirs["em"]) for ours, theirs in zip(*rows, strict=True))
    assert f"on {exact[1, 1]:,} questions, only TASE on {exact[0, 1]}, and only `ready-large` on {exact[1, 0]}." in page


def test_the_experiment_quotes_the_papers_gains(shared):
    table = json.loads((shared / "golden/paper_results.json").read_text())["table_5"]["TASE"]
    gains = [table["Transfer-CoNLL_bart"][name] - table["Baseline"][name] for name in EXPERIMENT_GOLD]
    assert cells("the paper's gain") == [f"{gain:+.1f}" for gain in gains]
