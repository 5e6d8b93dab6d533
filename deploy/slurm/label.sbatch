#!/bin/bash
# Runs `hidegl label` on a fixed allocation, with one Dask worker for each Slurm task.
# Submit it from a folder that all nodes share, with hidegl on the PATH:
#
#   sbatch label.sbatch features.zarr labels.csv -o result.zarr --model model.zarr
#
# sbatch's own options override the lines below. With --model, a requeued job resumes.
#   HIDEGL_INTERFACE   the network interface, such as ib0 (default: the one that the host's name has)
#   HIDEGL_SPILL       a folder on each node's own disk (default: $SLURM_TMPDIR, $TMPDIR or /tmp)
#
#SBATCH --job-name=hidegl
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=4
#SBATCH --mem=24G
#SBATCH --time=02:00:00
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Only this user can open the folder, and its key is good for this job alone.
private=$(mktemp -d "$PWD/.hidegl-job-XXXXXX")
scheduler=
finish() {
    scancel --signal=TERM "$SLURM_JOB_ID" || true  # It reaches the workers, and not this script.
    kill $scheduler 2>/dev/null || true
    wait
    rm -rf "$private"
}
trap finish EXIT

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 90 -subj /CN=hidegl \
    -keyout "$private/key.pem" -out "$private/cert.pem"
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__{CA_FILE,{SCHEDULER,WORKER,CLIENT}__CERT}="$private/cert.pem"
export DASK_DISTRIBUTED__COMM__TLS__{SCHEDULER,WORKER,CLIENT}__KEY="$private/key.pem"
# Dask's HTTP ports ask for no key, so they stay on loopback and serve nothing.
export DASK_DISTRIBUTED__{SCHEDULER,WORKER}__HTTP__ROUTES='[]'
# Python can take minutes to start from a busy shared file system.
export DASK_HIDEGL__{SCHEDULER,WORKER}_TIMEOUT=5m
# Each lost node counts against the tasks that it was running.
export DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES=10

options=(--scheduler-file "$private/scheduler.json" --protocol tls --no-dashboard --dashboard-address 127.0.0.1:0)
if [[ -n ${HIDEGL_INTERFACE:-} ]]; then
    options+=(--interface "$HIDEGL_INTERFACE")
    host=()
else
    host=(--host "$(hostname)")
fi

# The workers share four fifths of a node's memory. The rest is for the scheduler and for hidegl itself.
node_mib=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_ON_NODE))}
if ((node_mib == 0)); then  # --mem=0 asks for all that the nodes have.
    node_mib=$(sinfo --noheader --Node --nodes="$SLURM_JOB_NODELIST" --format=%m | sort -n | sed -n 1p)
fi
worker_mib=$((node_mib * 4 / 5 / SLURM_NTASKS_PER_NODE))

# Dask can miss a SIGTERM while it starts. Slurm's own SIGKILL would then skip the cleaning up.
stoppable() {
    exec timeout --kill-after=5 0 "$@"
}

# Runs on the worker's node, since each node has its own disk.
worker() {
    spill=$(mktemp -d "${HIDEGL_SPILL:-${SLURM_TMPDIR:-${TMPDIR:-/tmp}}}/hidegl-XXXXXX") || return
    trap 'rm -rf "$spill"' EXIT
    trap exit TERM  # Bash first waits for the worker, which may still be writing there.
    (stoppable dask worker --local-directory "$spill" "$@")
}

log=slurm-$SLURM_JOB_ID.dask.log
TMPDIR=$private stoppable dask scheduler "${options[@]}" "${host[@]}" --port 0 &>>"$log" &
scheduler=$!
srun --export=ALL --cpus-per-task="$SLURM_CPUS_PER_TASK" --no-kill --kill-on-bad-exit=0 --wait=0 \
    bash -c "$(declare -f stoppable worker); worker \"\$@\"" worker "${options[@]}" \
    --nthreads "$SLURM_CPUS_PER_TASK" --memory-limit "${worker_mib}MiB" --death-timeout 60 &>>"$log" &

hidegl label "$@" --scheduler "$private/scheduler.json"
