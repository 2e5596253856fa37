"""A program that calls the package keeps its own settings. Only the command may change the process's."""

import json

from tests import helpers

# The libraries that load on the way are imported first, since what they do as they load is not ours to undo.
PROGRAM = """
import csv, json, logging, os, random, signal, sys, warnings
import numpy, pooch, scipy.optimize, scipy.sparse, scipy.special, scipy.stats, tensorflow_datasets.core

def state():
    return {
        "csv": csv.field_size_limit(),
        "environment": dict(os.environ),
        "logging": [(each.level, list(each.handlers)) for each in (logging.root, pooch.get_logger())],
        "random": (random.getstate(), numpy.random.get_state()[1].tolist()),
        "signals": list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))),
        "streams": (sys.stdout, sys.stderr),
        "warnings": list(warnings.filters),
    }

before = state()
import corefqa_jax, data_prep
table, corpus, folder = sys.argv[1:]
data_prep.prepare(table, "mine", data_dir=folder)
data_prep.convert(corpus, "converted", data_dir=folder)
corefqa_jax.score("mine", {"a": "Ada"}, data_dir=folder, out=f"{folder}/system")
corefqa_jax.compare("mine", {"a": "Ada"}, {"a": "Bo"}, data_dir=folder)
print(json.dumps([name for name, now in state().items() if now != before[name]]))
"""


def test_reading_preparing_and_scoring_change_no_setting_of_the_interpreter(tmp_path):
    passage = "Ada left. " * 20_000  # Over csv's limit for a cell.
    (tmp_path / "table.csv").write_text(f"id,question,passage,answers\na,Who left?,{passage},['Ada']\n")
    changed = helpers.python("-c", PROGRAM, tmp_path / "table.csv", helpers.SAMPLES / "stories.conll", tmp_path)
    assert json.loads(changed) == []


WITH_JAX = """
import importlib, json, logging, os, pkgutil, random, signal, sys, threading
import flax.nnx, jax, numpy, optax, orbax.checkpoint, tensorboardX, tensorflow_datasets.core

# JAX stays on the CPU that it has found, and is otherwise as a user who sets nothing has it.
jax.devices()
jax.config.update("jax_platforms", None)
jax.config.update("jax_compilation_cache_dir", None)

def state():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "environment": dict(os.environ),
        "filters": {each.name: list(each.filters) for each in loggers if getattr(each, "filters", None)},
        "hooks": (sys.unraisablehook, sys.excepthook, threading.excepthook),
        "jax": {name: jax.config.values[name] for name in options},
        "logging": (logging.root.level, list(logging.root.handlers)),
        "mesh": jax.sharding.get_mesh(),
        "path": list(sys.path),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist()),
        "signals": {number: signal.getsignal(number) for number in signal.valid_signals()},
    }

def note(action):
    changed[action] = [name for name, now in state().items() if now != before[name]]

options, changed = list(jax.config.values), {}
before = state()
import corefqa_jax
for module in pkgutil.walk_packages(corefqa_jax.__path__, "corefqa_jax."):
    if not module.name.endswith(("__main__", "spacy_component")):
        importlib.import_module(module.name)
note("import")
run, data_dir, workdir, *overrides = sys.argv[1:]
corefqa_jax.load(run).answer("Who ran?", "Bo ran.")
note("load")
corefqa_jax.evaluate(run, [{"question": "Who ran?", "context": "Bo ran.", "answers": ["Bo"]}])
note("evaluate")
corefqa_jax.train(corefqa_jax.load_config("baseline:span,tiny", overrides), workdir, data_dir=data_dir)
note("train")
corefqa_jax.runtime.process.set_up()
note("a command")
print(json.dumps(changed))
"""


def test_importing_loading_evaluating_and_training_change_no_setting_of_jax_or_the_interpreter(
    tiny_run, data_dir, tmp_path
):
    quick = *helpers.TINY, "max_steps=1", "layers=1"
    changed = json.loads(helpers.python("-c", WITH_JAX, tiny_run, data_dir, tmp_path, *quick))
    assert changed.pop("a command") == ["filters", "hooks", "jax"]  # So such changes would be seen.
    assert changed == {"import": [], "load": [], "evaluate": [], "train": []}
