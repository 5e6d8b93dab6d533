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
            start = -(-self._file.seek(0, 2) // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
            self._file.seek(start)
            pickle.dump(value, self._file, protocol=5)
            self._file.flush()
            return _Spilled(self, start, self._file.tell() - start)

    def read(self, start: int, size: int) -> Any:
        # Mapped, since other threads and forked processes share the file's position.
        with mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=start) as stored:
            return pickle.loads(stored)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=dask.config.get("temporary-directory", None))  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class _Spilled:
    def __init__(self, buffer: SpillBuffer, start: int, size: int) -> None:
        self._buffer, self._place = buffer, (start, size)

    def __call__(self) -> Any:
        return self._buffer.read(*self._place)

    def __reduce__(self) -> tuple:
        # A cluster that was started after the fit cannot see our file.
        return partial, (identity, self())


def identity(value: Any) -> Any:
    return value
