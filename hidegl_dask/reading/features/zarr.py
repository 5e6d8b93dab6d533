"""The features in a Zarr store: a matrix with perhaps its ids, a cube or an atlas."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes import partition
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading import cf
from hidegl_dask.reading.atlas import atlas_around, path_within
from hidegl_dask.reading.features import blocks
from hidegl_dask.reading.features.blocks import Features, Request
from hidegl_dask.reading.formats import reader
from hidegl_dask.reading.zarr_store import Node, with_node
from hidegl_dask.storage.row_index import RowIndex, as_ids
from hidegl_dask.storage.source import Source, listed, option


def open_zarr(source: Source, request: Request) -> Features:
    return with_node(source, partial(_open, source, request, source.key))


def _open(source: Source, request: Request, key: str | None, start: Node) -> Features:
    node = (start.get(key) if key else None) or start
    if atlas := atlas_around(node):
        within = path_within(atlas, node, key if node is start else None)
        # MuData keeps an atlas for each modality, beside any embedding of them all.
        if within in ("", "mod") and (mod := atlas.get("mod")) and (within or not atlas["obsm"].members):
            return _open(source, request, _only(mod, list(mod.members)), mod)
        return reader("features.atlases:open_stored_atlas")(atlas, replace(source, key=within), request)
    node = start[key or ""]
    group, arrays = (node, node.arrays()) if node.is_group else (node.parent, {"": node})
    is_bare_matrix = group is None and node.item.ndim == 2 and not source.feature_dim
    if any(array.dims for name, array in arrays.items() if "/" not in name) and not is_bare_matrix:
        return reader("features.cubes:open_stored_cube")(node, source, request)
    if node.is_group:
        only = _only_candidate(node, arrays, request.fitted.chosen.get("array"))
        return _open(source, request, only, node)
    source.refuse("an array without named dimensions", "columns", "feature_dim")
    features = open_stored_matrix(node, request, _ids_beside(group, source, request))
    return replace(features, chosen={**features.chosen, "array": node.item.basename})


def _only_candidate(group: Node, arrays: dict[str, Node], fitted: str | None) -> str:
    """A matrix, or the group of a cube or an atlas."""
    atlases = {
        name.partition("/obs/")[0] for name in arrays if "/obs/" in name and atlas_around(arrays[name])
    }
    cubes = {name.rpartition("/")[0] for name, array in arrays.items() if array.dims}
    matrices = [name for name, a in arrays.items() if a.item.ndim == 2 and a.item.dtype.kind in "biuf"]
    return _only(group, [fitted] if fitted in matrices else sorted(atlases | cubes) or matrices)


def _only(group: Node, names: list[Any]) -> str:
    if len(names) != 1:
        choice = f": {listed(names)}. Choose one with {option('key')}" if names else ""
        raise InputError(f"{group} holds {len(names)} candidates for the features{choice}.")
    return str(names[0])


def _ids_beside(group: Node | None, source: Source, request: Request) -> Node | None:
    if source.id_column:
        if group is None:
            source.refuse("a lone array", "id_column")
        return group and group[source.id_column]
    names = (request.fitted.chosen.get("id", "id"), "id", "ids")
    return group and next(filter(None, map(group.get, dict.fromkeys(names))), None)


def open_stored_matrix(node: Node, request: Request, ids: Node | np.ndarray | None) -> Features:
    array, stored = node.item, node.stored
    blocks.check_matrix(array.shape, array.dtype)
    (n_rows, width), (chunk_rows, chunk_width) = array.shape, array.chunks
    attrs = cf.stored_attrs(node)
    unpack, chosen = blocks.unpacking(request, [(array.dtype, attrs)])
    convert = partial(_as_block, request.nodata, attrs, unpack)
    row_bytes = width * convert(np.zeros((1, 1), array.dtype)).itemsize
    some_ids = ids.stored.rows(0, 1024)() if isinstance(ids, Node) and ids.item.ndim == 1 else ()
    limit = request.block_rows(row_bytes, some_ids)
    # A load may always be as large as one chunk, which has to be decoded whole.
    most = blocks.MAX_BLOCKS_PER_LOAD * request.block_bytes // row_bytes
    aligned = partition.regular(n_rows, max(1, limit // chunk_rows) * chunk_rows)
    load_sizes = partition.block_sizes(aligned, max(most, -(-chunk_rows * chunk_width // width)))
    sizes = partition.block_sizes(load_sizes, limit)

    def load(name: str, node: Node, load_sizes: tuple[int, ...], convert: Callable) -> list[Delayed]:
        loads = [
            sealed(name, _read, node.stored.rows(*span), convert) for span in partition.spans(load_sizes)
        ]
        return blocks.cut(loads, load_sizes, sizes)

    index, snapshots = RowIndex(sizes), [stored.snapshot]
    if isinstance(ids, Node):
        if ids.is_group or ids.item.shape != (n_rows,):
            raise InputError(f"{ids} does not hold one id for each of the {n_rows:,} rows.")
        # Blocks that lie in one tall chunk of ids share a load.
        shared = min(ids.item.chunks[0], request.load_bytes // 4 // blocks.id_bytes(some_ids))
        parts = tuple(load("ids", ids, partition.merge(sizes, shared), as_ids))
        index = RowIndex(sizes, parts, as_ids(some_ids).dtype.name, id_name=ids.item.basename)
        snapshots.append(ids.stored.snapshot)
    elif ids is not None:
        index = RowIndex(sizes, **blocks.held_ids(ids, sizes))
    slow = f"Chunks of {array.chunks} are decoded several times. Chunks of whole rows would be read faster."
    return Features(
        index,
        blocks.unnamed(width),
        lambda: load("read", node, load_sizes, convert),
        task_bytes=max(load_sizes) * row_bytes + chunk_rows * chunk_width * array.dtype.itemsize,
        store=node.root,
        files=tuple(filter(None, snapshots)),
        chosen=chosen,
        remarks=(slow,) if load_sizes != aligned else (),
        inspect=lambda: stored.missing_chunks(feature_axes=(1,)),
    )


def _read(rows: Callable[[], np.ndarray], convert: Callable) -> np.ndarray:
    return convert(rows())


def _as_block(
    nodata: tuple[float, ...], attrs: dict[str, Any], unpack: bool, values: np.ndarray
) -> np.ndarray:
    if not (unpack and cf.packing(attrs)):
        return blocks.as_block(values, (*nodata, *cf.declared_no_data(attrs)))
    import xarray as xr

    return blocks.as_block(cf.decoded(xr.DataArray(values, attrs=attrs), nodata).data)
