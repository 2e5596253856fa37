"""The examples of docs/python.md, run in a user's own folder, and what surrounds a reader of the user's own."""

import importlib
import re
import runpy
import shlex
import shutil
import statistics
import sys

import numpy as np
import pytest

import corefqa_jax
import data_prep
from corefqa_jax.cli.main import main
from corefqa_jax.core import network
from data_prep import InputError
from tests import helpers, manual

PAGE = helpers.ROOT / "docs/python.md"
FIRST, LOOP, READER = manual.blocks(PAGE, "python")
TRAIN, EVALUATE = re.findall(r"(?m)^corefqa (.*)", PAGE.read_text())


def enter(folder, patch):
    """As a new process would: the folder is not on Python's path, and nothing has been imported from it."""
    patch.chdir(folder)
    patch.setattr(sys, "path", list(sys.path))
    sys.modules.pop("my_reader", None)
    importlib.invalidate_caches()
    for name in ("train", "test"):
        shutil.copy(helpers.SAMPLES / f"questions-{name}.json", f"{name}.json")


@pytest.fixture
def run_script(tiny_run, tmp_path, monkeypatch, capsys):
    """Returns the lines that it prints. A model in the folder that is called `ready` hides the shipped one."""
    enter(tmp_path, monkeypatch)
    shutil.copytree(tiny_run, "ready")

    def run(source):
        (tmp_path / "script.py").write_text(source)
        return runpy.run_path("script.py"), capsys.readouterr().out.splitlines()

    return run


def test_the_examples_are_short():
    assert len(LOOP.splitlines()) <= 25 and len(READER.splitlines()) <= 50


def test_the_first_example_answers_and_trains(run_script):
    tiny = FIRST.replace('tase", [', f'tase,tiny", [*{helpers.TINY}, ')
    names, (rewritten, answer, f1) = run_script(tiny)
    assert rewritten.startswith("Ada met Bo at the mill.")
    assert answer == str([span.text for span in corefqa_jax.load("ready").answer("Who gave the key?", names["text"])])
    assert float(f1) == corefqa_jax.evaluate(corefqa_jax.load("runs/mine"), names["rows"])["sets"]["examples"]["f1"]
    assert not helpers.same_weights(helpers.final_weights("runs/mine"), helpers.final_weights("ready"))


def test_the_loss_falls_in_a_loop_of_the_users_own(run_script):
    _, (*steps, scores) = run_script(LOOP)
    first, second, third = (
        statistics.mean(float(line.split()[1]) for line in steps if line.split()[0] == epoch) for epoch in "012"
    )
    assert first > second > third and third < 0.95 * first
    assert "'questions': 12" in scores


@pytest.fixture(scope="module")
def trained_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "my_reader.py").write_text(READER)
    with pytest.MonkeyPatch.context() as patch:
        enter(folder, patch)
        patch.setattr("corefqa_jax.cli.main._log_from", lambda level: None)
        data_prep.prepare("train.json", "mine")
        flags = helpers.tiny_flags("epochs=2", "log_every=1", "rows_per_device=4")[2:]
        assert main([*shlex.split(TRAIN.replace(":small", ":tiny")), *flags]) == 0
    return folder


@pytest.fixture
def in_folder(trained_folder, monkeypatch):
    enter(trained_folder, monkeypatch)
    yield trained_folder
    sys.modules.pop("my_reader", None)


def test_the_loss_falls_with_a_reader_in_the_users_own_file(cli, in_folder):
    losses = [loss for _, loss, _ in helpers.logged(in_folder / "runs/tags")]
    assert statistics.mean(losses[-3:]) < statistics.mean(losses[:3]) / 2
    cli(*shlex.split(EVALUATE))
    answered = helpers.read_lines(next((in_folder / "results/tags").rglob("rows.jsonl")))
    assert len(answered) == 12 and all(row["answers"] for row in answered)


