"""Where results wait between passes when there is no cluster: in memory up to a bound, then on disk."""

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import IO, Any

import dask.config
from dask.sizeof import sizeof

from hidegl_dask.maths.numerics.lanes import CACHE_LINE

MEMORY_BYTES = 256 * 2**20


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
            buffers: list[pickle.PickleBuffer] = []
            frame = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
            start, spans = self._skip_to(mmap.ALLOCATIONGRANULARITY), []
            for part in (frame, *(buffer.raw() for buffer in buffers)):
                first = self._skip_to(CACHE_LINE) - start
                spans.append(slice(first, first + self._file.write(part)))
            # An empty last part must lie inside the file too.
            self._file.write(b"\0")
            self._file.flush()
            return _Spilled(self, start, spans)

    def read(self, start: int, spans: list[slice]) -> Any:
        """The arrays are mapped, so only the pages that are used are read, and none is copied."""
        stored = memoryview(
            mmap.mmap(self._file.fileno(), spans[-1].stop, access=mmap.ACCESS_COPY, offset=start)
        )
        return pickle.loads(stored[spans[0]], buffers=[stored[span] for span in spans[1:]])

    def _skip_to(self, multiple: int) -> int:
        return self._file.seek(-(-self._file.tell() // multiple) * multiple)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=dask.config.get("temporary-directory", None))  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class _Spilled:
    def __init__(self, buffer: SpillBuffer, start: int, spans: list[slice]) -> None:
        self._buffer, self._place = buffer, (start, spans)

    def __call__(self) -> Any:
        return self._buffer.read(*self._place)

    def __reduce__(self) -> tuple:
        # A cluster that was started after the fit cannot see our file.
        return partial, (identity, self())


def identity(value: Any) -> Any:
    return value
