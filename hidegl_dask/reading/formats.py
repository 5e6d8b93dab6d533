"""What kind of input a source is, found without importing any library."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from hidegl_dask.errors import InputError
from hidegl_dask.storage.location import Location
from hidegl_dask.storage.source import Source

SUFFIXES = {
    ".zarr": "zarr",
    ".h5ad": "h5ad",
    ".npy": "npy",
    ".npz": "npz",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
}
LIBRARIES = ("pandas", "dask", "xarray", "zarr", "anndata", "pyarrow", "polars")
_CONVERSIONS = {
    (".h5", ".loom", ".mtx"): "Read it with scanpy and save it as .h5ad.",
    (".nc", ".tif", ".tiff"): "Open it with xarray and pass that, or save it with to_zarr.",
    (".xlsx", ".xls", ".ods"): "Save the sheet as CSV UTF-8.",
    (".gz", ".bz2", ".zst"): "Unpack it first.",
}


def kind_of(source: Source, default: str | None = None) -> str:
    """The format of a path, or the library of an object. `default` is for a file of no known format."""
    return _format_of(source.locate(), default) if source.is_path else library_of(source.data)


def library_of(data: Any) -> str:
    """The package that defines the type of `data`, or a base of it. Anything else is for NumPy to read."""
    packages = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((name for name in packages if name in LIBRARIES), "numpy")


def reader(name: str) -> Callable[..., Any]:
    """The function "module:name" of this package, imported only now, as its libraries are."""
    return resolve_name(f"hidegl_dask.reading.{name}")


def h5ad_around(path: Location) -> Location | None:
    """The file that a path such as atlas.h5ad/obs/cell_type leads into."""
    return next((file for file in path.parents() if file.suffix == ".h5ad" and not file.is_folder()), None)


def _format_of(path: Location, default: str | None) -> str:
    path = h5ad_around(path) or path
    if path.is_folder() or not path.exists():
        if any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
            return "zarr"
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.suffix == ".zarr":
            raise InputError(f"{path} is not a Zarr store, or not a finished one: it has no zarr.json.")
        return "parquet"
    if path.suffix in SUFFIXES:
        return SUFFIXES[path.suffix]
    if path.read_bytes(0, 4) == b"PAR1":
        return "parquet"
    advice = next((text for suffixes, text in _CONVERSIONS.items() if path.suffix in suffixes), "")
    if default and not advice:
        return default
    raise InputError(f"{path} is not Zarr, Parquet, .h5ad, .npy or CSV. {advice}".strip())
