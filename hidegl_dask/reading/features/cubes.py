"""xarray, in memory or in a Zarr store: a DataArray with feature dimensions, or a Dataset of bands."""

from dataclasses import replace
from itertools import chain, combinations
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from hidegl_dask.errors import InputError
from hidegl_dask.passes.windows import MAP_DIMS, map_axes
from hidegl_dask.reading import cf
from hidegl_dask.reading.embeddings import alphaearth_values, is_alphaearth
from hidegl_dask.reading.features.blocks import Features, Request, check_matrix, held_ids, unpacking
from hidegl_dask.reading.features.dask_arrays import Tiles, open_tiled
from hidegl_dask.reading.features.schema import Axis, places_of_bands
from hidegl_dask.reading.netcdf import load_netcdf
from hidegl_dask.storage.location import Snapshot
from hidegl_dask.storage.row_index import Grid, as_ids
from hidegl_dask.storage.source import Source, as_tuple, listed, option

if TYPE_CHECKING:
    from hidegl_dask.reading.zarr_store import Node

_STACKED = "__variable__"  # the dimension along which a Dataset's bands are stacked
_FEATURE_DIMS = {"band", "bands", "feature", "features", "variable", "channel", "wavelength", "component"}
_NOT_BANDS = ("label", "labels", "class", "classes", "mask")
_RESULT_NAMES = ("label", "confidence", "novelty", "class")


def open_cube(source: Source, request: Request) -> Features:
    return _open(source, request)[0]


def open_netcdf(source: Source, request: Request) -> Features:
    snapshot = Snapshot(source.locate())
    features = open_cube(replace(source, data=load_netcdf(source)), request)
    return replace(features, store=snapshot.location, files=(snapshot,))


def open_stored_cube(node: "Node", source: Source, request: Request) -> Features:
    """A group, or one array of it, or an array that stands alone."""
    dataset, arrays = cf.stored_dataset(node, "features")
    name = None if node.is_group else node.item.basename or "features"
    if request.fitted.chosen.get("values") == "as stored":  # that is said only of arrays in memory
        request = replace(request, fitted=replace(request.fitted, chosen={"embeddings": "as stored"}))
    features, bands = _open(replace(source, data=dataset, key=name), request)
    assert features.index.grid is not None
    used = [arrays[name].stored.snapshot for name in (*bands, *features.index.grid.coords) if name in arrays]

    def missing_chunks(band: "Node") -> list[str]:
        across = tuple(axis for axis, dim in enumerate(band.dims) if dim not in features.index.dims)
        return band.stored.missing_chunks(across)

    return replace(
        features,
        store=node.root,
        files=tuple(filter(None, used)),
        inspect=lambda: [note for name in bands for note in missing_chunks(arrays[name])],
    )


def _open(source: Source, request: Request) -> tuple[Features, list[str]]:
    """The features, and the variables that they came from if the source is a Dataset."""
    data, raster = source.data, request.raster()
    known = _known_row_dims(data, raster, request)
    bands = _choose_bands(source, request, known) if isinstance(data, xr.Dataset) else []
    if bands:  # xarray leaves the variable that describes the CRS among the data, unless it is told otherwise
        described = (data[bands[0]].attrs.get("grid_mapping"), "spatial_ref", _id_name(source, request))
        data = data.set_coords([name for name in described if name in data.data_vars and name not in bands])
    stored = [data[name] for name in bands] or [data]
    layers, nodata, chosen = _decoded(stored, request)
    cube = layers[0]
    is_one_band = bands and (bands[0] in as_tuple(source.columns) or all(map(_is_map_dim, cube.dims)))
    if len(bands) > 1 or is_one_band:
        cube = xr.Dataset(dict(zip(bands, layers, strict=True))).to_dataarray(_STACKED)
    elif bands:
        chosen |= {"array": bands[0]}

    rows, across = _split_dims(cube, source, known)
    named = _with_band_names(cube, across, stored[0].attrs)
    if request.fitted.chosen.get("embeddings") != "as stored" and _holds_alphaearth(named, across, stored[0]):
        named = named.copy(deep=False, data=alphaearth_values(named.data))
    cube = _chosen_bands(named, cube, across, source).transpose(*rows, *across)
    check_matrix((prod(cube.shape[: len(rows)]), prod(cube.shape[len(rows) :])), cube.dtype)
    features, tiles = open_tiled(cube.data, len(rows), nodata, request.block_bytes)
    attrs = {**source.data.attrs, **layers[0].encoding, **layers[0].attrs}
    index = replace(features.index, grid=_grid(cube, rows, tiles, attrs))
    if len(rows) == 1 and (name := _id_coordinate(cube, rows[0], source, request)):
        index = replace(index, **held_ids(cube[name].to_numpy(), index.sizes), id_name=name)
    axes = tuple(_axis(cube, dim) for dim in across) or features.axes
    remarks = (f"The features are {listed(bands)}.",) if bands else ()
    return replace(features, index=index, axes=axes, chosen=chosen, remarks=remarks), bands


