"""Where results wait between passes on one machine: in memory up to a bound, and on disk beyond it.

Arrays on disk are mapped, so a task reads only the pages that it uses, and copies none.
"""

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import dask.config
from dask.sizeof import sizeof

from hidegl_dask.maths.numerics.lanes import CACHE_LINE
from hidegl_dask.passes.machine import machine_memory

MEMORY_BYTES = min(256 * 2**20, machine_memory() // 16)


class _Layout(NamedTuple):
    start: int
    spans: list[slice]
    """From the start: a pickle, and then the memory of each of its arrays."""


class SpillBuffer:
    """Its file has no name, so the system takes it back even if the process is killed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_bytes = MEMORY_BYTES

    def put(self, value: Any) -> Callable[[], Any]:
        """Store `value`, and return the function that gives it back."""
        with self._lock:
            if (size := sizeof(value)) <= self._free_bytes:
                self._free_bytes -= size
                return partial(identity, value)
            return _Spilled(self, _write(self._file, value))

    def read(self, layout: _Layout) -> Any:
        return _read(self._file, layout)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=dask.config.get("temporary-directory", None))  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class _Spilled:
    def __init__(self, buffer: SpillBuffer, layout: _Layout) -> None:
        self._buffer, self._layout = buffer, layout

    def __call__(self) -> Any:
        return self._buffer.read(self._layout)

    def __reduce__(self) -> tuple:
        # A cluster that was started after the fit cannot see our file.
        return partial, (identity, self())


class SharedFile:
    """A value in a folder that every worker sees, and that its maker removes.

    Dask would write a spilled value anew each time that it had read it, and send it between the workers.
    """

    def __init__(self, folder: str, value: Any) -> None:
        with tempfile.NamedTemporaryFile(dir=folder, prefix="rows-", delete=False) as file:
            self._path, self._layout = Path(file.name), _write(file, value)

    def read(self) -> Any:
        with self._path.open("rb") as file:
            return _read(file, self._layout)


def identity(value: Any) -> Any:
    return value


def _write(file: IO[bytes], value: Any) -> _Layout:
    def skip_to(multiple: int) -> int:
        return file.seek(-(-file.tell() // multiple) * multiple)

    buffers: list[pickle.PickleBuffer] = []
    frame = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    start, spans = skip_to(mmap.ALLOCATIONGRANULARITY), []
    for part in (memoryview(frame), *(buffer.raw() for buffer in buffers)):
        first = skip_to(CACHE_LINE) - start
        spans.append(slice(first, first + file.write(part)))
    file.write(b"\0")  # An empty last part must lie inside the file too.
    file.flush()
    return _Layout(start, spans)


def _read(file: IO[bytes], layout: _Layout) -> Any:
    start, spans = layout
    stored = memoryview(mmap.mmap(file.fileno(), spans[-1].stop, access=mmap.ACCESS_COPY, offset=start))
    return pickle.loads(stored[spans[0]], buffers=[stored[span] for span in spans[1:]])
