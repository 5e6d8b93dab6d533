"""Finding the features, or the labels, in a Zarr store: a bare array, a group, a cube or an atlas."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from hidegl_dask.errors import InputError
from hidegl_dask.reading import atlases
from hidegl_dask.reading.features import Features
from hidegl_dask.reading.location import Location
from hidegl_dask.reading.source import Source, listed, option
from hidegl_dask.reading.zarr_arrays import open_zarr_array
from hidegl_dask.reading.zarr_chunks import dimensions_of, lazy_array, location_of


def open_zarr(
    source: Source, block_bytes: int, raster: Callable[[], Any], row_dims: tuple[str, ...]
) -> Features:
    top, key, root = _open_store(source)
    find = partial(_features, top, root, replace(source, key=key), block_bytes, raster, row_dims)
    return root.attempt(find) if root else find()


def open_zarr_labels(source: Source) -> Any:
    """A lazy array or raster, or for an atlas a series indexed by id."""
    top, key, root = _open_store(source)
    return root.attempt(partial(_labels, top, key, root)) if root else _labels(top, key, root)


def _features(
    top: Any,
    root: Location | None,
    source: Source,
    block_bytes: int,
    raster: Callable[[], Any],
    row_dims: tuple[str, ...],
) -> Features:
    if atlases.is_atlas(top):
        return atlases.open_atlas(top, root, source, block_bytes)
    node, group, arrays = _look_up(top, source.key or "", root)
    is_bare_matrix = not isinstance(group, zarr.Group) and node.ndim == 2 and not source.feature_dim
    if any(dimensions_of(array) for name, array in arrays.items() if "/" not in name) and not is_bare_matrix:
        from hidegl_dask.reading.zarr_cubes import open_zarr_cube

        chosen = replace(source, key=None if node is group else node.basename)
        return open_zarr_cube(group, root, chosen, block_bytes, raster(), row_dims)
    if isinstance(node, zarr.Group):
        matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in "biuf"]
        inner = sorted({name.rpartition("/")[0] for name in arrays if dimensions_of(arrays[name])})
        only = replace(source, key=_join(source.key, _only(inner or matrices, root)))
        return _features(top, root, only, block_bytes, raster, row_dims)
    return open_zarr_array(node, root, source, block_bytes, _ids(group, source, root))


def _labels(top: Any, key: str, root: Location | None) -> Any:
    if atlases.is_atlas(top):
        return atlases.annotations(top, root, key)
    node, group, arrays = _look_up(top, key, root)
    if any(dimensions_of(array) for name, array in arrays.items() if "/" not in name):
        from hidegl_dask.reading.zarr_cubes import open_dataset

        dataset = open_dataset(group, root)
        return dataset if node is group else dataset[node.basename]
    if len(arrays) != 1:
        raise InputError(f"Which of {listed(arrays)} holds the labels? Add it to the path: {root}/NAME.")
    return lazy_array(arrays.popitem()[1], root)


def _look_up(top: Any, key: str, root: Location | None) -> tuple[Any, Any, dict[str, Any]]:
    """The array or group at `key`, the group that it is or is in, and the arrays that it offers."""
    if "hidegl_format" in top.attrs:
        raise InputError(f"{root} is a saved {top.attrs['hidegl_format']}, which is not an input.")
    node = _member(top, key, root)
    group = node if isinstance(node, zarr.Group) else _member(top, key.rpartition("/")[0], root)
    return node, group, _arrays(node)


def column_reader(source: Source) -> tuple[list[str], Callable[[str, np.ndarray], np.ndarray]]:
    top, _, root = _open_store(source)
    names = atlases.obs_columns(top) if atlases.is_atlas(top) else []
    return names, lambda name, rows: atlases.read_column(top["obs"][name], root, rows)


def _open_store(source: Source) -> tuple[Any, str, Location | None]:
    """The outermost group, the path within it, and its place: ids and coordinates lie beside an array."""
    root, inner = (source.locate(), "") if source.is_path else (location_of(source.data), source.data.path)
    if not source.is_path:
        top = source.data
        if inner:
            top = zarr.open(root.zarr_store() if root else top.store, mode="r")
        return top, _join(inner, source.key), root
    assert root is not None
    while root.is_in_archive or _is_group(root.parent):
        root, inner = root.parent, _join(root.name, inner)
    store = root.attempt(root.zarr_store)
    # The summary of a store's metadata can be stale, and fails whole on one array of an unknown type.
    options: dict[str, Any] = {"use_consolidated": False} if root.is_local else {}
    return root.attempt(lambda: zarr.open(store, mode="r", **options)), _join(inner, source.key), root


def _is_group(folder: Location) -> bool:
    if not folder.is_local and ".zarr" not in str(folder):  # the user may have no right to look there
        return False
    return folder.url != folder.parent.url and any((folder / n).exists() for n in ("zarr.json", ".zgroup"))


def _join(*names: str | None) -> str:
    return "/".join(name.strip("/") for name in names if name)


def _member(top: Any, key: str, root: Location | None) -> Any:
    if not key:
        return top
    if isinstance(top, zarr.Group) and key in top:
        return top[key]
    held = listed(_arrays(top)) if isinstance(top, zarr.Group) else "one array, which needs no key"
    raise InputError(f"{root or 'The store'} has no {key!r}. It holds: {held}.")


def _arrays(node: Any) -> dict[str, Any]:
    """The arrays of a group; failing any, those of the groups within."""
    if not isinstance(node, zarr.Group):
        return {"": node}
    members: dict[str, Any] = dict(node.arrays()) or dict(node.members(max_depth=None))
    return {name: members[name] for name in sorted(members) if isinstance(members[name], zarr.Array)}


def _only(names: list[str], root: Location | None) -> str:
    if len(names) != 1:
        choice = f": {listed(names)}. Choose one with {option('key')}" if names else ""
        raise InputError(f"{root or 'The store'} holds {len(names)} candidates for the features{choice}.")
    return names[0]


def _ids(group: Any, source: Source, root: Location | None) -> Any:
    if source.id_column:
        return _member(group, source.id_column, root)
    names = [name for name in ("id", "ids") if isinstance(group, zarr.Group) and name in group]
    return group[names[0]] if names else None
