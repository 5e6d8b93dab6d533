"""Labels in xarray, matched to the features by coordinates rather than by position."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hidegl_dask.errors import InputError
from hidegl_dask.reading import cf
from hidegl_dask.reading.labels.arrays import from_array, labelled_cells
from hidegl_dask.reading.labels.blanks import Blanks
from hidegl_dask.reading.labels.entries import Entries, Where, rows_named
from hidegl_dask.reading.netcdf import load_netcdf
from hidegl_dask.reading.scenes import grid_crs
from hidegl_dask.storage.row_index import Grid, RowIndex
from hidegl_dask.storage.source import Source, listed, option

# Coordinates this near, as a share of a pixel, are the same one rounded differently.
_PIXEL_TOLERANCE = 0.1


def load_labels(source: Source, _blanks: Blanks | None) -> xr.Dataset:
    """From a NetCDF file. They are read in chunks, on the workers."""
    return load_netcdf(source).chunk("auto")


def as_raster(source: Source) -> Any:
    """The variable that holds the labels, with what its Dataset says of the CRS."""
    dataset, key = source.data, source.class_column or source.key
    if isinstance(dataset, xr.DataArray):
        return dataset
    names = [name for name, values in dataset.items() if values.ndim and key in (None, name)]
    names = [name for name in names if name in ("label", "labels", "class")] or names
    if len(names) != 1:
        raise InputError(
            f"Which of {listed(dataset.data_vars)} holds the labels? Name it with {option('class_column')}."
        )
    raster = dataset.set_coords([name for name, values in dataset.items() if not values.ndim])[names[0]]
    return raster.assign_attrs(
        {n: dataset.attrs[n] for n in cf.CRS_ATTRS if n in dataset.attrs} | raster.attrs
    )


def from_raster(source: Source, index: RowIndex, blanks: Blanks) -> Entries:
    raster = as_raster(source)
    fill, blanks = raster.encoding.get(cf.UNSURE_FILL), blanks.also(*cf.declared_no_data(raster.attrs))
    if index.grid is None:
        return _from_column(raster, index, blanks)
    _check_crs(raster, index.grid)
    raster = raster.squeeze(
        [dim for dim, size in raster.sizes.items() if size == 1 and dim not in index.dims]
    )
    for dim in set(index.dims) - set(raster.dims):
        if dim in raster.coords or index.shape[index.dims.index(dim)] == 1:  # labels of one date
            raster = raster.expand_dims(dim)
    if set(raster.dims) != set(index.dims):
        raise InputError(
            f"The labels have the dimensions {listed(raster.dims)}, and the rows {listed(index.dims)}. "
            f"Rename them to match, or name the dimensions of the features with {option('feature_dim')}."
        )
    raster = raster.transpose(*index.dims)
    cells, values, _ = labelled_cells(raster.data, blanks, fill)
    places = [_align(raster, index.grid, dim, at) for dim, at in zip(index.dims, cells, strict=True)]
    return Entries(index.rows(np.ravel_multi_index(places, index.shape)), values)


def rows_at_points(columns: Mapping[str, list[Any]], index: RowIndex, where: Where) -> np.ndarray:
    """The rows of the pixels that hold these coordinates."""
    assert index.grid is not None
    places = []
    for dim, size in zip(index.dims, index.shape, strict=True):
        ours = np.asarray(index.grid.coords[dim]["data"]) if dim in index.grid.coords else np.arange(size)
        wanted = pd.Series(columns[dim], dtype=object).astype(str)
        if ours.dtype.kind in "iuf":
            wanted = pd.to_numeric(wanted.str.replace(",", "."), errors="coerce").astype(float)
        elif ours.dtype.kind == "M":
            wanted = pd.to_datetime(wanted, format="ISO8601", errors="coerce")
        places.append(_locate(ours, dim, wanted.to_numpy(), pixels=0.501))
        for i in np.flatnonzero(places[-1] < 0):
            raise InputError(
                f"{where(i)}: no pixel lies at {dim}={columns[dim][i]}. "
                f"The features run from {ours[0]} to {ours[-1]}."
            )
    return index.rows(np.ravel_multi_index(places, index.shape))


def _check_crs(raster: Any, grid: Grid) -> None:
    ours = grid_crs(grid)
    theirs = cf.crs_of(
        raster.encoding | raster.attrs, {name: coord.attrs for name, coord in raster.coords.items()}
    )
    if ours and theirs and not cf.is_same_crs(ours, theirs):
        raise InputError(
            f"The labels have the CRS {cf.crs_name(theirs)[:60]}, and the features {cf.crs_name(ours)[:60]}. "
            "Reproject the labels, as with rioxarray's reproject_match."
        )


def _from_column(raster: Any, index: RowIndex, blanks: Blanks) -> Entries:
    """Labels in xarray for features that are not."""
    if index.ids is None or raster.ndim != 1 or raster.dims[0] not in raster.coords:
        return from_array(raster.data, index, blanks)
    cells, values, _ = labelled_cells(raster.data, blanks)
    return Entries(rows_named(raster[raster.dims[0]].to_numpy()[cells[0]], index, lambda _: "y"), values)


def _align(raster: Any, grid: Grid, dim: str, at: np.ndarray) -> np.ndarray:
    """Where the raster's indices `at` lie along `dim` of the features."""
    size = sum(grid.tiles[grid.dims.index(dim)])
    if dim not in raster.coords or dim not in grid.coords:
        if raster.sizes[dim] != size:
            raise InputError(
                f"Along {dim} the labels have {raster.sizes[dim]} cells and the features {size}, "
                "and they do not both have coordinates to match them by."
            )
        return at
    theirs = raster[dim].to_numpy()
    if np.array_equal(theirs, grid.coords[dim]["data"]):
        return at
    places = _locate(grid.coords[dim]["data"], dim, theirs[at], _PIXEL_TOLERANCE)
    for value in theirs[at][places < 0]:
        raise InputError(
            f"A label lies at {dim}={value}, where the features have no cell. Crop the labels, "
            "or move them to the features' grid with reindex_like(..., method='nearest', tolerance=...)."
        )
    return places


def _locate(coordinate: np.ndarray, dim: str, wanted: np.ndarray, pixels: float) -> np.ndarray:
    """The index of each coordinate, or -1. Where either side is a float, within so many pixels."""
    ours = pd.Index(coordinate)
    if not ours.is_unique:
        raise InputError(f"The features' coordinate {dim} repeats itself, so labels cannot be matched to it.")
    kinds = {ours.dtype.kind, wanted.dtype.kind}
    if "f" not in kinds or not kinds <= set("iuf") or len(ours) == 1:
        return ours.get_indexer(wanted)
    order = np.argsort(ours)
    rising = pd.Index(ours[order], dtype=float)
    near = rising.get_indexer(wanted.astype(float), "nearest", tolerance=pixels * np.diff(rising).min())
    return np.where(near < 0, -1, order[near])
