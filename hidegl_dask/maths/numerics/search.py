"""Nearest anchors, searched among all of them or only among the candidates of each row's coarse cell."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.numerics.compiled import plain
from hidegl_dask.maths.numerics.nearest import search_cell
from hidegl_dask.maths.numerics.sparse import from_rows, multiply_transposed
from hidegl_dask.maths.numerics.threads import spread_over

CANDIDATES = 768
ROUGH_CANDIDATES = 256
_ANCHORS_PER_CELL = 64
_ROWS_PER_PART = 8192
_SLAB_CELLS = 2**19


@dataclass(frozen=True)
class Cells:
    """A coarse division of the space, with the anchors worth trying in each part."""

    centres: np.ndarray
    """m x r"""
    candidates: np.ndarray
    """m x (candidates per cell), the likeliest first."""

    def rough(self) -> "Cells":
        """A quicker search, for steps that a few wrong neighbours do not harm."""
        return Cells(self.centres, self.candidates[:, :ROUGH_CANDIDATES])


def divide(anchors: np.ndarray, candidates: int = CANDIDATES) -> Cells | None:
    """Cells for these anchors, or None where trying them all costs about the same."""
    if len(anchors) <= 2 * candidates:
        return None
    centres = anchors[::_ANCHORS_PER_CELL]
    for _ in range(3):
        centres = lloyd_step(anchors, centres)
    # An anchor matters to a cell when it is nearly as close to that cell as to its own.
    handicap = np.float32(0.8) * find_nearest(anchors, centres, 1)[1][:, 0]
    step = max(1, _SLAB_CELLS // len(anchors))
    slabs = [centres[at : at + step] for at in range(0, len(centres), step)]

    shortlists = spread_over(
        lambda slab: _smallest(squared_distances(slab, anchors) - handicap, candidates), slabs
    )
    return Cells(centres, np.vstack(shortlists))


def find_nearest(
    points: np.ndarray, anchors: np.ndarray, count: int, cells: Cells | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest anchors and its squared distances to them, nearest first. Both n x count."""
    points, anchors = plain(points, np.float32), plain(anchors, np.float32)
    nearest = np.zeros((len(points), min(count, len(anchors))), np.int32)
    distances = np.zeros(nearest.shape, np.float32)
    if cells is None or 2 * count > cells.candidates.shape[1]:
        everything = np.arange(len(anchors), dtype=np.int32)
        starts = range(0, len(points), _ROWS_PER_PART)
        groups = [(np.arange(at, min(at + _ROWS_PER_PART, len(points))), everything) for at in starts]
    else:
        groups = [(rows, cells.candidates[cell].copy()) for cell, rows in _group_by_cell(points, cells)]
    spread_over(lambda group: search_cell(points, group[0], anchors, group[1], nearest, distances), groups)
    return nearest, distances


def lloyd_step(points: np.ndarray, centres: np.ndarray, cells: Cells | None = None) -> np.ndarray:
    """Move each centre to the mean of the points nearest to it. A centre with none stays."""
    owner, _ = find_nearest(points, centres, 1, cells)
    sums = multiply_transposed(from_rows(owner, np.ones(owner.shape, np.float32), len(centres)), points)
    sizes = np.bincount(owner[:, 0], minlength=len(centres))[:, None]
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), centres).astype(np.float32)


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """|left_i - right_j|² for all pairs."""
    squares = (-2 * left) @ right.T
    squares += squared_lengths(left)[:, None]
    squares += squared_lengths(right)
    return np.maximum(squares, 0, out=squares)


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ir,ir->i", rows, rows)


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of each row's `count` smallest values, in order."""
    places = np.argpartition(values, count)[:, :count]
    order = np.take_along_axis(values, places, axis=1).argsort(axis=1, kind="stable")
    return np.take_along_axis(places, order, axis=1).astype(np.int32)


def _group_by_cell(points: np.ndarray, cells: Cells) -> list[tuple[int, np.ndarray]]:
    cell = find_nearest(points, cells.centres, 1)[0][:, 0]
    # NumPy sorts 16-bit keys by radix.
    order = np.argsort(cell.astype(np.uint16), kind="stable")
    sizes = np.bincount(cell)
    ends = sizes.cumsum()
    return [(used, order[ends[used] - sizes[used] : ends[used]]) for used in np.flatnonzero(sizes).tolist()]
