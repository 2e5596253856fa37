"""The Slurm and TPU scripts, against stand-ins that run what they are given."""

import json
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, python, read_lines

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins need flock and bash 4.4")

AWKWARD = ["train", "--config.stages[0].epochs=2", "--workdir", "gs://a b/$(touch ran); 'c' \"d\" & * `e` \\"]
RECORDER = f"""#!{sys.executable}
import json, os, sys
print(json.dumps(sys.argv[1:]), file=open(os.environ["CALLS"], "a"))
sys.exit(int(os.environ.get("STATUS", 0)))
"""
GCLOUD = """#!/usr/bin/env bash
# A slice is a folder with a home for each of two workers. The zone also holds two with like names.
printf '%s\\0' "$@" "" >>lines
[[ "$1 $2 $3" == "compute tpus tpu-vm" && " $* " == *" --zone=here "* ]] || exit 9
echo "$4" >>actions
case $4 in
list)
    if [[ -e preempt && -e slice/0/corefqa.status ]]; then rm preempt; echo PREEMPTED >slice/state; fi
    # As in gcloud, a pattern is sought in the whole path, and a bracket outside quotes is not part of it.
    [[ $5 == --filter=name~* && $5 != *[\\(\\)]* ]] || exit 1
    shows() { if [[ projects/p/locations/here/nodes/$1 =~ $pattern ]]; then echo "$2"; fi; }
    pattern=${5#*\\~}
    if [[ -e slice ]]; then shows mine "$(cat slice/state)"; fi
    shows mine-2 CREATING
    shows not-mine STOPPED ;;
create) mkdir slice slice/0 slice/1 && echo READY >slice/state && echo "$*" >created ;;
delete) rm -r slice ;;
scp) for home in slice/[01]; do cp "$5" "$home/${6#*:}"; done ;;
ssh)
    if [[ -e drop ]]; then rm drop; exit 255; fi
    if [[ -e delete && $7 == *"cat corefqa.status"* ]]; then rm -r slice; exit 255; fi
    workers=${6#--worker=}
    for worker in ${workers/all/0 1}; do (cd "slice/$worker" && bash -c "${7#--command=}") || exit; done
    until [[ $7 != *nohup* || (-e slice/0/corefqa.status && -e slice/1/corefqa.status) ]]; do sleep 0.05; done ;;
esac
"""
STAND_INS = {
    "corefqa": RECORDER,
    "gcloud": GCLOUD,
    "python3": "#!/bin/sh\ntest -e corefqa-source/pyproject.toml && echo $* >>../../installs && "
    "mkdir -p corefqa-env/bin && cp ../../bin/corefqa corefqa-env/bin",
    "git": f'#!/bin/sh\n[ "$3" = rev-parse ] || tar -cf "${{4#--output=}}" -C "{ROOT}" pyproject.toml',
    "ssh-add": '#!/bin/sh\necho "ssh-rsa ${AGENT_KEY-AAAAkey} me"',
    "sbatch": '#!/bin/bash\necho "$*" >submitted; while [[ $1 == --* ]]; do shift; done; exec "$@"',
    "srun": "#!/bin/bash\nwhile [[ $1 == --* ]]; do shift; done\n"
    "for ((i = 0; i < SLURM_JOB_NUM_NODES; i++)); do "
    'SLURM_NTASKS=$SLURM_JOB_NUM_NODES SLURM_PROCID=$i "$@" || exit; done',
    "scontrol": "#!/bin/sh\nprintf 'node1\\nnode2\\n'",
}


