"""Real processes on loopback: 2 hosts with 2 simulated devices each."""

import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys

import pytest

import corefqa_jax
from tests import helpers
from tests.helpers import logged, wait_for

SETTINGS = "dropout.hidden=0", "dropout.head=0", "data.eval=test", "data.dev=test", "epochs=3", "log_every=1"
LAUNCH = [sys.executable, helpers.ROOT / "launch/local.py", "--hosts=2", "--cpu-devices=2"]


def launch(workdir, data_dir, mesh, *overrides):
    axes = [f"mesh.{axis}={size}" for axis, size in zip(("data", "fsdp", "model"), mesh.split("x"), strict=True)]
    command = ["train", "--config=baseline:tase,tiny", "--workdir", workdir, "--data-dir", data_dir, "--json"]
    command += helpers.tiny_flags(*SETTINGS, *axes, *overrides)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*LAUNCH, "--", *command], env=os.environ | helpers.QUICK_TO_COMPILE, **pipes)


def host_id(launcher, index):
    return int(pathlib.Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()[index])


@pytest.fixture(scope="module")
def alone(tmp_path_factory, data_dir):
    workdir = tmp_path_factory.mktemp("alone")
    corefqa_jax.train(helpers.tiny_config(*SETTINGS), workdir, data_dir=data_dir)
    return workdir


def assert_as_alone(workdir, alone):
    assert [row[0] for row in logged(workdir)] == list(range(1, 25))
    assert [row[1] for row in logged(workdir)] == pytest.approx([row[1] for row in logged(alone)], rel=1e-4)
    for name in ("eval/test/predictions.json", "stage-1/dev.jsonl"):
        assert (workdir / name).read_text() == (alone / name).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("mesh", ["4x1x1", "1x4x1", "1x2x2"])
def test_two_hosts_equal_one(alone, data_dir, tmp_path, mesh):
    out, err = launch(tmp_path, data_dir, mesh).communicate()
    assert json.loads(out)["devices"] == 4, err
    assert_as_alone(tmp_path, alone)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="finds the hosts through /proc")
def test_a_signal_to_one_host_stops_all_and_one_process_finishes_the_run(alone, data_dir, tmp_path):
    launcher = launch(tmp_path, data_dir, "1x2x2")
    wait_for((tmp_path / "stage-1/metrics.jsonl").exists, launcher)
    os.kill(host_id(launcher, 1), signal.SIGTERM)
    _, err = launcher.communicate()
    assert launcher.returncode == 143 and err.count("Stopped by SIGTERM") == 2, err
    stopped_at = logged(tmp_path)[-1][0]
    assert (tmp_path / f"stage-1/checkpoints/{stopped_at}").is_dir()

    assert corefqa_jax.train(helpers.tiny_config(*SETTINGS), tmp_path, data_dir=data_dir)["resumed_from"] == stopped_at
    assert_as_alone(tmp_path, alone)


@pytest.mark.slow
@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="finds the hosts through /proc")
def test_a_run_outlives_the_death_of_a_host(alone, data_dir, tmp_path):
    launcher = launch(tmp_path, data_dir, "1x2x2")
    wait_for((tmp_path / "stage-1/metrics.jsonl").exists, launcher)
    wait_for(lambda: logged(tmp_path)[-1][0] >= 10, launcher)
    os.kill(host_id(launcher, 1), signal.SIGKILL)
    _, err = launcher.communicate()
    assert launcher.returncode == 137 and "Host 1 was killed" in err and "Another host has stopped" in err, err

    out, err = launch(tmp_path, data_dir, "1x2x2").communicate()
    assert json.loads(out)["resumed_from"] >= 8 and err.count("4 x cpu on 2 hosts") == 1, err
    assert_as_alone(tmp_path, alone)


def test_hosts_that_disagree_are_refused_together(data_dir, tmp_path):
    command = "train", "--config=baseline:tase,tiny", "--workdir", tmp_path / "run", "--data-dir", data_dir
    printed = subprocess.check_output([*LAUNCH, "--dry-run", "--", *command, *helpers.tiny_flags()], text=True)
    lines = [line.removesuffix("&") + f"--config.seed={index}" for index, line in enumerate(printed.splitlines())]
    for host in [subprocess.Popen(line, shell=True, stderr=subprocess.PIPE, text=True) for line in lines]:
        assert "Hosts 0 and 1 differ in seed" in host.communicate()[1] and host.returncode == 2
    assert not (tmp_path / "run").exists()


def test_half_of_the_host_flags_are_refused(cli):
    assert "Give all of" in cli("evaluate", "model", "set", "--out=o", "--hosts=2", status=2).err


def test_a_write_that_fails_on_the_leader_stops_every_host_with_its_cause(alone, data_dir, tmp_path):
    run = shutil.copytree(alone, tmp_path / "run", ignore=shutil.ignore_patterns("result.json", "plan.json"))
    (run / "stage-1/plan.json").mkdir()
    launcher = launch(run, data_dir, "1x2x2")
    _, err = launcher.communicate()
    assert launcher.returncode == 2 and err.count("cannot write") == 2 and "barrier" not in err, err
