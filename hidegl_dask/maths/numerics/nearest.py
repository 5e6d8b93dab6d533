"""The compiled search for each row's nearest anchors.

Rows and anchors are rounded to a byte a coordinate, and a product of those gives rough distances. The few
anchors that could be among the nearest, allowing for the rounding, are then measured exactly. A tile of
ACROSS rows is searched at once, a row in each lane, so that nearly nothing branches on the data.
"""

from typing import NamedTuple

import numpy as np

from hidegl_dask.maths.numerics.compiled import kernel, subroutine
from hidegl_dask.maths.numerics.lanes import (
    RUN,
    Lanes,
    add_product,
    aligned,
    at_most,
    largest,
    load,
    load_some,
    lowest_bit,
    magnitudes,
    prefetch,
    repeat,
    roots,
    rounded,
    store,
    total,
)
from hidegl_dask.maths.numerics.registers import ACROSS, BIAS, DIGIT, DOWN, WORD, as_floats, block_product

_SLACK = np.float32(2)
"""How much further than the rough nearest an anchor may seem and still be measured, in the sum of the row's
and the anchor's rounding units. That is seven standard deviations of the error."""
_DIGITS_PER_WORD = np.dtype(WORD).itemsize // np.dtype(DIGIT).itemsize
_ZERO, _INFINITY = np.float32(0), np.float32(np.inf)
_NOTHING = int(_INFINITY.view(np.int32)) << 32
"""An empty place among the finds. A find has its squared distance's bits above its anchor, and so sorts."""


class _Rounded(NamedTuple):
    """Rows as their origin + unit · digits."""

    digits: np.ndarray
    words: np.ndarray
    """The same memory, as `block_product` takes it."""
    units: np.ndarray
    squares: np.ndarray
    """|unit · digits|²"""
    excess: np.ndarray
    """BIAS · Σ digits"""


