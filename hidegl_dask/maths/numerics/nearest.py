"""The compiled search for each row's nearest anchors: a float32 GEMM per tile, selected while in cache."""

import numpy as np

from hidegl_dask.maths.numerics.compiled import kernel
from hidegl_dask.maths.numerics.lanes import WIDTH, count_below, load, minimum, repeat, store

_TILE_SCORES = 65_536
_PILES = 32
_FAR = np.float32(1e30)
_FAR_KEY = int(_FAR.view(np.int32))


@kernel
def search_cell(
    points: np.ndarray,
    rows: np.ndarray,
    anchors: np.ndarray,
    candidates: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
) -> None:
    """For each of `rows`, write its s nearest `candidates` and their squared distances, nearest first.

    points n x r, anchors k x r, nearest and distances n x s.
    """
    rank, count = points.shape[1], nearest.shape[1]
    width = -(-len(candidates) // _PILES) * _PILES
    height = min(len(rows), max(64, _TILE_SCORES // width))
    # Measured from an anchor nearby, so that float32 keeps the small differences.
    origin = anchors[candidates[0]]

    # [x, |x|², 1] · [-2c, 1, |c|²] = |x - c|²
    panel = np.zeros((width, rank + 2), np.float32)
    for j in range(width):
        panel[j, rank], panel[j, rank + 1] = 1, _FAR
        if j < len(candidates):
            panel[j, rank + 1] = _shift(anchors[candidates[j]], origin, np.float32(-2), panel[j])

    tile = np.zeros((height, rank + 2), np.float32)
    scores = np.zeros((height, width), np.float32)
    # Floats that are not negative sort as their bits do, and integer minima vectorise.
    keys = scores.view(np.int32)
    minima, ranks, places = (
        np.zeros(_PILES, np.int32),
        np.zeros(_PILES, np.int32),
        np.zeros(width + 1, np.int32),
    )
    for start in range(0, len(rows), height):
        size = min(height, len(rows) - start)
        for i in range(size):
            tile[i, rank] = _shift(points[rows[start + i]], origin, np.float32(1), tile[i])
            tile[i, rank + 1] = 1
        np.dot(tile[:size], panel.T, scores[:size])
        for i in range(size):
            row = rows[start + i]
            found = _shortlist(keys, i, count, minima, ranks, places)
            _rank(points[row], anchors, candidates, places[:found], nearest[row], distances[row])


@kernel
def _shift(point: np.ndarray, origin: np.ndarray, factor: np.float32, out: np.ndarray) -> np.float32:
    """Write factor · (point - origin), and return |point - origin|²."""
    square = np.float32(0)
    for f in range(len(point)):
        offset = point[f] - origin[f]
        out[f] = factor * offset
        square += offset * offset
    return square


@kernel
def _shortlist(
    keys: np.ndarray, row: int, count: int, minima: np.ndarray, ranks: np.ndarray, out: np.ndarray
) -> int:
    """Write the places of a few keys of a row that include the `count` smallest, and return how many.

    The keys are dealt into piles. The count-th smallest pile minimum bounds the count-th smallest key,
    so only the piles under that bound are read again, and nearly nothing branches on the data.
    """
    width = keys.shape[1]
    for pile in range(0, _PILES, WIDTH):
        least = load(keys, row * width + pile)
        for turn in range(_PILES, width, _PILES):
            least = minimum(least, load(keys, row * width + turn + pile))
        store(minima, pile, least)
    for pile in range(0, _PILES, WIDTH):
        own, lower = load(minima, pile), repeat(np.int32(0))
        for rival in range(_PILES):
            lower = count_below(lower, repeat(minima[rival]), own)
        store(ranks, pile, lower)
    bound, chosen = -(2**31) if count <= _PILES else _FAR_KEY - 1, 0
    for pile in range(_PILES):
        wanted = ranks[pile] < count
        bound = max(bound, minima[pile] if wanted else bound)
        ranks[np.uint32(chosen)] = pile
        chosen += wanted
    found = 0
    for pick in range(chosen):
        for place in range(np.uint32(ranks[pick]), np.uint32(width), _PILES):
            out[np.uint32(found)] = place
            found += keys[row, np.uint32(place)] <= min(bound, _FAR_KEY - 1)
    return found


@kernel
def _rank(
    point: np.ndarray,
    anchors: np.ndarray,
    candidates: np.ndarray,
    shortlist: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Sort the shortlist by exact distance into `nearest` and `distances`."""
    last = len(nearest) - 1
    for seen in range(len(shortlist)):
        anchor = np.uint32(candidates[shortlist[seen]])
        square = np.float32(0)
        for f in range(len(point)):
            offset = point[f] - anchors[anchor, f]
            square += offset * offset
        if seen > last and square >= distances[last]:
            continue
        at = min(seen, last)
        while at > 0 and distances[at - 1] > square:
            nearest[at], distances[at] = nearest[at - 1], distances[at - 1]
            at -= 1
        nearest[at], distances[at] = anchor, square
