"""Regrouping the blocks of a result into the boxes that are stored, so that each box has one writer."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.passes.partition import grouped, regular, spans
from hidegl_dask.passes.tasks import sealed, task
from hidegl_dask.storage.row_index import RowIndex

BOX_ROWS = 2**18

Box = tuple[slice, ...]
Columns = dict[str, np.ndarray]


class _Overlap(NamedTuple):
    """Where a tile and a box meet, along one axis."""

    tile: int
    of_tile: slice
    of_box: slice


def slab_shape(shape: Sequence[int], scale: int = 1) -> tuple[int, ...]:
    """The largest box of at most `scale` x BOX_ROWS cells that is one run of `shape` in C order."""
    rows = scale * BOX_ROWS
    return tuple(min(size, max(1, rows // prod(shape[axis + 1 :]))) for axis, size in enumerate(shape))


def boxes(
    index: RowIndex, blocks: Sequence[Delayed], shape: Sequence[int], with_ids: bool
) -> Iterator[tuple[Box, Delayed]]:
    """Each box of a regular grid, in C order, with the task that gives its columns in that shape."""
    if with_ids and index.ids is not None:
        blocks = [task(_with_ids, block, ids) for block, ids in zip(blocks, index.ids, strict=True)]
    tiles = _tiles(index, blocks)
    overlaps = [_overlaps(sizes, step) for sizes, step in zip(index.tiles, shape, strict=True)]
    for sides in product(*overlaps):
        box = tuple(side for side, _ in sides)
        meetings = list(product(*(parts for _, parts in sides)))
        sources = [tuple(part.of_tile for part in parts) for parts in meetings]
        targets = [tuple(part.of_box for part in parts) for parts in meetings]
        assemble = partial(_assemble, tuple(side.stop - side.start for side in box), sources, targets)
        needed = [tiles[tuple(part.tile for part in parts)] for parts in meetings]
        yield box, sealed("assemble", assemble, *needed)


def _tiles(index: RowIndex, blocks: Sequence[Delayed]) -> dict[tuple[int, ...], Delayed]:
    shapes = index.tile_shapes()
    runs = grouped(blocks, index.sizes, map(prod, shapes))
    return {
        place: sealed("tile", _join, shape, *run)
        for place, shape, run in zip(np.ndindex(*map(len, index.tiles)), shapes, runs, strict=True)
    }


def _overlaps(tile_sizes: Sequence[int], step: int) -> list[tuple[slice, list[_Overlap]]]:
    """Along one axis: each box, and the tiles that it meets."""
    tiles, ends, found = spans(tile_sizes), np.cumsum(tile_sizes), []
    for start, stop in spans(regular(int(ends[-1]), step)):
        parts = []
        for tile in range(np.searchsorted(ends, start, side="right"), np.searchsorted(ends, stop) + 1):
            first, last = tiles[tile]
            low, high = max(start, first), min(stop, last)
            parts.append(_Overlap(tile, slice(low - first, high - first), slice(low - start, high - start)))
        found.append((slice(start, stop), parts))
    return found


def _with_ids(block: Columns, ids: np.ndarray) -> Columns:
    return {"id": ids, **block}


def _join(shape: tuple[int, ...], *blocks: Columns) -> Columns:
    return {name: np.concatenate([block[name] for block in blocks]).reshape(shape) for name in blocks[0]}


def _assemble(
    shape: tuple[int, ...], sources: Sequence[Box], targets: Sequence[Box], *tiles: Columns
) -> Columns:
    box = {name: np.empty(shape, values.dtype) for name, values in tiles[0].items()}
    for tile, source, target in zip(tiles, sources, targets, strict=True):
        for name, values in tile.items():
            box[name][target] = values[source]
    return box
