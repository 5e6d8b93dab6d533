"""Arithmetic on the sizes of consecutive runs of rows: chunks, loads, blocks and batches."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import TypeVar

import numpy as np

T = TypeVar("T")

BLOCK_BYTES = 32 * 2**20
USUAL_BLOCK_ROWS = 65_536
# Narrow rows grow in the pipeline, so they count as this wide once a block has the usual number.
_LEAST_ROW_BYTES = 512


def rows_per_block(row_bytes: int, block_bytes: int) -> int:
    most = max(USUAL_BLOCK_ROWS, block_bytes // _LEAST_ROW_BYTES)
    return max(1, min(most, block_bytes // row_bytes))


def spans(sizes: Iterable[int]) -> list[tuple[int, int]]:
    """The (start, stop) of consecutive runs of these sizes."""
    return list(pairwise(accumulate(sizes, initial=0)))


def regular(total: int, step: int) -> tuple[int, ...]:
    return (step,) * (total // step) + ((total % step,) if total % step else ())


def split(total: int, limit: int) -> tuple[int, ...]:
    """The fewest near-equal sizes, none over `limit`, that sum to `total`."""
    count = -(-total // limit)
    size, larger = divmod(total, count)
    return (size + 1,) * larger + (size,) * (count - larger)


def merge(chunks: Iterable[int], limit: int) -> tuple[int, ...]:
    """Sums of neighbouring chunks, none empty, and over `limit` only where one chunk is."""
    loads: list[int] = []
    for size in filter(None, chunks):
        if loads and loads[-1] + size <= limit:
            loads[-1] += size
        else:
            loads.append(int(size))
    return tuple(loads)


def merge_tiles(chunks: Sequence[Sequence[int]], limit: int) -> list[tuple[int, ...]]:
    """`merge` for a grid of chunks: tiles grow along the last axis first."""
    tiles = [merge(sizes, 1) for sizes in chunks]
    for axis in reversed(range(len(tiles))):
        across = prod(max(sizes) for other, sizes in enumerate(tiles) if other != axis)
        tiles[axis] = merge(tiles[axis], limit // across)
    return tiles


def grouped(items: Sequence[T], sizes: Iterable[int], totals: Iterable[int]) -> list[Sequence[T]]:
    """Runs of `items`, whose `sizes` add up to each of `totals`."""
    ends = np.searchsorted(list(accumulate(sizes)), list(accumulate(totals))) + 1
    return [items[start:stop] for start, stop in pairwise([0, *ends])]


def block_sizes(load_sizes: Iterable[int], limit: int) -> tuple[int, ...]:
    return tuple(size for load in load_sizes for size in split(load, limit))