def test_the_readers_decoder_finds_the_spans_that_its_targets_mark(in_folder):
    sys.path.append(str(in_folder))
    model, reader = corefqa_jax.model.load("runs/tags", reader="my_reader"), importlib.import_module("my_reader")
    passage = "It rained. " * 20 + "Osric and Pell painted the hull."
    (windows,) = helpers.windows_of(model._source.tokenizer, helpers.example(passage, "Osric", "Pell"))
    logits = [{"inside": 20 * own["inside"] - 10} for own in reader.targets(model.spec, windows)]
    assert len(windows) > 1 and reader.decode(model.spec, windows, logits, True).texts == ["Osric", "Pell"]
    nothing = [{"inside": own["inside"] - 20} for own in logits]
    assert reader.decode(model.spec, windows, nothing, True).texts == []
    assert reader.decode(model.spec, windows, nothing, False).texts == ["Osric", "Pell"]


def test_a_stored_model_imports_its_reader_only_when_asked(cli, in_folder, tmp_path):
    cli("export", "runs/tags", "--reader", "my_reader", "--out", tmp_path / "export")
    cli("evaluate", "runs/tags", "test.json", "--reader", "my_reader", "--out", "runs/tags/eval")
    # Its folder stays on the path, so an import would succeed.
    sys.modules.pop("my_reader", None)
    network._abstract.cache_clear()
    train = "train", "--config=baseline:tiny", *helpers.tiny_flags("data.train=mine"), "--workdir"
    for model in ("runs/tags", tmp_path / "export"):
        for command in (
            ("ask", model, "--passage", helpers.SAMPLES / "passage.txt", "Who?"),
            ("resolve", "--model", model, helpers.SAMPLES / "passage.txt"),
            ("evaluate", model, "test.json", "--out", tmp_path / "out"),
            ("predict", model, "test.json", "--out", tmp_path / "out.json", "--reader", "other"),
            ("export", model, "--out", tmp_path / "out"),
            (*train, tmp_path / "out", f"--config.init={model}"),
        ):
            assert "If you trust it, add --reader my_reader" in cli(*command, status=2).err
        for load in (corefqa_jax.load, corefqa_jax.model.load):
            with pytest.raises(InputError, match="reader='my_reader'"):
                load(model)
    assert "reader was 'my_reader', now 'tase'" in cli(*train, "runs/tags", status=2).err
    cli("report", "runs/tags", "--out", tmp_path / "report.html")
    assert "my_reader" not in sys.modules

    run, export = (corefqa_jax.load(model, reader="my_reader") for model in ("runs/tags", tmp_path / "export"))
    assert helpers.same_weights(*({name: np.asarray(w) for name, w in each.params.items()} for each in (run, export)))


STATEFUL = READER.replace("rngs=rngs)\n", "rngs=rngs)\n        self.norm = nnx.BatchNorm(2, rngs=rngs)\n")


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("absent.reader", "", r"cannot be imported \(ModuleNotFoundError: No module named 'absent'"),
        ("my_reader.py", READER, "as package.module"),
        ("my_reader", "def decode(:", r"cannot be imported \(SyntaxError"),
        ("my_reader", READER.partition("def losses")[0], "does not define losses, decode"),
        ("stateful_reader", STATEFUL, r"keeps heads\.norm\.mean"),
    ],
    ids=["absent", "file name", "broken", "incomplete", "stateful"],
)
def test_an_unusable_reader_gets_a_message(cli, data_dir, tmp_path, monkeypatch, name, source, message):
    enter(tmp_path, monkeypatch)
    (tmp_path / f"{name.removesuffix('.py')}.py").write_text(source)
    flags = helpers.tiny_flags(f"reader={name}")
    refused = cli("train", "--config=baseline:tiny", *flags, "--data-dir", data_dir, "--workdir", "run", status=2)
    assert re.search(message, refused.err) and not (tmp_path / "run").exists()
