#!/usr/bin/env bash
# Runs a corefqa command on every worker of a Cloud TPU VM slice.
#
#   launch/tpu.sh [--dry-run] NAME ZONE install           copies this checkout's last commit, and installs it
#   launch/tpu.sh [--dry-run] NAME ZONE start COMMAND...  starts it, detached
#   launch/tpu.sh [--dry-run] NAME ZONE logs [WORKER]     follows the workers' logs, or one's
#   launch/tpu.sh [--dry-run] NAME ZONE run TYPE COMMAND...
#
# `run` creates a Spot slice of that TYPE, such as v5litepod-16, unless NAME exists. It installs, starts, waits,
# and does it all again after a preemption. Keep the data and the --workdir in a bucket.
# It deletes a slice only once it is preempted: you pay for a live one until you delete it.
set -euo pipefail

POLL_SECONDS=${POLL_SECONDS:-60} ATTEMPTS=${ATTEMPTS:-20}
dry=0
if [[ ${1:-} == --dry-run ]]; then dry=1 && shift; fi
usage() { sed -n '2,11s/^# \{0,1\}//p' "$0" >&2 && exit 2; }
(($# >= 3)) || usage
name=$1 zone=$2 action=$3
shift 3

tpu() {
    local command=(gcloud compute tpus tpu-vm "$@" "--zone=$zone" --quiet)
    if ((dry)); then echo "${command[@]@Q}" >&2; else "${command[@]}"; fi
}
on() { tpu ssh "$name" "--worker=$1" "--command=$2"; }
# Empty if there is no such slice. `describe` would fail alike for that and for a lost connection.
# The name is a whole path, projects/P/locations/Z/nodes/NAME.
state() { tpu list "--filter=name~/$name\$" '--format=value(state)'; }

refuse() { echo "$1" >&2 && exit 2; }

# A slice costs from the moment that it exists, so what it takes to reach one is tried first.
check() {
    if ((dry)); then return; fi
    command -v gcloud >/dev/null || refuse "gcloud is not installed."
    git -C "$(dirname "$0")/.." rev-parse --verify --quiet HEAD >/dev/null ||
        refuse "This script installs the last commit of the git checkout that it lies in, and there is none."
    local key=~/.ssh/google_compute_engine
    [[ -e $key.pub ]] || refuse "There is no $key.pub. Make it with: gcloud compute config-ssh"
    # For several workers at once, gcloud takes its key from the agent alone.
    ssh-add -L 2>/dev/null | grep -qF "$(cut -d ' ' -f 2 "$key.pub")" ||
        refuse "No ssh agent has gcloud's key. Run: eval \"\$(ssh-agent)\" && ssh-add $key"
    state >/dev/null || refuse "gcloud cannot list the TPUs of $zone. Check its login, its project and the zone."
}

install() {
    local archive status=0
    archive=$(mktemp)
    # The VMs' own Python is too old, so uv brings one. With the constraints, it installs what the tests ran on.
    git -C "$(dirname "$0")/.." archive --output="$archive" HEAD &&
        tpu scp "$archive" "$name:corefqa.tar" --worker=all &&
        on all "rm -rf corefqa-source && mkdir corefqa-source && tar -xf corefqa.tar -C corefqa-source &&
            python3 -m pip install --quiet --user uv && python3 -m uv venv --allow-existing --python 3.11 corefqa-env &&
            python3 -m uv pip install --python corefqa-env --reinstall-package corefqa \
                --constraint corefqa-source/constraints.txt './corefqa-source[tpu,gcs]'" ||
        status=$?
    rm "$archive"
    return "$status"
}

start() {
    # shellcheck disable=SC2016 # For the worker's shell.
    local script='corefqa-env/bin/corefqa "$@" --distributed; echo $? >corefqa.status'
    on all "flock -n corefqa.lock rm -f corefqa.status || { echo 'A command is still running here.' >&2; exit 1; }
        nohup flock corefqa.lock sh -c ${script@Q} - ${*@Q} >>corefqa.log 2>&1 </dev/null &"
}

create() {
    local version
    case $1 in
    v6e-*) version=v2-alpha-tpuv6e ;;
    v5litepod-*) version=v2-alpha-tpuv5-lite ;;
    v5p-*) version=v2-alpha-tpuv5 ;;
    *) version=tpu-ubuntu2204-base ;;
    esac
    tpu create "$name" "--accelerator-type=$1" "--version=$version" --spot
}

# Prints the command's exit status, or "lost" if it or its slice went away without one.
await() {
    local now status
    while sleep "$POLL_SECONDS"; do
        now=$(state) || continue
        if [[ $now != READY ]]; then echo lost && return; fi
        status=$(on 0 "if flock -n corefqa.lock true; then cat corefqa.status 2>/dev/null || echo lost; fi") || continue
        if [[ -n $status ]]; then echo "$status" && return; fi
    done
}

run() {
    local type=$1 now status attempt busy seen=0 failures=0
    shift
    if [[ " $* " =~ \ --workdir[=\ ] && ! " $* " =~ \ --workdir[=\ ]gs:// ]]; then
        refuse "The --workdir must be in a bucket: the workers share no disk, and a preempted slice loses theirs."
    fi
    for ((attempt = 1; attempt <= ATTEMPTS; attempt++)); do
        ((attempt == 1)) || sleep "$POLL_SECONDS"
        now=$(state) || continue
        if [[ $now == PREEMPTED || $now == TERMINATED ]] && tpu delete "$name"; then now="" seen=0; fi
        if [[ -z $now ]] && ((seen)); then echo "$name has been deleted, so it is not made again." >&2 && return 1; fi
        if [[ -z $now ]]; then create "$type" || continue; elif [[ $now != READY ]]; then continue; fi
        seen=1
        # A command that is still running, as after this script was cut off, is waited for.
        busy=$(on 0 "flock -n corefqa.lock true || echo busy") || continue
        if [[ -z $busy ]] && ! { install && start "$@"; }; then
            if ((++failures < 3)); then continue; else break; fi
        fi
        failures=0
        if ((dry)); then return; fi
        status=$(await)
        # Status 2 is bad input, which no restart mends.
        if [[ $status == [02] ]]; then
            on all "tail -n 40 corefqa.log" || true
            echo "Ended with status $status. To stop paying: gcloud compute tpus tpu-vm delete $name --zone=$zone" >&2
            return "$status"
        fi
        echo "Attempt $attempt was cut short ($status). Starting again from the last checkpoint." >&2
    done
    echo "Giving up. $name may still be running, and costing." >&2
    return 1
}

case $action:$# in
install:0) check; install ;;
start:[1-9]*) check; start "$@" ;;
logs:[01]) on "${1:-all}" "tail -n 100 -f corefqa.log" ;;
run:[2-9] | run:[1-9][0-9]*) check; run "$@" ;;
*) usage ;;
esac
