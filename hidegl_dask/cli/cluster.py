"""Where a command runs: on this process's threads, on local worker processes or on a cluster."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import dask.config
from dask.system import CPU_COUNT
from dask.utils import parse_bytes, parse_timedelta

from hidegl_dask.cli.lifetime import hiding_ctrl_c, scratch_folder, stopping_on_signals
from hidegl_dask.errors import ClusterError, InputError

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

_MAX_WORKERS = 512
_MIN_MEMORY = "400MiB"
# A thread holds a chunk and a few arrays of its size, so a small worker leaves cores idle rather than die.
_MEMORY_PER_THREAD = parse_bytes("512MiB")

_LOCAL_SETTINGS = {
    # These pages need no key, so any user of the machine could read them.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # The libraries take a good part of a small worker, so results go to disk early.
    "distributed.worker.memory.target": 0.25,
    "distributed.worker.memory.spill": 0.6,
    # Spilling keeps up with so few threads, and a worker that pauses with nothing to spill never resumes.
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    # Dask has glibc hand back every freed array at once, so that each new one is faulted in page by page.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**25,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**23,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
    # Huge pages, for the buffers into which results are received and read back.
    "distributed.nanny.pre-spawn-environ.GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


@contextmanager
def connect(scheduler: str | None, workers: int | None, memory_limit: str | None) -> Iterator[None]:
    """Run the block on `scheduler` (an address or a file), on `workers` new processes, or on threads.

    Dask's `temporary-directory` is meanwhile a private folder, which goes when the block ends.
    """
    if scheduler is not None and (workers is not None or memory_limit is not None):
        raise InputError("--scheduler uses workers that already run. Leave out --workers and --memory-limit.")
    if memory_limit is not None and workers is None:
        raise InputError("--memory-limit is the limit of each worker process. Give --workers too.")
    with ExitStack() as stack:
        stack.enter_context(stopping_on_signals())
        scratch = stack.enter_context(scratch_folder(dask.config.get("temporary-directory", None)))
        stack.enter_context(dask.config.set({"temporary-directory": scratch}))
        if scheduler is not None:
            stack.enter_context(_quiet())
            stack.enter_context(_remote_client(scheduler))
        elif workers is not None:
            stack.enter_context(_quiet())
            stack.enter_context(dask.config.set({"hidegl.shared-folder": scratch}))
            stack.enter_context(_local_client(workers, memory_limit))
        yield


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs a traceback for faults that it survives, and for those that we report in one line."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)


def _remote_client(scheduler: str) -> "Client":
    from distributed import Client

    timeout = parse_timedelta(dask.config.get("hidegl.scheduler-timeout", "10s"))
    address = scheduler if re.search(r"://|:\d+$", scheduler) else _address_in_file(scheduler, timeout)
    try:
        asyncio.run(_knock(address, timeout))
        return Client(address, timeout=timeout)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise ClusterError(
            f"Cannot reach a scheduler at {address}: {_reason(error)}\n"
            "Check the address, that the scheduler runs, and that both sides have the same TLS keys."
        ) from error


async def _knock(address: str, timeout: float) -> None:
    """A Client waits for ever on a port that accepts and then says nothing, such as the dashboard's."""
    from distributed import Security
    from distributed.comm import connect

    keys = Security().get_connection_args("client")
    connection = await asyncio.wait_for(connect(address, timeout, **keys), 1.25 * timeout)
    await connection.close()


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "something listens there, but does not answer as a scheduler."
    if isinstance(error, TypeError):
        return "no TLS keys are set in Dask's configuration."
    return re.sub(r"^in <.*?>: ", "", str(error.__cause__ or error))  # Dask names its own object first.


def _address_in_file(path: str, timeout: float) -> str:
    deadline = time.monotonic() + timeout
    while True:
        try:
            return json.loads(Path(path).read_bytes())["address"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            # A scheduler that is starting may not have written it yet.
            if isinstance(error, FileNotFoundError | ValueError) and time.monotonic() < deadline:
                time.sleep(0.1)
                continue
            raise InputError(
                f"--scheduler {path} is neither a scheduler file nor an address such as tls://host:8786."
            ) from error


@contextmanager
def _local_client(workers: int, memory_limit: str | None) -> Iterator["Client"]:
    from distributed import Client

    if not 1 <= workers <= _MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {_MAX_WORKERS}, not {workers}.")
    memory = _memory_per_worker(workers, memory_limit)
    with dask.config.set(_LOCAL_SETTINGS):
        cluster = _empty_cluster(workers, memory)
        try:
            cluster.sync(_start_workers, cluster, workers)
            with Client(cluster) as client:
                yield client
        finally:
            cluster.sync(_stop_workers, cluster)
            # Closing can lose its connection while workers still start. They end with this process anyway.
            with suppress(OSError):
                cluster.close()


def _empty_cluster(workers: int, memory: int) -> "LocalCluster":
    """Workers take seconds to start, and a cluster that is interrupted in its constructor is never closed."""
    from distributed import LocalCluster

    with hiding_ctrl_c():
        return LocalCluster(
            n_workers=0,
            threads_per_worker=max(1, min(CPU_COUNT // workers, memory // _MEMORY_PER_THREAD)),
            memory_limit=memory,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            # A scheduler runs whatever it is sent, and loopback is open to every user of the machine.
            security=True,
            silence_logs=logging.CRITICAL + 1,
        )


def _memory_per_worker(workers: int, memory_limit: str | None) -> int:
    from hidegl_dask.passes.memory import this_machine

    try:
        memory = this_machine().memory // workers if memory_limit is None else parse_bytes(memory_limit)
    except ValueError as error:
        raise InputError(f"--memory-limit {memory_limit} is not a size such as 4GiB.") from error
    if memory < parse_bytes(_MIN_MEMORY):
        fix = "Use fewer --workers." if memory_limit is None else "Give a --memory-limit such as 1GiB."
        raise InputError(f"A worker needs at least {_MIN_MEMORY} of memory, not {memory:,} bytes. {fix}")
    return memory


async def _start_workers(cluster: "LocalCluster", workers: int) -> None:
    cluster.scale(workers)
    await cluster


async def _stop_workers(cluster: "LocalCluster") -> None:
    """Closing the cluster would wait for running tasks, and move results that nobody wants any more."""
    closing = [nanny.close(timeout=0.5) for nanny in cluster.workers.values()]
    await asyncio.gather(*closing, return_exceptions=True)
