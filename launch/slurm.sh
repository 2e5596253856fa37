#!/usr/bin/env bash
# Submits a corefqa command to Slurm, as one process a node. Near the time limit it saves, and requeues itself.
#
#   launch/slurm.sh [--dry-run] [--sweep "A B C"] [SBATCH OPTIONS] -- COMMAND...
#   launch/slurm.sh --nodes=2 --gpus-per-node=4 --cpus-per-task=16 --time=4:00:00 -- \
#       train --config=baseline:tase,large --workdir runs/first
#
# --sweep makes a job array, in which each task has every {} in the command replaced by its own value.
# A job that saved nothing new is not requeued. Submit from an environment in which `corefqa` runs.
set -euo pipefail

# A checkpoint, a stage and a scored set are each a new folder, while a restart alone only rewrites files.
# Hidden ones are drafts, with a new name each time.
folders() { (cd -- "$1" && find . -name '.?*' -prune -o -type d -print | sort) 2>/dev/null || true; }

# Fails, and says why, if the next try would only repeat this one.
worth_requeuing() {
    local workdir=$1 before=$2 most=${REQUEUES:-20}
    if [[ -z $workdir || $workdir == gs://* ]]; then
        if ((${SLURM_RESTART_COUNT:-0} < most)); then return; fi
        echo "Not requeued: the job has restarted $most times, and only a local --workdir would show its progress." \
            "Submit it again, with a longer --time or a higher \$REQUEUES." >&2
    else
        if [[ -n $(comm -13 <(echo "$before") <(folders "$workdir")) ]]; then return; fi
        echo "Not requeued: the job saved nothing new in $workdir before it had to stop." \
            "Submit it again with a longer --time: starting, compiling and scoring a set must each fit." >&2
    fi
    return 1
}

job() {
    local values nodes step word previous="" workdir="" before="" launcher=() requeue=0 status=0
    read -ra values <<<"$1"
    shift
    local command=("$@")
    if ((${#values[@]})); then command=("${@//'{}'/"${values[SLURM_ARRAY_TASK_ID]}"}"); fi
    for word in "${command[@]}"; do
        if [[ $previous == --workdir || $word == --workdir=* ]]; then workdir=${word#--workdir=}; fi
        previous=$word
    done
    if [[ -d $workdir ]]; then before=$(folders "$workdir"); fi
    if ((SLURM_JOB_NUM_NODES > 1)); then
        mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
        command+=("--coordinator=${nodes[0]}:$((20000 + SLURM_JOB_ID % 10000))" "--hosts=$SLURM_JOB_NUM_NODES")
    fi
    # Some releases of srun do not inherit this from sbatch, and would give each process one core.
    if [[ -n ${SLURM_CPUS_PER_TASK:-} ]]; then export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; fi

    # One task of an array has the id of the whole, which would signal and requeue them all.
    local id=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_JOB_ID:+_$SLURM_ARRAY_TASK_ID}
    # Without --batch or --full, scancel signals the job's steps and spares this script.
    # shellcheck disable=SC2317,SC2329 # The traps call it.
    stop() { if ((${#launcher[@]})); then scancel --signal=TERM "$id"; else kill -TERM "${step:-$!}"; fi || true; }
    trap 'requeue=1; stop' USR1
    # On preemption, a site signals this script alone, or its children too, as its SignalChildrenProcesses has it.
    trap 'stop' TERM
    # As a child, or through srun, the command may get the time limit's USR1 too, which would kill it unsaved.
    # shellcheck disable=SC2016 # Each task's shell knows its own rank.
    local task='trap "" USR1; if ((SLURM_JOB_NUM_NODES > 1)); then set -- "$@" "--host=$SLURM_PROCID"; fi
        exec corefqa "$@"'
    # One node does without srun, which kills its tasks if it gets a TERM itself.
    if ((SLURM_JOB_NUM_NODES > 1)); then launcher=(srun --kill-on-bad-exit=0 --wait=90); fi
    "${launcher[@]}" bash -c "$task" - "${command[@]}" &
    step=$!
    # A trap ends `wait` early.
    until wait "$step"; status=$?; ! kill -0 "$step" 2>/dev/null; do :; done
    if ((requeue && status != 0 && status != 2)) && worth_requeuing "$workdir" "$before"; then scontrol requeue "$id"; fi
    exit "$status"
}

usage() {
    echo "$1" >&2
    sed -n '2,9s/^# \{0,1\}//p' "$0" >&2
    exit 2
}

if [[ ${1:-} == --job ]]; then job "${@:2}"; fi

run=() sweep="" own=()
while (($#)) && [[ $1 != -- ]]; do
    case $1 in
    --dry-run) run=(printf '%q ') ;;
    --sweep) sweep=${2:-} && shift ;;
    --sweep=*) sweep=${1#*=} ;;
    *) own+=("$1") ;;
    esac
    shift || break
done
(($# > 1)) || usage "Give the corefqa command after --."
shift
read -ra values <<<"$sweep"
if ((${#values[@]})); then
    [[ $* == *'{}'* ]] || usage "With --sweep, put {} in the command where the value goes, and in its --workdir."
    own+=("--array=0-$((${#values[@]} - 1))")
fi
# The user's options come later, and so win.
"${run[@]}" sbatch --job-name=corefqa --ntasks-per-node=1 --requeue --signal=B:USR1@180 --open-mode=append \
    "${own[@]}" "$0" --job "$sweep" "$@"
if ((${#run[@]})); then echo; fi
