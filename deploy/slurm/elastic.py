"""Run `hidegl label` on Slurm workers that are submitted when there is work and released when there is none.

Start it from a folder that all nodes share. Arguments that are not listed here go to `hidegl label`:

    python elastic.py --max-jobs 20 features.zarr labels.csv -o result.zarr --model model.zarr

The partition, the account and other settings of your site come from dask-jobqueue's own configuration.
"""

import argparse
import socket
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.config
from distributed import Client

from hidegl_dask.cli import main

try:
    from dask_jobqueue import SLURMCluster
except ImportError:
    raise SystemExit("This needs dask-jobqueue. Install it with: pip install 'hidegl-dask[hpc]'") from None

SETTINGS = {
    # Jobs wait in the queue, and each one that is pre-empted counts against the tasks it was running.
    "hidegl.worker-timeout": "12h",
    "distributed.scheduler.allowed-failures": 10,
    # Dask's HTTP ports ask for no key, so they stay on loopback and serve nothing.
    "distributed.scheduler.http.routes": [],
}


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--max-jobs", type=int, default=8, help="the most jobs at one time (default: 8)")
    parser.add_argument("--cores", type=int, default=4, help="cores of a job (default: 4)")
    parser.add_argument("--memory", default="8GiB", help="memory of a job (default: 8GiB)")
    parser.add_argument("--minutes", type=int, default=60, help="time limit of a job (default: 60)")
    parser.add_argument(
        "--interface", help="network interface, such as ib0 (default: that of the host's name)"
    )
    parser.add_argument(
        "--spill",
        default="${SLURM_TMPDIR:-${TMPDIR:-/tmp}}",
        help="a folder on each node's own disk (default: $SLURM_TMPDIR, $TMPDIR or /tmp)",
    )
    return parser.parse_known_args()


def slurm_cluster(options: argparse.Namespace, keys: str) -> SLURMCluster:
    host = {} if options.interface else {"host": socket.gethostname()}
    return SLURMCluster(
        job_name="hidegl",
        processes=1,
        cores=options.cores,
        memory=options.memory,
        walltime=str(options.minutes),
        interface=options.interface,
        # A new key, in files that only this user can read, so that nobody else can send work.
        security=True,
        shared_temp_directory=keys,
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0", **host},
        job_script_prologue=[
            *dask.config.get("jobqueue.slurm.job-script-prologue"),
            "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'",
            f'spill=$(mktemp -d "{options.spill}/hidegl-XXXXXX") || exit',
            "trap 'rm -rf \"$spill\"' EXIT",
        ],
        local_directory='"$spill"',
        worker_extra_args=[
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
            # A worker hands its results to the others before Slurm's time limit, and not all at once.
            f"--lifetime={options.minutes * 0.85}m",
            f"--lifetime-stagger={options.minutes * 0.05}m",
        ],
    )


if __name__ == "__main__":
    options, label_arguments = parse_arguments()
    with (
        dask.config.set(SETTINGS),
        TemporaryDirectory(prefix=".hidegl-keys-", dir=Path.cwd()) as keys,
        slurm_cluster(options, keys) as cluster,
        Client(cluster),
    ):
        # Between two passes the cluster is briefly idle, which is no reason to go back into the queue.
        cluster.adapt(minimum_jobs=1, maximum_jobs=options.max_jobs, wait_count=60)
        main(["label", *label_arguments], prog_name="hidegl")
