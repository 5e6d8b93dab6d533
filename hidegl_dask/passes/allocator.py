"""glibc gives each thread a heap, whose freed memory no other thread can use. Elsewhere these do nothing."""

import ctypes
import platform
from functools import cache

_M_ARENA_MAX = -8

_has_one_heap = False


def share_one_heap() -> None:
    """For a process of our own, since it cannot be undone. NumPy allocates under the GIL, so nobody waits."""
    global _has_one_heap
    _has_one_heap = (glibc := _glibc()) is not None and bool(glibc.mallopt(_M_ARENA_MAX, 1))


def release_free_memory() -> None:
    """Hand back what the threads of a finished pass have freed, unless the next ones can use it."""
    if (glibc := _glibc()) is not None and not _has_one_heap:
        glibc.malloc_trim(ctypes.c_size_t(0))


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
