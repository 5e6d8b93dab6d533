"""Dask arrays, whatever their chunks."""

import sys
from collections.abc import Sequence
from functools import partial
from itertools import product
from math import ceil, prod
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from scipy.sparse import issparse

from hidegl_dask.passes import partition
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading.features import blocks
from hidegl_dask.reading.features.arrays import PLAIN_ARRAY
from hidegl_dask.reading.features.blocks import Features, Request
from hidegl_dask.reading.formats import reader
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.storage.source import Source

Tiles = tuple[tuple[int, ...], ...]


def open_dask(source: Source, request: Request) -> Features:
    if hasattr(source.data, "loc"):
        return reader("features.frames:open_dask_frame")(source, request)
    source.refuse(*PLAIN_ARRAY)
    return open_lazy_matrix(source.data, request)


def open_lazy_matrix(array: Any, request: Request) -> Features:
    from dask.array.utils import meta_from_array

    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    blocks.check_matrix(array.shape, array.dtype)
    if issparse(meta_from_array(array)):
        return reader("features.sparse:open_lazy_sparse")(array, request)
    return open_tiled(array, 1, request.nodata, request.block_bytes)[0]


def open_tiled(
    array: Any, row_axes: int, nodata: Sequence[float], block_bytes: int
) -> tuple[Features, Tiles]:
    """A Dask or NumPy array whose first `row_axes` axes are rows, and the rest features."""
    width = prod(array.shape[row_axes:])
    row_bytes = width * array.dtype.itemsize
    limit = partition.rows_per_block(row_bytes, block_bytes)
    in_memory = isinstance(array, np.ndarray)
    chunks = [(1,) * size for size in array.shape] if in_memory else array.chunks
    aligned = tuple(partition.merge_tiles(chunks[:row_axes], limit))
    excess = prod(map(max, aligned)) * row_bytes / (blocks.MAX_BLOCKS_PER_LOAD * block_bytes)
    # Cutting across chunks saves memory only where several of them lie side by side.
    tiles = _strips(aligned, min(ceil(excess), prod(map(len, chunks[row_axes:]))))
    load_sizes = [prod(shape) for shape in product(*tiles)]
    index = RowIndex(partition.block_sizes(load_sizes, limit), lazy=not in_memory)
    flatten = partial(_flatten, width=width, nodata=nodata)

    def make_blocks() -> list[Delayed]:
        if in_memory or (tiles != aligned and not _is_on_cluster(array)):
            boxes = product(*([slice(*span) for span in partition.spans(sizes)] for sizes in tiles))
            loads = [sealed("read", flatten, array[box]) for box in boxes]
        else:
            tiled = array.rechunk((*tiles, *array.shape[row_axes:]), method="tasks", threshold=2**30)
            loads = [sealed("read", flatten, tile) for tile in tiled.to_delayed().ravel()]
        return blocks.cut(loads, load_sizes, index.sizes)

    return Features(index, blocks.unnamed(width), make_blocks, 3 * max(load_sizes) * row_bytes), tiles


def _strips(tiles: Tiles, count: int) -> Tiles:
    """Cut the tiles into `count` strips along their longest side."""
    axis = int(np.argmax([max(sizes) for sizes in tiles]))
    cut = partition.block_sizes(tiles[axis], ceil(max(tiles[axis]) / count))
    return (*tiles[:axis], cut, *tiles[axis + 1 :])


def _is_on_cluster(array: Any) -> bool:
    return "distributed" in sys.modules and bool(sys.modules["distributed"].futures_of(array))


def _flatten(tile: Any, width: int, nodata: Sequence[float]) -> np.ndarray:
    if dask.is_dask_collection(tile):  # a strip: computed here, its tall chunks are not kept for the next
        tile = tile.compute(scheduler=dask.get)
    return blocks.as_block(tile, nodata).reshape(-1, width)
