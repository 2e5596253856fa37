"""The product as users install it. $COREFQA_TEST_PYTHON names another interpreter to install it for."""

import json
import os
import pkgutil
import subprocess
import sys
import tomllib

import pytest

import corefqa_jax
import data_prep
from tests import manual
from tests.helpers import ROOT, qa, tiny_flags, write_qa


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    modules = [path for top in ("corefqa_jax", "data_prep") for path in (ROOT / top).rglob("*.py")]
    assert set(listed) == {".".join(path.parent.relative_to(ROOT).parts) for path in modules} | {"corefqa_jax.configs"}


@pytest.mark.parametrize("package", [corefqa_jax, data_prep])
def test_every_public_name_loads_and_no_module_hides_one(package):
    """Importing `corefqa_jax.audit.x` would put that package in the place of the function `corefqa_jax.audit`."""
    modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
    assert modules & set(package.__all__) <= {"model"}  # That one is public as a module.
    loaded = [getattr(package, name).__name__.rpartition(".")[2] for name in package.__all__]
    assert loaded and loaded == package.__all__


def check_that_a_reader_learns_its_answers(corefqa, folder):
    """`corefqa` runs the command in the folder. Each answer is one word of many, so chance will not find both."""
    answers = {"post": "Bram", "light": "Agnes"}
    paragraphs = [
        ("A fisherman named Bram brought the post.", qa("post", answers["post"], question="Who brought it?")),
        ("Agnes kept the lighthouse at Skarra.", qa("light", answers["light"], question="Who kept it?")),
    ]
    corefqa("prepare", write_qa(folder / "questions.json", *paragraphs), "--name", "train")
    corefqa("train", "--config=baseline:tase,tiny", "--workdir", "run", *tiny_flags("epochs=80", "learning_rate=5e-3"))
    corefqa("export", "run", "--out", "exported")
    corefqa("evaluate", "exported", "train", "--out", "results")
    predictions = json.loads((folder / "results/train/predictions.json").read_text())
    assert predictions == {key: [answer] for key, answer in answers.items()}
    corefqa("report", "results", "--out", "report.html")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_last_commit_works_in_a_fresh_environment_with_the_newest_libraries(tmp_path, source, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run(*command, status=0):
        done = subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    python, corefqa = tmp_path / "venv/bin/python", tmp_path / "venv/bin/corefqa"
    run(os.environ.get("COREFQA_TEST_PYTHON", sys.executable), "-m", "venv", "venv")
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", package)
        (package,) = tmp_path.glob("*.whl")
        assert package.stat().st_size < 30 * 10**6
    run(python, "-m", "pip", "install", package)
    installed = {p["name"].lower(): p["version"] for p in json.loads(run(python, "-m", "pip", "list", "--format=json"))}
    print(run(python, "--version"), {name: installed[name] for name in ("jax", "flax", "orbax-checkpoint")})
    assert not {"torch", "tensorflow", "tensorflow-cpu", "tensorflow_cpu"} & installed.keys()

    samples = run(python, "-c", "import data_prep; print(data_prep.__path__[0])").strip() + "/samples"
    assert samples.startswith(str(tmp_path))
    for (program, *arguments), shown in manual.transcript(manual.README):
        arguments = (each.replace("data_prep/samples", samples) for each in arguments)
        manual.check_output(shown, run(corefqa if program == "corefqa" else program, *arguments))
    for code, shown in manual.snippets(manual.README):
        manual.check_output(shown, run(python, "-c", code))
    check_that_a_reader_learns_its_answers(lambda *arguments: run(corefqa, *arguments), tmp_path)
    assert "corefqa[torch]" in run(corefqa, "train-generator", "train", "--out", "generator", status=2)
    assert "corefqa[tpu]" in run(corefqa, "plan", "--config=baseline:tase,tiny", "--topology", "v5e:1x1", status=2)
