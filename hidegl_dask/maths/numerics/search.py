"""Nearest anchors, searched among all of them or only among the candidates of each row's coarse cell."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.numerics.compiled import plain
from hidegl_dask.maths.numerics.nearest import search_groups
from hidegl_dask.maths.numerics.pruning import largest_places
from hidegl_dask.maths.numerics.sparse import from_rows, multiply
from hidegl_dask.maths.numerics.threads import spread, spread_over

CANDIDATES = 768
ROUGH_CANDIDATES = 256
_CENTRE_COORDINATES = 2**15
"""Every row is measured against all the centres, so many wide anchors get larger cells."""
_ANCHORS_PER_CELL = 64, 128
"""The fewest and the most."""
_RIM, _FAR_OUT = 1.25, 4
"""In multiples of the usual squared distance of a cell's anchors from its centre."""
_RECALL = 0.995
_PROBES = 512
_MOST_CANDIDATES = 1536
_MOST_PRODUCTS = CANDIDATES * 128
_PAIRS_PER_THREAD = 500_000
_ROWS_PER_ROUNDING = 32
_SLAB_CELLS = 2**20


@dataclass(frozen=True)
class Cells:
    """A coarse division of the space, with the anchors worth trying in each part."""

    centres: np.ndarray
    """m x r"""
    candidates: np.ndarray
    """m x (candidates per cell), the likeliest first."""

    def rough(self) -> "Cells":
        """A quicker search, for steps that a few wrong neighbours do not harm."""
        return Cells(self.centres, self.candidates[:, : max(ROUGH_CANDIDATES, self.candidates.shape[1] // 2)])


def divide(anchors: np.ndarray, candidates: int = CANDIDATES) -> Cells | None:
    """Cells for these anchors, or None where trying them all costs about the same."""
    if len(anchors) <= 2 * candidates:
        return None
    centres = anchors[:: int(np.clip(anchors.size // _CENTRE_COORDINATES, *_ANCHORS_PER_CELL))]
    for _ in range(3):
        centres = lloyd_step(anchors, centres)
    merits = _merits(anchors, centres)

    def shortlist(slab: np.ndarray) -> np.ndarray:
        scores = (2 * slab) @ anchors.T
        scores += merits
        return largest_places(scores, candidates)

    step = max(1, _SLAB_CELLS // len(anchors))
    slabs = [centres[at : at + step] for at in range(0, len(centres), step)]
    return Cells(centres, np.vstack(spread_over(shortlist, slabs)))


def _merits(anchors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """An anchor matters to a cell when it is nearly as close to that cell as to its own.

    Those at a cell's rim matter less, but one that lies far out is all that the rows there have.
    """
    own, squares = (found[:, 0] for found in find_nearest(anchors, centres, 1))
    usual = np.exp(np.bincount(own, np.log(squares + 1e-30)) / np.bincount(own).clip(1))[own]
    usual = np.minimum(usual, _FAR_OUT * np.median(squares))
    rim = np.minimum(squares, _RIM * usual, dtype=np.float32) * (squares < _FAR_OUT * usual)
    return squares - np.float32(0.2) * rim - squared_lengths(anchors)


def divide_for(anchors: np.ndarray, count: int) -> Cells | None:
    """Cells with as many candidates as it takes to find nearly all of an anchor's `count` nearest.

    Tight clusters need few, and rows that spread evenly in many directions need many.
    """
    most = int(np.clip(_MOST_PRODUCTS // anchors.shape[1], CANDIDATES, _MOST_CANDIDATES))
    if (cells := divide(anchors, most if len(anchors) > 2 * most else CANDIDATES)) is None:
        return None
    # At random, since evenly spaced anchors are the ones that began the cells.
    probes = np.random.default_rng(0).choice(anchors, _PROBES, replace=False)
    listed = cells.candidates[find_nearest(probes, cells.centres, 1)[0][:, 0]]
    found = find_nearest(probes, anchors, count, cells)[0]
    places = [(listed == column[:, None]).argmax(axis=1) for column in found.T]
    width = max(int(np.quantile(places, _RECALL)) + 1, CANDIDATES // 2)
    return Cells(cells.centres, cells.candidates[:, :width].copy())


def find_nearest(
    points: np.ndarray, anchors: np.ndarray, count: int, cells: Cells | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest anchors and its squared distances to them, nearest first. Both n x count."""
    points, anchors = plain(points, np.float32), plain(anchors, np.float32)
    nearest = np.empty((len(points), min(count, len(anchors))), np.int32)
    distances = np.empty(nearest.shape, np.float32)
    if not nearest.size:
        return nearest, distances
    if cells is None or 2 * count > cells.candidates.shape[1]:
        cells = Cells(anchors.mean(axis=0, keepdims=True), np.arange(len(anchors))[None])
        order, ends = np.arange(len(points)), np.array([0, len(points)])
    else:
        order, ends = _group_by_cell(points, cells)
    groups = plain(cells.centres, np.float32), plain(cells.candidates, np.int32)
    # Where cells have few rows, most of the work is in rounding their candidates.
    pairs = cells.candidates.shape[1] * (len(points) + _ROWS_PER_ROUNDING * (len(cells.centres) - 1))
    spread(
        lambda *part: search_groups(points, order, ends.clip(*part), anchors, *groups, nearest, distances),
        len(points),
        smallest=1 + _PAIRS_PER_THREAD * len(points) // pairs,
    )
    return nearest, distances


def lloyd_step(points: np.ndarray, centres: np.ndarray, cells: Cells | None = None) -> np.ndarray:
    """Move each centre to the mean of the points nearest to it. A centre with none stays."""
    owner, _ = find_nearest(points, centres, 1, cells)
    sizes = np.bincount(owner[:, 0], minlength=len(centres))
    shares = from_rows(owner, 1 / sizes[owner].astype(np.float32), len(centres))
    means = multiply(shares.T.tocsr(), plain(points, np.float32))
    means[sizes == 0] = centres[sizes == 0]
    return means


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """|left_i - right_j|² for all pairs."""
    squares = (-2 * left) @ right.T
    squares += squared_lengths(left)[:, None]
    squares += squared_lengths(right)
    return np.maximum(squares, 0, out=squares)


def squared_spans(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """|points[starts] - points[ends]|², in pieces that stay in the cache."""
    parts = np.array_split(np.arange(len(starts)), 1 + len(starts) * points.shape[1] // 2**17)
    return np.concatenate(
        spread_over(lambda at: squared_lengths(points.take(starts[at], 0) - points.take(ends[at], 0)), parts)
    )


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ir,ir->i", rows, rows)


def _group_by_cell(points: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the order of their cells, and where each cell's rows begin and end."""
    cell = find_nearest(points, cells.centres, 1)[0][:, 0]
    # NumPy sorts 16-bit keys by radix.
    order = np.argsort(cell.astype(np.uint16), kind="stable")
    return order, np.bincount(cell + 1, minlength=len(cells.centres) + 1).cumsum()
