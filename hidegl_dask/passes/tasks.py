"""How work reaches Dask: the current client if there is one, and otherwise this machine's threads."""

import operator
import os
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache, partial, reduce
from itertools import takewhile
from random import Random
from typing import TYPE_CHECKING, Any

import dask
import dask.threaded
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.system import CPU_COUNT

from hidegl_dask.maths.numerics.threads import using_threads
from hidegl_dask.passes.allocator import release_free_memory
from hidegl_dask.passes.profiler import guard_profiler
from hidegl_dask.passes.spilling import SharedFile, SpillBuffer, identity
from hidegl_dask.progress import measuring

if TYPE_CHECKING:
    from distributed import Client, Worker

_FAN_IN = 4
_SECONDS_OF_A_LARGE_PASS = 0.1
_POLLED_TASKS = 500
_UNFINISHED = ("waiting", "queued", "no-worker", "processing")

_parents_clients: list["Client"] = []


def task(function: Callable, *args: Any, whole_worker: bool = False) -> Delayed:
    """`function(*args)`, later, on one thread. Pass anything large as a Delayed, so that tasks share it."""
    name = function.__name__.lstrip("_")
    run = dask.delayed(_run, name="run", pure=False, traverse=False)
    return run(function, whole_worker, *args, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def sealed(name: str, function: Callable, *args: Any) -> Delayed:
    """`task`, with arguments that Dask neither searches, hashes nor prints. Any Delayed ones come last."""
    hidden = list(takewhile(lambda arg: not isinstance(arg, Delayed), args))
    return task(_Opaque(name, partial(function, *hidden)), *args[len(hidden) :])


def in_turn(function: Callable, *args: Any) -> Delayed:
    """`task`, for the parts of a sum, which would otherwise pile up on the worker that is ahead.

    A scheduler deals out all tasks at once, but for those with no input. So each waits for such a one.
    """
    if current_client() is None:
        return task(function, *args)
    return task(_Opaque(function.__name__, partial(_after, function)), task(_turn), *args)


def constant(value: Any) -> Delayed:
    """A value from the driver. It travels in the graph: scattered data would be lost with its worker."""
    return sealed("load", identity, value)


def field(record: Delayed, name: str) -> Delayed:
    """One attribute, so that the tasks that need only this are not sent the whole."""
    return task(getattr, record, name)


def gathered(function: Callable, *args: Any) -> Delayed:
    """Run a k-sized step now, as one task with all its worker's threads. The result stays there."""
    return side_by_side(task(function, *args, whole_worker=True))[0]


def side_by_side(*steps: Delayed) -> list[Delayed]:
    """Run k-sized steps now, none of which needs another. Their results stay where they are made."""
    if (client := current_client()) is None:
        return [constant(result) for result in fetch(*steps)]
    return _persist(client, steps)


def total(parts: Sequence[Delayed]) -> Delayed:
    """The sum of `parts`, added up a tree in an order that does not depend on the workers."""
    while len(parts) > 1:
        groups = [parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN)]
        parts = [task(_add, *group, whole_worker=len(groups) == 1) for group in groups]
    return parts[0]


def keep(tasks: Sequence[Delayed]) -> list[Delayed]:
    """Run the tasks now, and keep their results on the workers, spilling to disk."""
    if (client := current_client()) is not None:
        return _persist(client, tasks)
    put = SpillBuffer().put
    return [sealed("load", load) for load in fetch(*(sealed("keep", put, each) for each in tasks))]


def keep_for_tasks(tasks: Sequence[Delayed]) -> list[Delayed]:
    """`keep`, for large results that are only ever arguments of a `task`. Workers may share them as files."""
    if (folder := dask.config.get("hidegl.shared-folder", None)) is not None:
        tasks = [task(SharedFile, folder, each) for each in tasks]
    return keep(tasks)


def fetch(*tasks: Delayed) -> tuple:
    """Run the tasks, and bring their results to the driver."""
    if (client := current_client()) is not None:
        from hidegl_dask.passes.health import gather

        return gather(client, _persist(client, tasks))
    graph, start = _graph_of(tasks), time.perf_counter()
    # Dask's lasting pool has no threads in a forked child. Inside a task, one thread is ours to use.
    pool = ThreadPoolExecutor(1 if _worker() else local_threads())
    try:
        with using_threads(1), measuring() as report:
            callbacks = report and [*Callback.active, (None, None, None, partial(_count, report), None)]
            return tuple(
                dask.threaded.get(graph, [each.key for each in tasks], pool=pool, callbacks=callbacks)
            )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        if time.perf_counter() - start > _SECONDS_OF_A_LARGE_PASS:
            release_free_memory()


