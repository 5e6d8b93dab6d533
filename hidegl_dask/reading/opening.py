"""Choosing the reader for an input. Each reader, and its libraries, is imported only when it is needed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import BLOCK_BYTES
from hidegl_dask.reading import arrays, spreadsheets
from hidegl_dask.reading.features import Features
from hidegl_dask.reading.location import Location
from hidegl_dask.reading.source import Source, as_source, as_tuple, listed

ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
_BY_SUFFIX = {".npy": "npy", ".parquet": "parquet", ".pq": "parquet", ".zarr": "zarr", ".zip": "zarr"}
_BY_SUFFIX |= dict.fromkeys(spreadsheets.SUFFIXES, "csv")
_CONVERSIONS = {
    (".h5ad",): "Convert it with anndata.read_h5ad(path).write_zarr('atlas.zarr').",
    (".nc", ".tif", ".tiff"): "Open it with xarray and pass that, or save it with to_zarr.",
    (".xlsx", ".xls", ".ods"): "Save the sheet as CSV UTF-8.",
    (".npz",): "Save the one array with np.save.",
    (".gz", ".bz2", ".zst"): "Unpack it first.",
}


def open_features(
    X: Any,
    labels: Any = None,
    block_bytes: int = BLOCK_BYTES,
    *,
    row_dims: Sequence[str] = (),
    load_bytes: int = 2**30,
) -> Features:
    """Open `X` without reading its rows.

    A cube's features lie along the dimensions that `labels` lack. When there are no labels, as in
    `predict`, `row_dims` stands in for their dimensions. A task holds at most `load_bytes` of a Parquet row
    group, which changes the time taken but not the blocks.
    """
    source = as_source(X)
    if (frame := _as_frame(source.data)) is not None:
        source = replace(source, data=frame)
    kind = format_of(source.locate()) if source.is_path else library_of(source.data)
    features = _open(kind, source, block_bytes, load_bytes, labels, tuple(row_dims))
    if features.store is None:
        return features
    options = (source.key, source.id_column, source.columns, source.feature_dim, source.nodata)
    return replace(features, options=repr([list(map(str, as_tuple(option))) for option in options]))


def _as_frame(data: Any) -> Any:
    """A series of vectors, or an Arrow or Polars table, as the data frame that it stands for."""
    library = library_of(data)
    if library in ("pandas", "dask") and hasattr(data, "to_frame"):
        return data.to_frame() if library == "dask" or data.dtype.kind == "O" else None
    return (
        data.to_pandas() if not library and hasattr(data, "schema") and hasattr(data, "to_pandas") else None
    )


def _open(
    kind: str, source: Source, block_bytes: int, load_bytes: int, labels: Any, row_dims: tuple[str, ...]
) -> Features:
    if kind == "zarr":
        from hidegl_dask.reading.zarr_stores import open_zarr

        return open_zarr(source, block_bytes, lambda: _raster(labels), row_dims)
    if kind == "xarray":
        from hidegl_dask.reading.cubes import open_cube

        return open_cube(source, block_bytes, _raster(labels), row_dims)
    if kind == "parquet":
        from hidegl_dask.reading.parquet import open_parquet

        return open_parquet(source, block_bytes, load_bytes)
    if kind == "csv":
        from hidegl_dask.reading.csv_features import open_csv

        return open_csv(source, block_bytes)
    if kind == "anndata":
        from hidegl_dask.reading.atlases import open_anndata

        return open_anndata(source, block_bytes)
    if kind in ("pandas", "dask") and hasattr(source.data, "columns"):
        from hidegl_dask.reading.frames import open_dask_frame, open_frame

        return (open_frame if kind == "pandas" else open_dask_frame)(source, block_bytes)
    source.refuse("a plain array", "key", "id_column", "columns", "feature_dim")
    if kind == "dask":
        from hidegl_dask.reading.dask_arrays import open_dask_array

        return open_dask_array(source, block_bytes)
    return (arrays.open_npy if kind == "npy" else arrays.open_array)(source, block_bytes)


def library_of(data: Any) -> str:
    """The package that defines the type of `data`, or a base of it, found without importing any."""
    packages = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((name for name in packages if name in ("pandas", "dask", "xarray", "zarr", "anndata")), "")


def format_of(path: Location, default: str | None = None) -> str:
    if path.is_in_archive:
        return "zarr"
    if path.is_folder() or not path.exists():
        if any((path / name).exists() for name in ZARR_METADATA):
            return "zarr"
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.suffix == ".zarr":
            raise InputError(f"{path} is not a Zarr store, or not a finished one: it has no zarr.json.")
        return "parquet"
    if path.suffix in _BY_SUFFIX:
        return _BY_SUFFIX[path.suffix]
    if path.read_bytes(0, 4) == b"PAR1":
        return "parquet"
    advice = next((text for suffixes, text in _CONVERSIONS.items() if path.suffix in suffixes), "")
    if default and not advice:
        return default
    raise InputError(f"{path} is not Zarr, Parquet, .npy or CSV. {advice}".strip())


def stored_labels(source: Source) -> Any:
    """The labels in a .npy file or Zarr store, as an array, a raster or a series."""
    if source.is_path and format_of(file := source.locate()) == "npy":
        with file.attempt(file.open) as stream:
            return file.attempt(lambda: np.load(stream))
    from hidegl_dask.reading.zarr_stores import open_zarr_labels

    return open_zarr_labels(source)


def _raster(labels: Any) -> Any:
    """The labels as an array or DataArray, if that is what they are."""
    if isinstance(labels, list | tuple) and labels and isinstance(labels[0], Source | os.PathLike):
        labels = labels[0]
    source = as_source(labels)
    if source.is_path and format_of(source.locate(), default="csv") == "zarr":
        source = replace(source, data=stored_labels(source))
    if library_of(source.data) != "xarray":
        return source.data if hasattr(source.data, "chunks") or isinstance(source.data, np.ndarray) else None
    from hidegl_dask.reading.label_rasters import as_raster

    return as_raster(source)


def read_columns(source: Any, names: Sequence[str], rows: Any) -> dict[str, np.ndarray]:
    """The values at a few positions of other columns of a table, or of an AnnData store's `obs`."""
    source, rows = as_source(source), np.asarray(rows, np.int64)
    kind = format_of(source.locate()) if source.is_path else library_of(source.data)
    if kind == "parquet":
        from hidegl_dask.reading.parquet import column_reader
    elif kind == "csv":
        from hidegl_dask.reading.csv_features import column_reader
    elif kind == "zarr":
        from hidegl_dask.reading.zarr_stores import column_reader
    else:
        raise InputError("Only a Parquet or CSV file, or an AnnData store, has other columns to show.")
    available, read = column_reader(source)
    for name in names:
        if name not in available:
            raise InputError(
                f"The features have no column {name!r}. They have: {listed(available) or 'none'}."
            )
    return {name: read(name, rows) for name in names}
