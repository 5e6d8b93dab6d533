"""A class for millions of rows from a few labels: HiDeGL as an out-of-core Dask pipeline."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hidegl_dask.errors import ClusterError, InputError

if TYPE_CHECKING:
    from hidegl_dask.estimators.scikit import AnchorGraph, HiDeGL, load
    from hidegl_dask.reading import Source

__version__ = "0.3.0"
__all__ = ["AnchorGraph", "ClusterError", "HiDeGL", "InputError", "Source", "load"]

# Imported on first use, so that `hidegl --help` and Dask's workers load only what they need.
_HOMES = {
    "AnchorGraph": "estimators.scikit",
    "HiDeGL": "estimators.scikit",
    "Source": "reading",
    "load": "estimators.scikit",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
