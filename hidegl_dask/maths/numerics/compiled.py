"""Numba's options and its cache on disk, set once for every kernel."""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from uuid import uuid4

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

P = ParamSpec("P")
R = TypeVar("R")

# Reordered sums vectorise. Full fastmath would also assume that there is no NaN or infinity.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "forceinline": True,
    "_nrt": False,
}
_BARE_OPTIONS: dict[str, Any] = _OPTIONS | {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "fastmath": False,
}
_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^from (hidegl_dask[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first use, to run without the GIL. Its caller makes all the arrays."""
    return _cached(function, allocates=False)


def allocating_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A `kernel` that may make arrays. It needs Numba's runtime, which a small fit need not wait for."""
    return _cached(function, allocates=True)


def _cached(function: Callable[P, R], allocates: bool) -> Callable[P, R]:
    options: dict[str, Any] = _OPTIONS | {"_nrt": allocates}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # Numba found no folder that it may write its cache to.
        compiled._cache = _Cache(function, allocates)
    return compiled


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """A part of a kernel that keeps its arithmetic in the order written.

    Python cannot call it, so it compiles more quickly.
    """
    return numba.njit(**_BARE_OPTIONS)(function)


def plain(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """C-ordered and writeable, since Numba compiles a kernel again for every other kind of array."""
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.writeable else array.copy()


class _Cache(FunctionCache):
    """Numba's cache, which it offers no public way to change. Ours is the only use of its private names."""

    def __init__(self, function: Callable, allocates: bool) -> None:
        super().__init__(function)
        self._cache_file, self._allocates = _Entries(Path(self.cache_path), function), allocates

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it needs to compile, which takes longer than a small fit."""
        if self._allocates:
            rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, *args: Any) -> None:
        with suppress(OSError):  # A full disk costs only the time to compile again.
            super().save_overload(*args)


class _Entries:
    """One file for each compiled form of a kernel, named by all that shapes it.

    Numba's own files are numbered in an index, which two processes can fill in crosswise.
    """

    def __init__(self, folder: Path, function: Callable) -> None:
        self._folder = folder
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        # Read now, since the files may be replaced while this process runs the code that it imported.
        self._prefix = f"{self._name}.{_sources_digest(function.__module__)}"

    def load(self, key: tuple) -> Any:
        try:
            return pickle.loads(self._file(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def save(self, key: tuple, code: Any) -> None:
        file = self._file(key)
        for stale in set(self._folder.glob(f"{self._name}.*.nbc")) - set(
            self._folder.glob(f"{self._prefix}.*")
        ):
            stale.unlink(missing_ok=True)
        partial = file.with_suffix(f".{uuid4().hex}")
        try:
            partial.write_bytes(dumps(code))
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)

    def _file(self, key: tuple) -> Path:
        return self._folder / f"{self._prefix}.{_digest(key, numba.__version__, sys.version)}.nbc"


@cache
def _sources_digest(module: str) -> str:
    """Of a module and all of ours that it imports, since a kernel holds their code and their constants."""
    sources, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name], imported = _source(name)
            waiting += imported
    return _digest(sorted(sources.items()))


@cache
def _source(module: str) -> tuple[str, list[str]]:
    """The digest of a module's text, and the names that it imports, some of which may be modules."""
    path = _ROOT.joinpath(*module.split("."))
    files = [file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]
    text, imported = files[0].read_text("utf-8") if files else "", []
    for home, names in _IMPORT.findall(text):
        is_package = _ROOT.joinpath(*home.split(".")).is_dir()
        imported += [home, *(f"{home}.{word}" for word in re.findall(r"\w+", names) if is_package)]
    return _digest(text), imported


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
