"""What kind of input a source is, found without importing any library."""

import glob
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from hidegl_dask.errors import InputError
from hidegl_dask.reading.scenes import require_geo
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
    **dict.fromkeys((".tif", ".tiff", ".jp2", ".vrt"), "raster"),
    **dict.fromkeys((".nc", ".nc4"), "netcdf"),
    **dict.fromkeys((".gpkg", ".geojson", ".shp", ".fgb"), "vector"),
}
LIBRARIES = ("geopandas", "pandas", "dask", "xarray", "zarr", "anndata", "pyarrow", "polars")
_CONVERSIONS = {
    (".h5", ".loom", ".mtx"): "Read it with scanpy and save it as .h5ad.",
    (".xlsx", ".xls", ".ods"): "Save the sheet as CSV UTF-8.",
    (".gz", ".bz2", ".zst"): "Unpack it first.",
}


def kind_of(source: Source, default: str | None = None) -> str:
    """The format of a path, or the library of an object. `default` is for a file of no known format."""
    if source.is_path:
        kind = _format_of(source.locate(), default)
    else:
        kind = "raster" if _lists_rasters(source.data) else library_of(source.data)
    if kind in ("raster", "netcdf", "vector"):
        require_geo(repr(source.locate()) if source.is_path else "A list of rasters")
    return kind


def raster_files(source: Source) -> list[Location]:
    """Those that a list names, in its order. A folder's or a pattern's are in the order of their names."""
    if not source.is_path:
        return [file for path in source.data for file in raster_files(replace(source, data=path))]
    return _rasters_in(place := source.locate()) or [place]


def scales_of(tile: Location) -> Location:
    """TESSERA keeps them beside each tile."""
    return tile.parent / f"{tile.name.removesuffix('.npy')}_scales.npy"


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


def natural_order(name: str) -> list[Any]:
    """A key that sorts B2 before B10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def _lists_rasters(data: Any) -> bool:
    is_list = isinstance(data, list | tuple) and len(data) > 0
    return is_list and all(
        isinstance(item, str | os.PathLike) and SUFFIXES.get(Location(item).suffix) == "raster"
        for item in data
    )


def _is_tessera(file: Location) -> bool:
    return file.suffix == ".npy" and file.name.startswith("grid_") and scales_of(file).exists()


def _rasters_in(place: Location) -> list[Location]:
    """Those below a folder, or that match a pattern with a *. A folder's VRTs would repeat its files."""
    if is_pattern := "*" in str(place) and not place.exists():
        folder = next(up for up in (*place.parents(), place.parent) if "*" not in str(up))
        pattern = place.url.removeprefix(f"{folder.url}/")
        found = folder.attempt(lambda: folder.fs.glob(f"{glob.escape(folder.path)}/{pattern}"))
        names = [path.removeprefix(f"{folder.path}/") for path in found]
    else:
        folder, names = place, list(place.files()) if place.is_folder() else []
    files = [folder / name for name in sorted(names, key=natural_order) if "/." not in f"/{name}"]
    if tiles := list(filter(_is_tessera, files)):
        return tiles
    if not is_pattern and any(SUFFIXES.get(file.suffix) == "parquet" for file in files):
        return []
    return [
        file
        for file in files
        if SUFFIXES.get(file.suffix) == "raster" and (is_pattern or file.suffix != ".vrt")
    ]


def _format_of(path: Location, default: str | None) -> str:
    path = h5ad_around(path) or path
    if path.is_folder() or not path.exists():
        if any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
            return "zarr"
        if _rasters_in(path):
            return "raster"
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.suffix == ".zarr":
            raise InputError(f"{path} is not a Zarr store, or not a finished one: it has no zarr.json.")
        return "parquet"
    if _is_tessera(path):
        return "raster"
    if path.suffix in SUFFIXES:
        return SUFFIXES[path.suffix]
    if path.read_bytes(0, 4) == b"PAR1":
        return "parquet"
    advice = next((text for suffixes, text in _CONVERSIONS.items() if path.suffix in suffixes), "")
    if default and not advice:
        return default
    raise InputError(f"{path} is not Zarr, Parquet, GeoTIFF, NetCDF, .h5ad, .npy or CSV. {advice}".strip())
