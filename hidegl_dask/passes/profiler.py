"""Keeps the profiler of a Dask worker from freezing the worker on Python 3.11.

The profiler calls `sys._current_frames`, which holds the interpreter's list of threads. If a garbage
collection starts there while a thread starts or ends, each waits for the other for ever (CPython's
gh-106883). Our tasks start and end many threads.
"""

import gc
import sys
from types import FrameType

_current_frames = sys._current_frames


def guard_profiler() -> None:
    """Later Pythons never collect inside that call."""
    if sys.version_info < (3, 12):
        sys._current_frames = _frames_without_collection


def _frames_without_collection() -> dict[int, FrameType]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return _current_frames()
    finally:
        if was_enabled:
            gc.enable()
