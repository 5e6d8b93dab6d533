"""A 2-D Zarr array, with perhaps a second array of ids."""

from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes import partition
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading import blocks
from hidegl_dask.reading.arrays import check_matrix, no_data_values
from hidegl_dask.reading.features import Features
from hidegl_dask.reading.ids import as_ids, ids_dtype
from hidegl_dask.reading.index import RowIndex
from hidegl_dask.reading.location import Location
from hidegl_dask.reading.source import Source
from hidegl_dask.reading.zarr_chunks import StoredArray, missing_chunk_notes


def open_zarr_array(
    array: Any, root: Location | None, source: Source, block_bytes: int, ids: Any = None
) -> Features:
    source.refuse("an array without named dimensions", "columns", "feature_dim")
    check_matrix(array.shape, array.dtype)
    (n_rows, width), (chunk_rows, chunk_width) = array.shape, array.chunks
    row_bytes = width * array.dtype.itemsize
    limit = partition.rows_per_block(row_bytes, block_bytes)
    # A load may always be as large as one chunk, which has to be decoded whole.
    most = max(blocks.MAX_BLOCKS_PER_LOAD * block_bytes // row_bytes, -(-chunk_rows * chunk_width // width))
    aligned = partition.regular(n_rows, max(1, limit // chunk_rows) * chunk_rows)
    load_sizes = partition.block_sizes(aligned, most)
    sizes = partition.block_sizes(load_sizes, limit)
    stored, nodata = StoredArray(array, root), no_data_values(source, array.attrs)

    def make_blocks() -> list[Delayed]:
        loads = [sealed("read", _read_rows, stored, *span, nodata) for span in partition.spans(load_sizes)]
        return blocks.cut(loads, load_sizes, sizes)

    slow = f"Chunks of {array.chunks} are decoded several times. Chunks of whole rows would be read faster."
    return Features(
        RowIndex(sizes, **_stored_ids(ids, root, sizes)),
        width,
        make_blocks,
        task_bytes=max(load_sizes) * row_bytes + chunk_rows * chunk_width * array.dtype.itemsize,
        store=root,
        members=(array.path,) if ids is None else (array.path, ids.path),
        remarks=(slow,) if load_sizes != aligned else (),
        inspect=lambda listing: missing_chunk_notes(array, listing, feature_axes=(1,)),
    )


def _stored_ids(ids: Any, root: Location | None, sizes: tuple[int, ...]) -> dict[str, Any]:
    if ids is None:
        return {}
    if ids.shape != (sum(sizes),):
        raise InputError(f"The ids in {ids.path} have shape {ids.shape}, but there are {sum(sizes):,} rows.")
    stored = StoredArray(ids, root)
    # Blocks that lie in one tall chunk of ids share a load.
    load_sizes = partition.merge(sizes, ids.chunks[0])
    loads = [sealed("ids", _read_ids, stored, *span) for span in partition.spans(load_sizes)]
    return {"ids": tuple(blocks.cut(loads, load_sizes, sizes)), "id_dtype": ids_dtype(ids.dtype)}


def _read_rows(array: StoredArray, start: int, stop: int, nodata: tuple[float, ...]) -> np.ndarray:
    return blocks.as_block(array[start:stop], nodata)


def _read_ids(array: StoredArray, start: int, stop: int) -> np.ndarray:
    return as_ids(array[start:stop])
