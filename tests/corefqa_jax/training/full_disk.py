"""Run by test_interruptions with mounts of its own: a small disk fills up under a run, in two ways."""

import json
import os
import pathlib
import shutil
import subprocess
import sys

import pytest

import corefqa_jax
from corefqa_jax.runtime import process
from data_prep import InputError
from tests import helpers

data_dir, folder = map(pathlib.Path, sys.argv[1:])
disk = folder / "disk"
disk.mkdir()
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk], check=True)


def train(*overrides):
    return corefqa_jax.train(helpers.tiny_config(*overrides), disk / "run", data_dir=data_dir)


def fill_after(step, leaving):
    def fill(_, number):
        if number == step:
            # Orbax removes what a failed save left in the background, which would make room again.
            helpers.wait_for(lambda: not any(disk.glob("run/stage-1/checkpoints/*tmp*")))
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError) as caught:
        helpers.before_update(patch, fill)
        train("log_every=50")
    (disk / "filler").unlink()
    return str(caught.value)


process.set_up()  # As a command does, which keeps Orbax's tracebacks from the user.
os.dup2(os.open(folder / "stderr", os.O_WRONLY | os.O_CREAT), 2)
helpers.crash_at(3, helpers.tiny_config("checkpoint_every=2"), disk / "run", data_dir)
errors = [fill_after(7, leaving=100_000), fill_after(2, leaving=0)]
print(json.dumps(train() | {"errors": errors}))
shutil.copytree(disk / "run", folder / "copy")
