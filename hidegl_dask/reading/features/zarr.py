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
from hidegl_dask.reading.atlas import atlas_around, find_atlas
from hidegl_dask.reading.features import blocks
from hidegl_dask.reading.features.blocks import Features, Request
from hidegl_dask.reading.formats import reader
from hidegl_dask.reading.zarr_store import Node, with_node
from hidegl_dask.storage.row_index import RowIndex, as_ids
from hidegl_dask.storage.source import Source, listed, option


def open_zarr(source: Source, request: Request) -> Features:
    return with_node(source, partial(_open, source, request, source.key))


def _open(source: Source, request: Request, key: str | None, start: Node) -> Features:
    atlas, within = find_atlas(start, key)
    if atlas:
        # MuData keeps an atlas for each modality, beside any embedding of them all.
        if within in ("", "mod") and (mod := atlas.get("mod")) and (within or not atlas["obsm"].members):
            return _open(source, request, _only(mod, list(mod.members)), mod)
        return reader("features.atlases:open_stored_atlas")(atlas, replace(source, key=within), request)
    node = start[key or ""]
    is_bare_matrix = not (node.is_group or node.parent or source.feature_dim) and node.item.ndim == 2
    if node.is_xarray and not is_bare_matrix:
        return reader("features.cubes:open_stored_cube")(node, source, request)
    if node.is_group:
        return _open(source, request, _only_candidate(node, request.fitted.chosen.get("array")), node)
    source.refuse("an array without named dimensions", "columns", "feature_dim")
    features = open_stored_matrix(node, request, _ids_beside(node.parent, source, request))
    return replace(features, chosen={**features.chosen, "array": node.item.basename})


def _only_candidate(group: Node, fitted: str | None) -> str:
    """A matrix, or the group of a cube or an atlas."""
    arrays = group.arrays()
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

    def make_blocks() -> list[Delayed]:
        loads = [sealed("read", _read, stored.rows(*span), convert) for span in partition.spans(load_sizes)]
        return blocks.cut(loads, load_sizes, sizes)

    slow = f"Chunks of {array.chunks} are decoded several times. Chunks of whole rows would be read faster."
    features = Features(
        RowIndex(sizes),
        blocks.unnamed(width),
        make_blocks,
        task_bytes=max(load_sizes) * row_bytes + chunk_rows * chunk_width * array.dtype.itemsize,
        store=node.root,
        files=(stored.snapshot,) if stored.snapshot else (),
        chosen=chosen,
        remarks=(slow,) if load_sizes != aligned else (),
        inspect=lambda: stored.missing_chunks(feature_axes=(1,)),
    )
    return with_ids(features, ids, request, blocks.id_bytes(some_ids))


def with_ids(features: Features, ids: Any, request: Request, id_bytes: int = 256) -> Features:
    """The ids may be in memory, or a stored array, which the workers read."""
    sizes = features.index.sizes
    if not isinstance(ids, Node):
        return replace(features, index=replace(features.index, **blocks.held_ids(ids, sizes)))
    if ids.is_group or ids.item.shape != (sum(sizes),):
        raise InputError(f"{ids} does not hold one id for each of the {sum(sizes):,} rows.")
    # Blocks that lie in one tall chunk of ids share a load.
    shared = min((ids.item.chunks or (1,))[0], request.load_bytes // 4 // id_bytes)
    load_sizes = partition.merge(sizes, shared)
    loads = [sealed("ids", _read, ids.stored.rows(*span), as_ids) for span in partition.spans(load_sizes)]
    parts, name = tuple(blocks.cut(loads, load_sizes, sizes)), ids.item.name.rpartition("/")[2]
    dtype = as_ids(np.empty(0, ids.item.dtype)).dtype.name
    index = replace(features.index, ids=parts, id_dtype=dtype, id_name=name)
    files = dict.fromkeys(filter(None, (*features.files, ids.stored.snapshot)))
    return replace(features, index=index, files=tuple(files))


def _read(rows: Callable[[], np.ndarray], convert: Callable) -> np.ndarray:
    return convert(rows())


def _as_block(
    nodata: tuple[float, ...], attrs: dict[str, Any], unpack: bool, values: np.ndarray
) -> np.ndarray:
    if not (unpack and cf.packing(attrs)):
        return blocks.as_block(values, (*nodata, *cf.declared_no_data(attrs)))
    import xarray as xr

    return blocks.as_block(cf.decoded(xr.DataArray(values, attrs=attrs), nodata).data)