def _decoded(layers: list[Any], request: Request) -> tuple[list[Any], tuple[float, ...], dict[str, str]]:
    """The true values, the no-data values that are still among them, and what a model should remember."""
    unpack, chosen = unpacking(request, [(layer.dtype, layer.attrs) for layer in layers])
    first = layers[0]
    if len(layers) > 1 or cf.packing(first.attrs) or cf.packing(first.encoding):
        return [cf.decoded(_chunked(layer), request.nodata, unpack) for layer in layers], (), chosen
    # A mask that is applied block by block keeps an array in memory from being copied whole.
    return [_chunked(first)], (*request.nodata, *cf.declared_no_data(first.attrs)), chosen


def _axis(cube: Any, dim: str) -> Axis:
    return Axis.of(dim, cube[dim].to_numpy()) if dim in cube.coords else Axis(dim, cube.sizes[dim])


def _chunked(array: Any) -> Any:
    """An array that xarray opened from a file without Dask would be read whole by the driver."""
    from_file = array.chunks is None and array.encoding.keys() & {"source", "preferred_chunks"}
    return array.chunk("auto") if from_file else array


def _with_band_names(cube: Any, across: list[str], attrs: dict[str, Any]) -> Any:
    """Where bands are only numbered, names that are kept elsewhere, such as rioxarray's `long_name`."""
    for dim in across:
        numbers, long_names = cube[dim].to_numpy(), as_tuple(attrs.get("long_name"))
        if numbers.dtype.kind not in "iu" or not _is_feature_dim(dim):
            continue
        found = [c.to_numpy() for c in cube.coords.values() if c.dims == (dim,) and c.dtype.kind in "OUST"]
        if dim in cube.coords and len(long_names) > 1 and set(numbers) <= set(range(1, len(long_names) + 1)):
            found.append(np.array(long_names, object)[numbers - 1])
        if distinct := [names for names in found if all(names) and len(set(names)) == len(names)]:
            cube = cube.assign_coords({dim: distinct[0]})
    return cube


def _holds_alphaearth(cube: Any, across: list[str], layer: Any) -> bool:
    """xarray may have masked the integers of `layer`, and so made floats of them."""
    described = layer.encoding | layer.attrs
    stored, nodata = described.get("dtype", layer.dtype), cf.declared_no_data(described)
    namings = [[n if isinstance(n, str) else None for n in as_ids(cube[dim]).tolist()] for dim in across]
    return not cf.packing(described) and any(is_alphaearth(stored, names, nodata) for names in namings)


def _is_feature_dim(dim: Any) -> bool:
    return str(dim).casefold() in _FEATURE_DIMS


def _is_map_dim(dim: Any) -> bool:
    return str(dim).casefold() in chain(*MAP_DIMS)


def _known_row_dims(cube: Any, raster: Any, request: Request) -> set[str]:
    """The dimensions of `cube` that the labels have: by name, or else by size where that is unambiguous."""
    row_dims: Any = request.fitted.row_dims
    if (axes := map_axes(dims := list(cube.dims))) and request.labels_on_map():
        row_dims = [dims[axis] for axis in axes]
    elif hasattr(raster, "dims"):
        # A raster file's single band or date is not a dimension of the rows.
        single = [dim for dim, size in raster.sizes.items() if size == 1 and not _is_map_dim(dim)]
        spare = [dim for dim in single if _is_feature_dim(dim) or cube.sizes.get(dim) != 1]
        row_dims = [dim for dim in raster.dims if dim not in spare]
    elif raster is not None and raster.ndim >= min(2, len(cube.dims) - 1):
        choices = combinations([dim for dim in cube.dims if not _is_feature_dim(dim)], raster.ndim)
        fitting = [dims for dims in choices if tuple(cube.sizes[dim] for dim in dims) == raster.shape]
        row_dims = fitting[0] if len(fitting) == 1 else ()
    return set(row_dims) & set(cube.dims)


def _split_dims(cube: Any, source: Source, known: set[str]) -> tuple[list[str], list[str]]:
    """The dimensions of the rows, and of the features."""
    dims = [dim for dim in cube.dims if dim != _STACKED]
    across = list(as_tuple(source.feature_dim))
    for dim in across:
        if dim not in dims:
            raise InputError(f"The features have no dimension {dim!r}. They have: {listed(dims)}.")
    if not across:
        across = [dim for dim in dims if dim not in known] if known else _guess(dims, _STACKED in cube.dims)
    rows = [dim for dim in dims if dim not in across]
    if not rows:
        raise InputError(f"With {listed(across)} as the features, no dimension is left for the rows.")
    return rows, [dim for dim in cube.dims if dim not in rows]


