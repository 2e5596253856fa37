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
