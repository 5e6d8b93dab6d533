"""Who may use which cores. BLAS never threads by itself; a gathering task may spread its own work."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import TypeVar

import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, which the controller must find.
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
Item = TypeVar("Item")

_threads: ContextVar[tuple[int, ThreadPoolExecutor | None]] = ContextVar("threads", default=(1, None))
"""How many this task may use, and the pool that holds all but its own."""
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
    # A pool starts its threads only when it has work for them.
    with ThreadPoolExecutor(count - 1) if count > 1 else nullcontext() as pool:
        token = _threads.set((count, pool))
        try:
            with _process_limit, _one_blas_thread() if _limits_each_thread() else nullcontext():
                yield
        finally:
            _threads.reset(token)


def spread(work: Callable[[int, int], T], size: int, smallest: int = 1) -> list[T]:
    """Call `work(start, stop)` on parts of `range(size)`, in parallel where the task has threads to spare.

    The parts depend on the thread count, so the outcome of `work` must not.
    """
    parts = max(1, min(_threads.get()[0], size // smallest))
    bounds = list(pairwise(size * part // parts for part in range(parts + 1)))
    return spread_over(lambda part: work(*part), bounds)


def spread_over(work: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """`work` for each item, likewise. A thread takes the next item whenever it is free."""
    count, pool = _threads.get()
    if pool is None or len(items) < 2:
        return [work(item) for item in items]
    waiting, results = deque(enumerate(items)), {}

    def drain() -> None:
        with using_threads(1):
            while True:
                try:
                    place, item = waiting.popleft()
                except IndexError:
                    return
                results[place] = work(item)

    helpers = [pool.submit(drain) for _ in range(min(count, len(items)) - 1)]
    try:
        drain()
    finally:
        waiting.clear()
        for helper in helpers:
            helper.result()
    return [results[place] for place in range(len(items))]