def _guess(dims: list[str], has_bands: bool) -> list[str]:
    named, off_map = list(filter(_is_feature_dim, dims)), [dim for dim in dims if not _is_map_dim(dim)]
    if named or has_bands or len(dims) == 1:
        return named
    if (off_map and len(dims) == 2) or (len(off_map) == 1 and off_map != ["time"]):
        return off_map[-1:]
    raise InputError(f"Which of {listed(dims)} holds the features? Name it with {option('feature_dim')}.")


def _choose_bands(source: Source, request: Request, known: set[str]) -> list[str]:
    """The variables that were asked for, or fitted; else those of most dimensions, the labels aside."""
    dataset, held = source.data, f"The variables are: {listed(source.data.data_vars)}."
    are_variables = any(name in dataset.data_vars for name in as_tuple(source.columns))
    asked = list(as_tuple(source.key or (source.columns if are_variables else None)))
    for name in asked:
        if name not in dataset.data_vars:
            raise InputError(f"There is no variable {name!r}. {held}")
    fitted = [axis.labels or () for axis in request.fitted.axes if axis.kind == "names"]
    for names in (asked, as_tuple(request.fitted.chosen.get("array")), *fitted):
        if names and all(name in dataset.data_vars for name in names):
            return list(names)
    skipped = (getattr(request.raster(), "name", None), _id_name(source, request), *request.class_columns)
    bands = _candidates(dataset, skipped)
    if not bands:
        raise InputError(f"No variable holds features. {held}")
    if len(bands) > 1 and not _are_bands([dataset[name].dims for name in bands], known):
        raise InputError(
            f"Several variables could be the features: {listed(bands)}. Choose one with {option('key')}, "
            f"or several bands with {option('columns')}."
        )
    return bands


def _candidates(dataset: Any, skipped: tuple[Any, ...]) -> list[str]:
    described = [{**variable.encoding, **variable.attrs} for variable in dataset.variables.values()]
    roles = ("bounds", "climatology", "cell_measures", "grid_mapping")  # by which CF names what is not data
    skipped += tuple(
        name for attrs in described for role in roles for name in str(attrs.get(role, "")).split()
    )
    numeric = [name for name, band in dataset.items() if band.dtype.kind in "iuf" and name not in skipped]
    usable = [name for name in numeric if not _is_beside_the_data(dataset[name])] or numeric
    most = max([1, *(dataset[name].ndim for name in usable)])
    # A store lists its variables in no fixed order.
    return sorted((name for name in usable if dataset[name].ndim == most), key=str)


def _is_beside_the_data(band: Any) -> bool:
    """Labels, masks and the bounds of cells must not be taken for bands."""
    name = str(band.name).casefold()
    is_flags = bool({"flag_values", "flag_masks", "flag_meanings"} & band.attrs.keys())
    return is_flags or name in _NOT_BANDS or name.endswith(("_bnds", "_bounds"))


def _are_bands(all_dims: list[tuple[str, ...]], known: set[str]) -> bool:
    """Whether variables are columns or layers of one map, rather than whole tables of features each."""
    dims = all_dims[0]
    if len(set(map(frozenset, all_dims))) > 1 or any(map(_is_feature_dim, dims)):
        return False
    return len(dims) == 1 or len(known) > 1 or sum(map(_is_map_dim, dims)) > 1


def _chosen_bands(cube: Any, numbered: Any, across: list[str], source: Source) -> Any:
    """By their names in `cube`, or by the labels that they had in `numbered`."""
    if not source.columns or _STACKED in across:
        return cube
    own, names = (list(map(str, as_ids(c[across[0]]))) if len(across) == 1 else [] for c in (numbered, cube))
    chosen = places_of_bands(as_tuple(source.columns), own, names)
    return cube.assign_coords({across[0]: cube[across[0]]}).isel({across[0]: chosen})


def _grid(cube: Any, rows: list[str], tiles: Tiles, described: dict[str, Any]) -> Grid:
    stacked = [dim for dim in rows if dim in cube.indexes and cube.indexes[dim].nlevels > 1]
    coords = {
        str(name): {"dims": coord.dims, "data": coord.data, "attrs": dict(coord.attrs)}
        for name, coord in cube.coords.items()
        if set(coord.dims) <= set(rows) and name not in (*stacked, *_RESULT_NAMES)
    }
    attrs = {name: described[name] for name in cf.CRS_ATTRS if name in described}
    if "spatial_ref" in coords:
        attrs.setdefault("grid_mapping", "spatial_ref")
    return Grid(tuple(rows), tiles, coords, attrs)


def _id_name(source: Source, request: Request) -> str:
    return source.id_column or request.fitted.chosen.get("id", "id")


def _id_coordinate(cube: Any, dim: str, source: Source, request: Request) -> str | None:
    if source.id_column and source.id_column not in cube.coords:
        raise InputError(f"There is no coordinate {source.id_column!r}. There are: {listed(cube.coords)}.")
    return next((name for name in (_id_name(source, request), "id", dim) if name in cube.coords), None)
