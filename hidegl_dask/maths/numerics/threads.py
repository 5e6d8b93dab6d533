"""Who may use which cores. BLAS never threads by itself; a gathering task may spread its own work."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, which the controller must find.
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
Item = TypeVar("Item")

_MOST_HELPERS = 4096


class _Crew(NamedTuple):
    """The cores of one task. Work that is spread within spread work draws on the same ones."""

    size: int
    idle: threading.Semaphore
    pool: ThreadPoolExecutor


_crew: ContextVar[_Crew | None] = ContextVar("crew", default=None)
_controller = cache(ThreadpoolController)


def _one_blas_thread() -> AbstractContextManager:
    return _controller().limit(limits=1, user_api="blas")


@cache
def _limits_each_thread() -> bool:
    """Whether some BLAS has a limit for each thread, as MKL and those built on OpenMP do."""
    libraries = _controller().select(user_api="blas").info()
    return any(library.get("threading_layer") not in ("pthreads", "disabled") for library in libraries)


class _ProcessLimit:
    """One BLAS thread while any task runs.

    OpenBLAS has one limit for the process, and threadpoolctl lets only the thread that set it lift it.
    Tasks start and end on any thread, so a thread of its own holds the limit for them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks = 0
        self._held = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._tasks == 0:
                holder = self._held.enter_context(ThreadPoolExecutor(1))
                limit = ExitStack()
                holder.submit(lambda: limit.enter_context(_one_blas_thread())).result()
                self._held.callback(holder.submit, limit.close)
            self._tasks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._tasks -= 1
            if self._tasks == 0:
                self._held.close()


_process_limit = _ProcessLimit()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Hold BLAS to one thread, and let `spread` use `count`."""
    # A pool starts threads only when it has work for them. Some may be waiting for their own helpers.
    with (
        ThreadPoolExecutor(_MOST_HELPERS) if count > 1 else nullcontext() as pool,
        _process_limit,
        _joining(_Crew(count, threading.Semaphore(count - 1), pool) if pool else None),
    ):
        yield


@contextmanager
def _joining(crew: _Crew | None) -> Iterator[None]:
    token = _crew.set(crew)
    try:
        with _one_blas_thread() if _limits_each_thread() else nullcontext():
            yield
    finally:
        _crew.reset(token)


def spread(work: Callable[[int, int], T], size: int, smallest: int = 1) -> list[T]:
    """Call `work(start, stop)` on parts of `range(size)`, in parallel where the task has threads to spare.

    The parts depend on the thread count, so the outcome of `work` must not.
    """
    parts = max(1, min(crew.size, size // smallest)) if (crew := _crew.get()) else 1
    bounds = list(pairwise(size * part // parts for part in range(parts + 1)))
    return spread_over(lambda part: work(*part), bounds)


def spread_over(work: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """`work` for each item, likewise. A thread takes the next item whenever it is free."""
    if (crew := _crew.get()) is None or len(items) < 2:
        return [work(item) for item in items]
    waiting, results, helpers = deque(enumerate(items)), {}, list[Future]()

    def do_next() -> None:
        try:
            place, item = waiting.popleft()
        except IndexError:  # Another thread took the last.
            return
        results[place] = work(item)

    def assist() -> None:
        try:
            with _joining(crew):
                while waiting:
                    do_next()
        finally:
            crew.idle.release()

    try:
        while waiting:
            for _ in range(len(waiting) - 1):
                if not crew.idle.acquire(blocking=False):
                    break
                helpers.append(crew.pool.submit(assist))
            do_next()
    finally:
        waiting.clear()
        if not all(helper.done() for helper in helpers):
            crew.idle.release()  # While this thread waits, its helpers may spread onto its core.
            for helper in helpers:
                helper.exception()
            crew.idle.acquire()
    for helper in helpers:
        helper.result()
    return [results[place] for place in range(len(items))]


def together(*calls: Callable[[], Any]) -> list[Any]:
    """The results of independent steps. Name the longest first."""
    return spread_over(lambda call: call(), calls)
