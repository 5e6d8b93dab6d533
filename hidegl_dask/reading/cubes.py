"""xarray: a DataArray with a feature dimension, or a Dataset with one variable for each band."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import xarray as xr

from hidegl_dask.errors import InputError
from hidegl_dask.reading.arrays import check_matrix, held_ids, no_data_values
from hidegl_dask.reading.cube_bands import CRS_ATTRS, choose_bands, chunked, stack
from hidegl_dask.reading.cube_dimensions import STACKED, known_row_dims, split_dims
from hidegl_dask.reading.dask_arrays import Tiles, open_tiled
from hidegl_dask.reading.features import Features
from hidegl_dask.reading.ids import as_ids
from hidegl_dask.reading.index import Grid
from hidegl_dask.reading.source import Source, as_tuple, listed

_RESULT_NAMES = ("label", "confidence", "novelty", "class")


def open_cube(source: Source, block_bytes: int, raster: Any = None, row_dims: Sequence[str] = ()) -> Features:
    known = known_row_dims(source.data, raster, row_dims)
    bands = choose_bands(source, raster, known) if isinstance(source.data, xr.Dataset) else None
    cube = chunked(source.data) if bands is None else stack(source, bands)
    rows, across = split_dims(cube, source, known)
    cube = _chosen_bands(cube, across, source).transpose(*rows, *across)
    shape = (prod(cube.shape[: len(rows)]), prod(cube.shape[len(rows) :]))
    check_matrix(shape, cube.dtype)
    features, tiles = open_tiled(cube.data, len(rows), no_data_values(source, cube.attrs), block_bytes)
    index = replace(features.index, grid=_grid(cube, rows, tiles, source.data.attrs))
    if len(rows) == 1:
        index = replace(index, **held_ids(_ids(cube, rows[0], source), index.sizes))
    remarks = () if bands is None else (f"The features are {listed(bands)}.",)
    return replace(features, index=index, feature_names=_feature_names(cube, across), remarks=remarks)


def _chosen_bands(cube: Any, across: list[str], source: Source) -> Any:
    if not source.columns or STACKED in across:
        return cube
    names = list(map(str, as_ids(cube[across[0]]))) if len(across) == 1 else []
    for name in map(str, as_tuple(source.columns)):
        if name not in names:
            raise InputError(f"There is no band {name!r}. The bands are: {listed(names) or 'not named'}.")
    return cube.isel({across[0]: [names.index(str(name)) for name in as_tuple(source.columns)]})


def _grid(cube: Any, rows: list[str], tiles: Tiles, outer_attrs: dict[str, Any]) -> Grid:
    stacked = [dim for dim in rows if dim in cube.indexes and cube.indexes[dim].nlevels > 1]
    coords = {
        str(name): {"dims": coord.dims, "data": coord.data, "attrs": dict(coord.attrs)}
        for name, coord in cube.coords.items()
        if set(coord.dims) <= set(rows) and name not in (*stacked, *_RESULT_NAMES)
    }
    described = {**outer_attrs, **cube.encoding, **cube.attrs}
    attrs = {name: described[name] for name in CRS_ATTRS if name in described}
    if "spatial_ref" in coords:
        attrs.setdefault("grid_mapping", "spatial_ref")
    return Grid(tuple(rows), tiles, coords, attrs)


def _ids(cube: Any, dim: str, source: Source) -> Any:
    if source.id_column and source.id_column not in cube.coords:
        raise InputError(f"There is no coordinate {source.id_column!r}. There are: {listed(cube.coords)}.")
    name = next((name for name in (source.id_column, "id", dim) if name in cube.coords), None)
    return None if name is None else cube[name].to_numpy()


def _feature_names(cube: Any, across: list[str]) -> tuple[str, ...] | None:
    """Only bands that are known by name can be checked at `predict`; dates and numbers may move on."""
    if len(across) != 1 or across[0] not in cube.coords or cube[across[0]].dtype.kind not in "OUST":
        return None
    return tuple(as_ids(cube[across[0]].to_numpy()))
