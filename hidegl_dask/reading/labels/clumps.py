"""Clumps of labels in a scene: the pixels of one polygon, and pixels of one class that touch."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hidegl_dask.passes.windows import map_axes
from hidegl_dask.storage.row_index import RowIndex

MOST_PER_CLUMP = 256
MOST_PIXELS = 200_000
_FEWEST_PER_CLUMP = 16


def most_per_clump(sizes: np.ndarray) -> int:
    """How many pixels of a clump are kept, so that a large one cannot outvote the usual ones."""
    usual = np.quantile(sizes, 0.5, method="lower") if len(sizes) else 1
    return max(
        1, min(int(np.clip(3 * usual, _FEWEST_PER_CLUMP, MOST_PER_CLUMP)), MOST_PIXELS // max(1, len(sizes)))
    )


def map_clumps(rows: np.ndarray, codes: np.ndarray, shapes: np.ndarray, index: RowIndex) -> np.ndarray | None:
    """A number from 0 for each labelled row, or None if the rows are not pixels. `shapes` is -1 for none."""
    if (axes := map_axes(index.dims)) is None or len(rows) == 0:
        return None
    drawn = np.flatnonzero(shapes >= 0)
    links = [np.stack([drawn, len(rows) + shapes[drawn]])]
    links += _touching(
        np.array(np.unravel_index(index.positions(rows), index.shape)), codes, axes, index.shape
    )
    ends = np.concatenate(links, axis=1)
    size = len(rows) + shapes.max() + 1
    clumps = connected_components(
        coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (size, size)), False
    )[1]
    return np.unique(clumps[: len(rows)], return_inverse=True)[1]


def _touching(
    cells: np.ndarray, codes: np.ndarray, axes: tuple[int, int], shape: tuple[int, ...]
) -> list[np.ndarray]:
    """Pairs of these cells that have one class and share a side or a corner, as arrays of 2 x pairs."""
    padded = np.add(shape, 2)
    places = np.ravel_multi_index(tuple(cells + 1), padded)
    order, pairs = np.argsort(places), []
    down, right = (int(padded[axis + 1 :].prod()) for axis in axes)
    for step in (right, down - right, down, down + right):
        other = order[np.searchsorted(places, places + step, sorter=order) % len(order)]
        same = np.flatnonzero((places[other] == places + step) & (codes[other] == codes))
        pairs.append(np.stack([same, other[same]]))
    return pairs
