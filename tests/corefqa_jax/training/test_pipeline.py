"""What keeps a device busy: no waiting between logs, profiles, and programs that are compiled once."""

import os
import subprocess
import sys

import jax

import corefqa_jax
from corefqa_jax.training import stepper
from tests import helpers


def test_steps_are_launched_ahead_and_fetched_only_to_log(data_dir, tmp_path, monkeypatch):
    launched, fetched, waited = [], [], []
    launch, fetch, wait = stepper.Stepper.__call__, jax.device_get, jax.block_until_ready

    class Watched:
        def __init__(self, value):
            self.value, self.step = value, len(launched)

        def __array__(self, *_, **__):
            fetched.append((self.step, len(launched)))
            return fetch(self.value)

        def block_until_ready(self):
            waited.append((self.step, len(launched)))
            return wait(self.value)

    def watched(self, state, batch, number):
        launched.append(number)
        state, metrics = launch(self, state, batch, number)
        return state, metrics | {"loss": Watched(metrics["loss"])}

    monkeypatch.setattr(stepper.Stepper, "__call__", watched)
    corefqa_jax.train(helpers.tiny_config("epochs=9", "max_steps=9", "log_every=4"), tmp_path, data_dir=data_dir)
    assert fetched == [(1, 1), (2, 4), (3, 4), (4, 8), (5, 8), (6, 8), (7, 8), (8, 9), (9, 9)]
    assert waited == [(step, step + 1) for step in range(2, 9)]


def test_a_profile_holds_the_steps_after_the_first_and_changes_no_weight(cli, data_dir, tiny_run, tmp_path):
    flags = "--workdir", tmp_path, "--data-dir", data_dir, *helpers.tiny_flags()
    done = cli("train", "--config=baseline:tase,tiny", *flags, "--profile", "--json")
    (trace,) = tmp_path.glob("stage-1/tensorboard/plugins/profile/*/*.xplane.pb")
    planes = jax.profiler.ProfileData.from_file(str(trace)).planes
    runs = {
        stats["run_id"]
        for stats in (dict(event.stats) for plane in planes for line in plane.lines for event in line.events)
        if stats.get("hlo_module") == "jit_update"
    }
    assert len(runs) == done.json["steps"] - 1 > 1 and "plugins/profile" in done.err
    assert helpers.same_weights(helpers.final_weights(tmp_path), helpers.final_weights(tiny_run))


def test_a_second_process_compiles_nothing_large(tiny_run, tmp_path):
    environment = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    environment |= {"COREFQA_CACHE": str(tmp_path), "JAX_LOG_COMPILES": "1"}
    command = sys.executable, "-m", "corefqa_jax", "ask", tiny_run, "--passage", helpers.SAMPLES / "passage.txt", "Who?"
    (tmp_path / "compiled").mkdir()
    (tmp_path / "compiled/left-by-a-kill-cache").write_bytes(b"0")
    cold, warm = (subprocess.run(command, env=environment, capture_output=True, text=True) for _ in range(2))
    hit = "cache hit for 'jit_apply'"
    assert hit not in cold.stderr and hit in warm.stderr and cold.stdout == warm.stdout != ""
