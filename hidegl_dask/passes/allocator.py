"""glibc gives each thread a heap, whose freed memory no other thread can use. Elsewhere these do nothing."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_SPARE_BYTES = 2**28

_has_one_heap = False


def share_one_heap() -> None:
    """For a process of our own, since it cannot be undone. NumPy allocates under the GIL, so nobody waits.

    Large arrays come from that heap too. Otherwise each is fresh memory, which the system must first clear.
    """
    global _has_one_heap
    settings = {_M_ARENA_MAX: 1, _M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: _SPARE_BYTES}
    _has_one_heap = (glibc := _glibc()) is not None and all(glibc.mallopt(*each) for each in settings.items())


def release_free_memory() -> None:
    """Hand back what the threads of a finished pass have freed, unless the next ones can use it."""
    if (glibc := _glibc()) is not None and not _has_one_heap:
        glibc.malloc_trim(ctypes.c_size_t(0))


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
