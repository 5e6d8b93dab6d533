"""One worker against two, what each stage sends and schedules, and a model of a much larger job.

With --namespaces (root, and Debian's iproute2) the workers are two hosts on a bridge, and the scheduler and
the driver are a third.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import psutil
from distributed import Client

from benchmarks.speed.processes import print_header, print_row
from benchmarks.speed.stores import curved, parser
from hidegl_dask import HiDeGL
from hidegl_dask.passes.memory import block_growth
from hidegl_dask.passes.partition import BLOCK_BYTES
from hidegl_dask.progress import watch

DASK = [sys.executable, "-m", "dask"]
HOSTS = {"hidegl-hub": "192.168.250.1", "hidegl-one": "192.168.250.2", "hidegl-two": "192.168.250.3"}
HUB, *WORKER_HOSTS = HOSTS
COSTS = ("seconds", "tasks", "MiB sent", "task seconds", "driver CPU", "scheduler CPU")


@contextmanager
def namespaces():
    def ip(command):
        subprocess.run(["ip", *command.split()], check=True)

    with ExitStack() as stack:
        for host in HOSTS:
            ip(f"netns add {host}")
            stack.callback(ip, f"netns delete {host}")
            ip(f"-n {host} link set lo up")
        ip(f"-n {HUB} link add wire type bridge")
        for host in WORKER_HOSTS:
            ip(f"-n {HUB} link add {host} type veth peer name wire netns {host}")
            ip(f"-n {HUB} link set {host} master wire up")
        for host, address in HOSTS.items():
            ip(f"-n {host} address add {address}/24 dev wire")
            ip(f"-n {host} link set wire up")
        yield


@contextmanager
def cluster(n_workers, apart):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())

        def start(host, *arguments):
            place = ["--host", HOSTS[host] if apart else "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
            command = [*DASK, *arguments, *place, "--no-dashboard", "--scheduler-file", f"{folder}/scheduler"]
            prefix = ["ip", "netns", "exec", host] if apart and host != HUB else []
            process = stack.enter_context(psutil.Popen([*prefix, *command], stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler = start(HUB, "scheduler", "--port", "0")
        for host in WORKER_HOSTS[:n_workers]:
            # The same memory in all, so that two workers gain nothing from spilling less.
            start(host, "worker", "--nthreads", "1", "--no-nanny", "--memory-limit", f"{18 // n_workers}GiB")
        client = stack.enter_context(Client(scheduler_file=f"{folder}/scheduler"))
        client.wait_for_workers(n_workers, timeout=60)
        yield client, scheduler


def counters(client, scheduler):
    """Running totals of COSTS."""
    wires = psutil.net_io_counters(pernic=True)
    sent = wires["lo"].bytes_sent + sum(wires[host].bytes_recv for host in WORKER_HOSTS if host in wires)
    tasks, busy = client.run_on_scheduler(_scheduler_totals)
    return np.array(
        [time.perf_counter(), tasks, sent / 2**20, busy, time.process_time(), sum(scheduler.cpu_times()[:2])]
    )


def _scheduler_totals(dask_scheduler):
    groups = dask_scheduler.task_prefixes.values()
    return dask_scheduler.n_tasks, sum(group.all_durations.get("compute", 0) for group in groups)


def measure(store, warm_up, n_workers, apart):
    """COSTS by stage."""
    with (
        cluster(n_workers, apart) as (client, scheduler),
        tempfile.TemporaryDirectory(dir=store.features.parent) as out,
    ):
        HiDeGL(verbose=False).fit(warm_up.features, warm_up.labels).write(f"{out}/warm.zarr")
        marks = []

        def mark(stage):
            marks.append((stage, counters(client, scheduler)))

        with watch(mark):
            model = HiDeGL().fit(store.features, store.labels)
            mark("writing")
            model.write(f"{out}/result.zarr")
            mark("done")
    return {stage: after - before for (stage, before), (_, after) in itertools.pairwise(marks)}


def report(given):
    warm_up = curved(given.scratch, 200_000, 128)
    small, large = (curved(given.scratch, rows, 128) for rows in (given.rows // 10, given.rows))
    alone, pair = (measure(large, warm_up, n_workers, given.inside) for n_workers in (1, 2))
    one, two = (sum(stages.values())[0] for stages in (alone, pair))
    print(f"{given.rows:,} x 128: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f} times as fast")
    print_header("Stage, two workers", *COSTS)
    for stage, costs in pair.items():
        print_row(stage, costs[0], int(costs[1]), *costs[2:])

    # Each cost is taken as a fixed part and a part for each task or row, fitted to the two sizes.
    low, high = (sum(stages.values()) for stages in (measure(small, warm_up, 2, given.inside), pair))
    slope = (high - low) / (given.rows - given.rows // 10)
    fixed, grown = high - slope * given.rows, slope * 1e9
    growth = block_growth(10**9 * 128 * 4 // BLOCK_BYTES)
    print_header(
        "Model: a billion rows, 100 workers",
        "With the blocks measured",
        f"With blocks {growth} times as large",
    )
    print_row("Work of each worker, s", grown[3] / 100, grown[3] / 100)
    print_row("Work that does not divide, s", fixed[3], fixed[3])
    print_row("Tasks", f"{grown[1]:,.0f}", f"{grown[1] / growth:,.0f}")
    print_row("Scheduler CPU, s", grown[5], grown[5] / growth)
    print_row("Driver CPU, s", grown[4], grown[4] / growth)
    print_row("MiB sent by each worker, at most", grown[2] / 100, grown[2] / 100)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=30_000_000)
    options.add_argument("--namespaces", action="store_true")
    options.add_argument("--inside", action="store_true", help="set by --namespaces, for the run in the hub")
    given = options.parse_args()
    if given.namespaces and not given.inside:
        with namespaces():
            command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--inside"]
            subprocess.run(["ip", "netns", "exec", HUB, *command], check=True)
    else:
        report(given)