def current_client() -> "Client | None":
    """Inside a task there is none unless it is `as_current`: waiting there could hold every thread."""
    # Importing distributed is slow, and without it there can be no client.
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    try:
        client = Client.current(allow_global=_worker() is None)
    except ValueError:
        return None
    return None if client in _parents_clients else client


def is_gone(kept: Delayed) -> bool:
    """Whether this result was kept on a cluster, and its client has closed since or is another process's."""
    if "distributed" not in sys.modules:
        return False
    from distributed import futures_of

    clients = {future.client for future in futures_of(kept)} - {None}
    return any(client.status != "running" or client in _parents_clients for client in clients)


def _persist(client: "Client", tasks: Sequence[Delayed]) -> list[Delayed]:
    from distributed import futures_of

    from hidegl_dask.passes.health import wait_for

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        running = client.persist(list(tasks)) if tasks else []
    with measuring() as report:
        wait_for(client, futures_of(running), _polling(client, tasks, report) if report else None)
    return running


def _graph_of(tasks: Sequence[Delayed]) -> dict:
    # Merged by layer, since the blocks of a Dask array all share one large layer.
    layers = HighLevelGraph.merge(*(each.__dask_graph__() for each in tasks)).layers
    return {key: step for layer in layers.values() for key, step in layer.items()}


def _count(
    report: Callable[[float], None], _key: Any, _result: Any, _graph: Any, state: dict, _: Any
) -> None:
    """Dask calls this after each task that it runs on threads."""
    done, left = len(state["finished"]), sum(len(state[name]) for name in ("ready", "waiting", "running"))
    report(done / (done + left))


def _polling(
    client: "Client", tasks: Sequence[Delayed], report: Callable[[float], None]
) -> Callable[[], None]:
    """A function that asks the scheduler about a sample of the tasks, and reports the share that is done."""
    from distributed import Future

    @cache
    def keys() -> list:
        new = [key for key, step in _graph_of(tasks).items() if not isinstance(step, Future)]
        return Random(0).sample(new, min(len(new), _POLLED_TASKS))

    def poll() -> None:
        # Without a clean answer there is no news. The checks of the cluster's health say why.
        with suppress(OSError):
            states = client.sync(client.scheduler.get_task_status, keys=keys(), callback_timeout=1).values()
            report(1 - sum(state in _UNFINISHED for state in states) / max(1, len(states)))

    return poll


class _Opaque:
    """A function that Dask passes on without looking inside."""

    def __init__(self, name: str, function: Callable) -> None:
        self.__name__, self._function = name, function

    def __call__(self, *args: Any) -> Any:
        return self._function(*args)


def _run(function: Callable, whole_worker: bool, *args: Any) -> Any:
    if _worker() is not None:
        guard_profiler()
        if whole_worker:  # A pass has just ended.
            release_free_memory()
    with using_threads(local_threads() if whole_worker else 1):
        result = function(*(arg.read() if isinstance(arg, SharedFile) else arg for arg in args))
    _make_measurable(type(result))
    return result


def local_threads() -> int:
    """Of this worker, or of this machine."""
    if (worker := _worker()) is not None:
        return worker.state.nthreads
    return dask.config.get("num_workers", None) or CPU_COUNT


def _worker() -> "Worker | None":
    """The one whose task this thread is running."""
    if "distributed" in sys.modules:
        from distributed import get_worker

        with suppress(ValueError):
            return get_worker()
    return None


def _after_fork() -> None:
    """A child lacks the thread that serves its parent's client, so it would wait on that for ever."""
    if (client := current_client()) is not None:
        _parents_clients.append(client)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _make_measurable(kind: type) -> None:
    """Dask takes a dataclass for a few bytes, and so would never spill it and would move it freely."""
    if is_dataclass(kind):
        sizeof.register(kind, _size_of_fields)


def _size_of_fields(record: Any) -> int:
    return sum(
        _size_of_fields(value) if is_dataclass(value) else sizeof(value) for value in vars(record).values()
    )


def _turn() -> None:
    pass


def _after(function: Callable, _turn: None, *args: Any) -> Any:
    return function(*args)


def _add(*parts: Any) -> Any:
    return reduce(operator.add, parts)