def search_groups(
    points: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    anchors: np.ndarray,
    origins: np.ndarray,
    candidates: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Write the s nearest anchors of some rows and their squared distances, nearest first.

    Group g has the rows order[ends[g] : ends[g + 1]], tries the anchors candidates[g], and is measured from
    origins[g], which should lie among its rows. points is n x r, anchors k x r, nearest and distances n x s.
    """
    rank, count, slots = points.shape[1], nearest.shape[1], -(-candidates.shape[1] // DOWN) * DOWN
    steps, piles = -(-rank // _DIGITS_PER_WORD), 1 << (4 * count + 3).bit_length() - 1
    # Sums of products must stay whole in a float32.
    levels = np.float32(min(127, int((2**24 / rank) ** 0.5)))
    _search(
        (points, order, ends, anchors, origins, candidates, nearest, distances.view(np.int32)),
        levels,
        (_room_for(slots, steps), _room_for(ACROSS, steps), aligned(steps * ACROSS, WORD)),
        (aligned(slots * ACROSS, np.float32), *(aligned(n * ACROSS, np.float32) for n in (piles, count))),
        (np.empty((2, slots + 1), np.int64), np.empty(ACROSS, np.int64)),
        (aligned(slots * ACROSS, np.int64, _NOTHING), aligned(count * ACROSS, np.int64)),
    )


def _room_for(n_rows: int, steps: int) -> _Rounded:
    digits = aligned(n_rows * steps * _DIGITS_PER_WORD + RUN, DIGIT)
    units, squares = np.zeros(n_rows, np.float32), np.full(n_rows, _INFINITY)
    return _Rounded(digits, digits.view(WORD), units, squares, np.zeros(n_rows, np.int32))


@kernel
def _search(
    problem: tuple, levels: np.float32, rounding: tuple, scoring: tuple, listing: tuple, sorting: tuple
) -> None:
    points, order, ends, anchors, origins, candidates, nearest, distance_bits = problem
    (panel, rows, tile), (scores, minima, least) = rounding, scoring
    (shortlist, found), (finds, best) = listing, sorting
    steps, width = len(tile) // ACROSS, candidates.shape[1]
    for group in range(len(ends) - 1):
        for j in range(width if ends[group] < ends[group + 1] else 0):
            prefetch(anchors, candidates[group, min(j + 6, width - 1)])
            _round(anchors, np.int64(candidates[group, j]), origins, group, levels, panel, j, steps)
        for start in range(ends[group], ends[group + 1], ACROSS):
            size = min(ACROSS, ends[group + 1] - start)
            for i in range(size):
                prefetch(points, order[min(start + i + ACROSS, len(order) - 1)])
                _round(points, order[start + i], origins, group, levels, rows, i, steps)
            for i in range(size):
                for word in range(steps):
                    tile[np.uint64(word * ACROSS + i)] = rows.words[np.uint64(i * steps + word)]
            _score(panel, rows, tile, scores, minima)
            listed = _shortlist(scores, width, _limit(rows, levels, minima, least), size, shortlist)
            depth = _measure(
                points, order, start, anchors, candidates, group, shortlist, listed, found, finds
            )
            _keep_least(finds, depth, best, np.int64(_NOTHING))
            for level in range(depth):
                store(finds, level * ACROSS, repeat(np.int64(_NOTHING), ACROSS))
            for i in range(size):
                row = np.uint64(order[start + i])
                for place in range(nearest.shape[1]):
                    find = best[np.uint64(place * ACROSS + i)]
                    nearest[row, place], distance_bits[row, place] = find & 0xFFFFFFFF, find >> 32


@subroutine
def _round(
    rows: np.ndarray,
    row: np.int64,
    origins: np.ndarray,
    group: int,
    levels: np.float32,
    out: _Rounded,
    slot: int,
    steps: int,
) -> None:
    """Slots must be filled in order, since each may spill zeros into the next."""
    widest = summed = square = repeat(_ZERO, RUN)
    for f in range(0, rows.shape[1], RUN):
        widest = max(widest, magnitudes(_difference(rows, row, origins, group, f)))
    unit = max(largest(widest), np.float32(1e-30)) / levels
    scale = repeat(np.float32(1) / unit, RUN)
    for f in range(0, rows.shape[1], RUN):
        digits = rounded(_difference(rows, row, origins, group, f) * scale)
        store(out.digits, slot * steps * _DIGITS_PER_WORD + f, digits)
        summed, square = summed + digits, add_product(square, digits, digits)
    out.units[slot], out.squares[slot] = unit, total(square) * unit * unit
    out.excess[slot] = BIAS * np.int32(total(summed))


@subroutine
def _score(panel: _Rounded, rows: _Rounded, tile: np.ndarray, scores: np.ndarray, minima: np.ndarray) -> None:
    """Write |c|² - 2 x·c for each rounded anchor c, deal those into piles, and keep each pile's least."""
    steps, factor = len(tile) // ACROSS, load(rows.units, 0, ACROSS) * repeat(np.float32(-2), ACROSS)
    for pile in range(0, len(minima), ACROSS):
        store(minima, pile, repeat(_INFINITY, ACROSS))
    for j in range(0, len(panel.units), DOWN):
        sums = block_product(panel.words, j * steps, tile, 0, steps)
        for i in range(DOWN):
            slot, at = np.uint64(j + i), (j + i) * ACROSS
            products = as_floats(sums[i], panel.excess[slot]) * repeat(panel.units[slot], ACROSS)
            score = add_product(repeat(panel.squares[slot], ACROSS), products, factor)
            store(scores, at, score)
            pile = at & (len(minima) - 1)
            store(minima, pile, min(load(minima, pile, ACROSS), score))


@subroutine
def _limit(rows: _Rounded, levels: np.float32, minima: np.ndarray, least: np.ndarray) -> Lanes:
    """The highest score that one of a row's s nearest can have. The s-th least pile bounds the s-th score."""
    _keep_least(minima, len(minima) // ACROSS, least, _INFINITY)
    bound = load(least, len(least) - ACROSS, ACROSS)
    unit, square = load(rows.units, 0, ACROSS), load(rows.squares, 0, ACROSS)
    radius = roots(max(bound + square, repeat(_ZERO, ACROSS)))
    # An anchor within the radius has a unit of at most the row's, plus radius / levels.
    units = add_product(unit + unit, radius, repeat(np.float32(1) / levels, ACROSS))
    radius = add_product(radius, units, repeat(_SLACK, ACROSS))
    return max(radius * radius - square, bound)


@subroutine
def _shortlist(scores: np.ndarray, width: int, limit: Lanes, size: int, shortlist: np.ndarray) -> int:
    """List the candidates that any of `size` rows wants, each over a bit for every such row. Say how many."""
    listed = 0
    for j in range(width):
        wanted = at_most(load(scores, j * ACROSS, ACROSS), limit) & ((1 << size) - 1)
        shortlist[0, np.uint64(listed)], shortlist[1, np.uint64(listed)] = j, wanted
        listed += wanted != 0
    return listed


@subroutine
def _measure(
    points: np.ndarray,
    order: np.ndarray,
    start: int,
    anchors: np.ndarray,
    candidates: np.ndarray,
    group: int,
    shortlist: np.ndarray,
    listed: int,
    found: np.ndarray,
    finds: np.ndarray,
) -> int:
    """Stack each row's finds in its lane, and return the highest stack. A sweep takes one row a candidate."""
    depth = 0
    store(found, 0, repeat(np.int64(0), ACROSS))
    while listed:
        left = 0
        for place in range(listed):
            j, wanted = shortlist[0, place], shortlist[1, place]
            i, anchor = lowest_bit(wanted), np.int64(candidates[group, np.uint64(j)])
            square = squared_distance(points, order[np.uint64(start + i)], anchors, anchor)
            level = found[np.uint64(i)]
            finds[np.uint64(level * ACROSS + i)] = np.float32(square).view(np.int32) << 32 | anchor
            found[np.uint64(i)], depth = level + 1, max(depth, level + 1)
            wanted &= wanted - 1
            shortlist[0, np.uint64(left)], shortlist[1, np.uint64(left)] = j, wanted
            left += wanted != 0
        listed = left
    return depth


@subroutine
def squared_distance(left: np.ndarray, i: np.int64, right: np.ndarray, j: np.int64) -> float:
    """|left[i] - right[j]|², for float32 rows."""
    square = repeat(_ZERO, RUN)
    for f in range(0, left.shape[1], RUN):
        offset = _difference(left, i, right, j, f)
        square = add_product(square, offset, offset)
    return total(square)


@subroutine
def _difference(left: np.ndarray, i: np.int64, right: np.ndarray, j: int | np.int64, f: int) -> Lanes:
    """left[i, f : f + RUN] - right[j, f : f + RUN], with zeros past the rows' end."""
    rank = left.shape[1]
    return load_some(left, i * rank + f, rank - f, RUN) - load_some(right, j * rank + f, rank - f, RUN)


@subroutine
def _keep_least(values: np.ndarray, depth: int, least: np.ndarray, nothing: np.number) -> None:
    """Fill each lane of `least` with the smallest of that lane's first `depth` values, in order."""
    for at in range(0, len(least), ACROSS):
        store(least, at, repeat(nothing, ACROSS))
    for level in range(depth):
        value = load(values, level * ACROSS, ACROSS)
        for at in range(0, len(least), ACROSS):
            held = load(least, at, ACROSS)
            store(least, at, min(held, value))
            value = max(held, value)
