"""Waiting on a cluster without hanging: its faults become errors that name the cause."""

import asyncio
import pkgutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import dask.config
from dask.delayed import Delayed
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, futures_of

from hidegl_dask.errors import ClusterError

# How long a task may stay unfinished before we look at the cluster. A finished one wakes us at once.
_SECONDS_BETWEEN_CHECKS = 1.0
# Workers resolve this name with the standard library, so those without the package can answer too.
_VERSION = "hidegl_dask:__version__"


def check_cluster(client: Client) -> None:
    """Wait for a first worker, and make sure that the cluster runs this version of the package."""
    with _reaching_scheduler(client):
        if not client.nthreads():
            # An adaptive cluster starts workers only when it has a task.
            wait_for(client, [client.submit(int, pure=False)])
        for worker, version in client.run(pkgutil.resolve_name, _VERSION, on_error="return").items():
            if not isinstance(version, OSError):  # A worker that has just left is no fault.
                _require_our_version(f"The worker {worker}", version)
        try:
            version = client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
        except ImportError as error:
            version = error
        _require_our_version("The scheduler", version)


def wait_for(client: Client, futures: Iterable[Future], meanwhile: Callable[[], None] | None = None) -> None:
    """Return when all `futures` are finished, or raise the error of the first one seen to fail.

    `meanwhile` is called about once a second.
    """
    futures = list(futures)
    with _reaching_scheduler(client):
        # A finished result can be lost with its worker, so all of them are looked at each time.
        while unfinished := _unfinished(futures):
            _watching(client, futures, unfinished[-1].exception, meanwhile)


def gather(client: Client, kept: Sequence[Delayed]) -> tuple:
    """Their values. If the workers that hold them die first, Dask's own call waits for ever for new ones."""
    futures = [futures_of(each)[0] for each in kept]
    with _reaching_scheduler(client):
        call = client.gather(futures, asynchronous=True)
        arrival = asyncio.run_coroutine_threadsafe(call, client.loop.asyncio_loop)  # type: ignore[union-attr]
        try:
            _watching(client, futures, arrival.exception)
            _unfinished(futures)
            return tuple(arrival.result())
        finally:
            arrival.cancel()


def _watching(
    client: Client,
    futures: list[Future],
    wait: Callable[[float], object],
    meanwhile: Callable[[], None] | None = None,
) -> None:
    """Call `wait(seconds)` until it ends in time, unless one of `futures` fails or the cluster stalls."""
    last_alive = time.monotonic()
    while True:
        with suppress(TimeoutError):
            wait(_SECONDS_BETWEEN_CHECKS)
            return
        _unfinished(futures)
        workers = _workers(client)
        if any(map(_can_work, workers)):
            last_alive = time.monotonic()
        elif time.monotonic() - last_alive > _worker_timeout():
            raise _stalled(workers)
        if meanwhile:
            meanwhile()


def _require_our_version(who: str, version: object) -> None:
    ours = pkgutil.resolve_name(_VERSION)
    if version != ours:
        fault = f"cannot import it ({version})" if isinstance(version, Exception) else f"has {version}"
        raise ClusterError(
            f"This run uses hidegl-dask {ours}. {who} {fault}. "
            "Install the same version on the scheduler and on every worker."
        )


def _unfinished(futures: list[Future]) -> list[Future]:
    for future in futures:
        if future.status in ("error", "cancelled"):
            _raise_failure(future)
    return [future for future in futures if future.status != "finished"]


def _raise_failure(future: Future) -> None:
    if future.cancelled():
        raise ClusterError("The cluster cancelled the run, as it does when it is restarted. Run it again.")
    try:
        future.result()
    except KilledWorker as error:
        raise ClusterError(
            f"{error.allowed_failures + 1} workers in a row died while running one task, most likely out of "
            "memory. Give each worker more memory or fewer threads, or use fewer anchors."
        ) from error


@contextmanager
def _reaching_scheduler(client: Client) -> Iterator[None]:
    """Whatever goes wrong once the scheduler is gone, its loss is the cause to report."""
    if client.status != "running":
        raise _scheduler_lost()
    try:
        yield
    except Exception as error:
        if client.status == "running":
            raise
        raise _scheduler_lost() from error


def _workers(client: Client) -> list[dict]:
    if client.status != "running":
        raise _scheduler_lost()
    # A scheduler that is busy with a large graph answers late, so it gets as long as a silent worker does.
    patience = dask.config.get("distributed.scheduler.worker-ttl")
    try:
        identity = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=patience)
    except OSError as error:
        raise _scheduler_lost() from error
    return list(identity["workers"].values())


def _can_work(worker: dict) -> bool:
    """A worker that has paused for lack of memory, with no task left to free any, stays paused."""
    return worker["status"] != "paused" or bool(worker["metrics"].get("task_counts", {}).get("executing"))


def _worker_timeout() -> float:
    return parse_timedelta(dask.config.get("hidegl.worker-timeout", "30s"))


def _scheduler_lost() -> ClusterError:
    return ClusterError("Lost the connection to the scheduler. Start it again and repeat the run.")


def _stalled(workers: list[dict]) -> ClusterError:
    waited = f"{_worker_timeout():g} s"
    if workers:
        return ClusterError(f"Every worker has been out of memory for {waited}. Raise their memory limit.")
    return ClusterError(
        f"The cluster has had no workers for {waited}. Start some, or wait longer for them, "
        "for example with DASK_HIDEGL__WORKER_TIMEOUT=30m."
    )
