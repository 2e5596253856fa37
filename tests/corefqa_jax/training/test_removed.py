"""What can no longer be trained gets its upgrade step, however it is asked for."""

import json
import re
import tarfile

import pytest

import corefqa_jax
from corefqa_jax.configs import base
from corefqa_jax.storage.run_folder import RunFolder
from corefqa_jax.training import run_plan, settings
from data_prep import InputError
from tests import helpers

PLAIN, RESOLVER = "plain `medium`.*--config.init", "--config=resolver:medium"
SETTINGS = {"shared_layers": 6, "shared_memory_gb": 4.0, "windows.upper_length": 768, "bridge": True, "teacher": "a"}
CASES = [
    *((key, value, key.split(".")[-1], PLAIN) for key, value in SETTINGS.items()),
    ("reader", "linker", "linker", RESOLVER),
]
each_setting = pytest.mark.parametrize(("key", "value", "name", "step"), CASES, ids=[case[0] for case in CASES])
each_word = pytest.mark.parametrize(
    ("word", "step"), [("shared", PLAIN), ("linker", RESOLVER)], ids=["shared", "linker"]
)


def upgrade(name, step):
    return f"`{name}` was removed.*{step}.*still answer"


@pytest.fixture(autouse=True)
def no_run_is_begun(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not (tmp_path / "run").exists()


def config_file(folder, variant="tiny", line=""):
    (folder / "mine.py").write_text(f"""
from corefqa_jax.configs import base
def get_config():
    config = base.get_config({variant!r})
    {line}
    return config
""")
    return "--config=mine.py"


def refusal(cli, *flags):
    done = cli("train", "--workdir=run", *flags, status=2)
    assert not done.out and done.err.count("\n") == 1
    return done.err


@each_setting
def test_a_setting_by_flag_and_in_a_config_file(cli, tmp_path, key, value, name, step):
    assert re.search(upgrade(name, step), refusal(cli, "--config=baseline:tiny", f"--config.{key}={value}"))
    assert re.search(upgrade(name, step), refusal(cli, config_file(tmp_path, line=f"config.{key} = {value!r}")))


@each_setting
@pytest.mark.parametrize("how", ["an override", "an attribute", "a key", "update"])
def test_a_setting_in_python(key, value, name, step, how):
    *above, last = key.split(".")
    with pytest.raises(InputError, match=upgrade(name, step)):
        config = corefqa_jax.load_config("baseline:tiny", [f"{key}={value}"] * (how == "an override"))
        section = config[above[0]] if above else config
        if how == "an attribute":
            setattr(section, last, value)
        elif how == "a key":
            section[last] = value
        elif how == "update":
            section.update({last: value})
        corefqa_jax.train(config, "run")


@each_word
def test_a_word_of_the_variant(cli, tmp_path, word, step):
    assert re.search(upgrade(word, step), refusal(cli, f"--config=baseline:medium,{word}"))
    assert re.search(upgrade(word, step), refusal(cli, config_file(tmp_path, f"medium,{word}")))
    with pytest.raises(InputError, match=upgrade(word, step)):
        corefqa_jax.load_config(f"transfer_bart:{word},small")
    with pytest.raises(InputError, match=upgrade(word, step)):
        base.get_config(word)


def test_the_linkers_setup(cli):
    assert re.search(upgrade("ready", RESOLVER), refusal(cli, "--config=ready"))
    with pytest.raises(InputError, match=upgrade("ready", RESOLVER)):
        corefqa_jax.load_config("ready:linker,medium,shared")


def test_the_grid(cli, capsys):
    grid = "reproduce", "--workdir=run", "--size=tiny"
    assert re.search(upgrade("linker", RESOLVER), cli(*grid, "--readers=linker", status=2).err)
    assert re.search(upgrade("bridge", PLAIN), cli(*grid, "--sweep=bridge=True,False", status=2).err)
    with pytest.raises(SystemExit, match="2"):
        cli(*grid, "--shared")
    assert re.search(upgrade("shared", PLAIN), capsys.readouterr().err)


def test_a_stored_run_whose_teacher_is_empty_may_go_on_and_one_with_a_teacher_may_not(tmp_path):
    with tarfile.open(helpers.ROOT / "tests/released/retired_kinds.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    plain, student = RunFolder("plain/half"), RunFolder("student/half")
    stored = json.loads(plain.config.read_text())
    assert (stored["teacher"], stored["shared_layers"], stored["bridge"]) == ("", 0, False)
    asked = settings.resolve(corefqa_jax.load_config("baseline:tase,tiny"))
    resumed = run_plan.as_resumed(plain, asked)
    assert resumed.keys() == asked.keys() and resumed["stages"] == stored["stages"] != asked["stages"]
    with pytest.raises(InputError, match=f"cannot be trained further. {upgrade('shared_layers', PLAIN)}"):
        run_plan.as_resumed(student, asked)


def test_a_users_own_things_may_have_those_names(cli, tmp_path):
    config_file(tmp_path)
    (tmp_path / "mine.py").rename(tmp_path / "ready.py")
    found = cli("train", "--config=ready.py", "--config.data.train=teacher", "--print-config", "--json").json
    assert (found["setup"], found["stages"][0]["datasets"]) == ("ready", ["teacher"])