@pytest.fixture
def script(tmp_path):
    (tmp_path / "bin").mkdir()
    for name, text in STAND_INS.items():
        (tmp_path / "bin" / name).write_text(text)
        (tmp_path / "bin" / name).chmod(0o755)

    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/google_compute_engine.pub").write_text("ssh-rsa AAAAkey me@home\n")

    def run(name, *arguments, status=0, **variables):
        variables |= {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CALLS": tmp_path / "calls", "POLL_SECONDS": 0}
        variables["HOME"] = tmp_path
        environment = os.environ | {key: str(value) for key, value in variables.items()}
        command = [ROOT / "launch" / name, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_the_scripts_pass_shellcheck():
    assert subprocess.run(["shellcheck", *ROOT.glob("launch/*.sh"), ROOT / ".ci/run"]).returncode == 0


def test_a_preempted_slice_is_made_again_and_every_worker_gets_the_words_as_typed(script, tmp_path):
    (tmp_path / "preempt").touch()
    assert "Ended with status 0" in script("tpu.sh", "mine", "here", "run", "v5litepod-16", *AWKWARD)
    assert read_lines(tmp_path / "calls") == [[*AWKWARD, "--distributed"]] * 4
    actions = (tmp_path / "actions").read_text().split()
    assert [action for action in actions if action in ("create", "delete")] == ["create", "delete", "create"]
    assert "--accelerator-type=v5litepod-16 --version=v2-alpha-tpuv5-lite --spot" in (tmp_path / "created").read_text()
    assert not list(tmp_path.rglob("ran"))
    assert "--constraint corefqa-source/constraints.txt" in (tmp_path / "installs").read_text()


def test_no_slice_is_made_before_all_that_it_takes_is_there(script, tmp_path):
    command = "mine", "here", "run", "v4-16", "train"
    assert "must be in a bucket" in script("tpu.sh", *command, "--workdir=runs/a", status=2)
    assert "ssh-add" in script("tpu.sh", *command, status=2, AGENT_KEY="AAAAother")
    assert "cannot list the TPUs of there" in script("tpu.sh", "mine", "there", *command[2:], status=2)
    (tmp_path / ".ssh/google_compute_engine.pub").unlink()
    assert "config-ssh" in script("tpu.sh", *command, status=2)
    assert not (tmp_path / "slice").exists()


@pytest.mark.parametrize(("status", "starts"), [(2, 1), (1, 3)])
def test_bad_input_is_not_tried_again_and_a_crash_is(script, tmp_path, status, starts):
    script("tpu.sh", "mine", "here", "run", "v4-16", "train", status=status, STATUS=status, ATTEMPTS=3)
    assert len(read_lines(tmp_path / "calls")) == 2 * starts


def test_a_dropped_connection_is_not_taken_for_a_running_command(script, tmp_path):
    script("tpu.sh", "mine", "here", "run", "v4-16", "first")
    (tmp_path / "drop").touch()
    script("tpu.sh", "mine", "here", "run", "v4-16", "second")
    assert [call[0] for call in read_lines(tmp_path / "calls")] == ["first", "first", "second", "second"]


def test_a_slice_that_its_owner_deletes_stays_deleted(script, tmp_path):
    (tmp_path / "delete").touch()
    assert "not made again" in script("tpu.sh", "mine", "here", "run", "v4-16", "train", status=1)
    assert not (tmp_path / "slice").exists()


@pytest.mark.slow
def test_the_real_gcloud_parses_every_command_line_and_its_filter_picks_the_slice(script, tmp_path, monkeypatch):
    if not (gcloud := shutil.which("gcloud")):
        pytest.skip("gcloud is not installed; conda-forge has it as google-cloud-sdk")
    (tmp_path / "preempt").touch()
    ending = script("tpu.sh", "mine", "here", "run", "v5litepod-16", *AWKWARD)
    # The stand-in would follow a log for ever, so these come from dry runs.
    others = [["logs"], ["logs", "1"], *(["run", kind, "train"] for kind in ("v4-16", "v5p-8", "v6e-16"))]
    printed = "".join(script("tpu.sh", "--dry-run", "mine", "here", *words) for words in others)
    lines = [line.split("\0") for line in (tmp_path / "lines").read_text().split("\0\0")[:-1]]
    lines += [shlex.split(line) for line in re.findall(r"(?m)^'gcloud' (.* '(?:create|--command=tail.*)' .*)", printed)]
    assert {line[3] for line in lines} == {"list", "create", "scp", "ssh", "delete"}
    assert sum(line[3] == "create" for line in lines) == 5 and "tail -n 100 -f" in str(lines)

    (tmp_path / ".ssh/google_compute_engine.pub").unlink()
    advice = ending + script("tpu.sh", "mine", "here", "install", status=2)
    recipe = (ROOT / "docs/reproducing.md").read_text().replace("\\\n", "")
    told = re.findall(r"(?m): gcloud (.*)", advice), re.findall(r"(?m)(?:^|\$\()gcloud (.*?)\)?$", recipe)
    assert all(told)
    lines += [shlex.split(line, comments=True) for each in told for line in each]

    # The wrong lines show that the check can fail: on a filter, on a flag, and on a missing word.
    listing = next(line for line in lines if "list" in line)
    wrong = [
        [*listing[:4], "--filter=name~(^|/)mine$"],
        [*listing, "--spot"],
        ["compute", "tpus", "tpu-vm", "scp", "a"],
    ]
    states = {"mine-2": "CREATING", "mine": "PREEMPTED", "not-mine": "STOPPED"}
    nodes = [{"name": f"projects/p/locations/here/nodes/{name}", "state": state} for name, state in states.items()]
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path / "gcloud-config"))
    parsers, sdk = ROOT / "tests/launch/gcloud_parsers.py", pathlib.Path(gcloud).resolve().parents[1]
    # With -S, gcloud gets the libraries that it ships, as under its own launcher.
    found = json.loads(python("-S", parsers, sdk, json.dumps(wrong + lines), json.dumps(nodes), isolated=True))
    assert all("error" in outcome for outcome in found[: len(wrong)])
    for line, outcome in zip(lines, found[len(wrong) :], strict=True):
        assert outcome == {"shown": "PREEMPTED\n" if line == listing else ""}, line


@pytest.fixture
def slurm_job(script, tmp_path):
    """Runs task 1 of job 7, whose command does `work` and saves on SIGTERM. Returns its output and its requests."""

    def run(work, *words, nodes=1, **variables):
        stand_ins = {
            "sbatch": 'while [[ $1 == --* ]]; do shift; done; SCRIPT=$$ exec "$@"',
            "srun": 'while [[ $1 == --* ]]; do shift; done; SLURM_PROCID=0 exec "$@"',
            "corefqa": f"trap 'touch saved; exit 143' TERM; echo $$ >step; {work}; while sleep 0.05; do :; done",
            "scancel": 'echo "$*" >>told; kill "$(cat step)"',
            "scontrol": 'if [[ $1 == show ]]; then echo node1; else echo "$*" >>told; fi',
        }
        for name, text in stand_ins.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/bash\n{text}")
            (tmp_path / "bin" / name).chmod(0o755)
        (tmp_path / "told").write_text("")
        job = {"SLURM_JOB_ID": 7, "SLURM_ARRAY_JOB_ID": 7, "SLURM_ARRAY_TASK_ID": 1, "SLURM_JOB_NODELIST": "node1"}
        job |= {"SLURM_JOB_NUM_NODES": nodes, **variables}
        output = script("slurm.sh", "--sweep=a b", "--", "train", *words, status=143, **job)
        return output, (tmp_path / "told").read_text().splitlines()

    return run


@pytest.mark.parametrize(
    ("nodes", "signals", "told"),
    [
        (1, "kill -USR1 $SCRIPT", ["requeue 7_1"]),
        (1, "kill -USR1 $SCRIPT $$", ["requeue 7_1"]),
        (1, "kill -TERM $SCRIPT", []),
        (1, "kill -TERM $SCRIPT $$", []),
        (2, "kill -USR1 $SCRIPT", ["--signal=TERM 7_1", "requeue 7_1"]),
        (2, "kill -USR1 $SCRIPT $$", ["--signal=TERM 7_1", "requeue 7_1"]),
        (2, "kill -TERM $SCRIPT", ["--signal=TERM 7_1"]),
    ],
)
def test_a_task_saves_whether_slurm_signals_the_script_alone_or_its_children_too(
    slurm_job, tmp_path, nodes, signals, told
):
    assert slurm_job(signals, "{}", nodes=nodes)[1] == told
    assert (tmp_path / "saved").exists()


@pytest.mark.parametrize("words", [["--workdir", "my runs/{}"], ["--workdir=my runs/{}"]])
def test_a_job_is_requeued_only_while_it_saves_something_new(slurm_job, words):
    def requeued(work):
        output, told = slurm_job(f"{work}; kill -USR1 $SCRIPT", *words, SLURM_RESTART_COUNT=99)
        assert ("longer --time" in output) == (not told)
        return told == ["requeue 7_1"]

    assert not requeued(":")
    assert requeued("mkdir -p 'my runs/b/checkpoints/'{8,9}")
    assert not requeued("cd 'my runs/b'; touch run.json events.$$; mkdir -p .draft.$$/part; cd ../..")
    assert not requeued("mkdir -p 'my runs/a/checkpoints/1'; rmdir 'my runs/b/checkpoints/8'")
    assert requeued("mv 'my runs/b/checkpoints/'{9,10}")


@pytest.mark.parametrize("words", [["--workdir", "gs://bucket/{}"], ["{}"]])
def test_where_progress_cannot_be_seen_the_requeues_are_counted(slurm_job, words):
    assert slurm_job("kill -USR1 $SCRIPT", *words, SLURM_RESTART_COUNT=19)[1] == ["requeue 7_1"]
    output, told = slurm_job("kill -USR1 $SCRIPT", *words, SLURM_RESTART_COUNT=20)
    assert not told and "restarted 20 times" in output
    assert slurm_job("kill -USR1 $SCRIPT", *words, SLURM_RESTART_COUNT=20, REQUEUES=21)[1] == ["requeue 7_1"]


def test_a_sweep_on_two_nodes(script, tmp_path):
    job = {"SLURM_JOB_NUM_NODES": 2, "SLURM_JOB_ID": 7, "SLURM_JOB_NODELIST": "node[1-2]", "SLURM_ARRAY_TASK_ID": 1}
    script("slurm.sh", "--sweep", "a b&c d", "--nodes=2", "--", *AWKWARD, "--config.setup={}", **job)
    common = [*AWKWARD, "--config.setup=b&c", "--coordinator=node1:20007", "--hosts=2"]
    assert read_lines(tmp_path / "calls") == [[*common, "--host=0"], [*common, "--host=1"]]
    assert {"--array=0-2", "--nodes=2", "--requeue"} <= set((tmp_path / "submitted").read_text().split())
    assert "put {} in the command" in script("slurm.sh", "--sweep=0 1", "--", "train", status=2)


def test_one_node_needs_no_coordinator_and_its_status_is_the_jobs(script, tmp_path):
    script("slurm.sh", "--", "train", status=2, SLURM_JOB_NUM_NODES=1, SLURM_JOB_ID=7, STATUS=2)
    assert json.loads((tmp_path / "calls").read_text()) == ["train"]


def test_a_dry_run_prints_and_starts_nothing(script, tmp_path):
    assert script("slurm.sh", "--dry-run", "--", *AWKWARD).startswith("sbatch ")
    assert "'create'" in script("tpu.sh", "--dry-run", "mine", "here", "run", "v4-16", *AWKWARD)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".ssh", "bin"]
