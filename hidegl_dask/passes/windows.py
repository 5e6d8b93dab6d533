"""Boxes of a grid, and moving its cells between parts, such as from blocks to windows with a halo."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.passes.partition import grouped, spans
from hidegl_dask.passes.tasks import sealed

WINDOW_SIDE = 512
"""Scenes are read, smoothed and written in squares of this many pixels a side."""

Box = tuple[tuple[int, int], ...]
"""A start and a stop along each axis."""
Layout = Sequence[Sequence[Box]]
"""For each part, the boxes whose cells are its rows: box after box, and each in C order."""

MAP_DIMS = (("y", "x"), ("lat", "lon"), ("latitude", "longitude"), ("northing", "easting"))


def map_axes(dims: Sequence[str]) -> tuple[int, int] | None:
    """Which of these dimensions are the lines and the columns of a map."""
    names = [str(dim).casefold() for dim in dims]
    return next(((names.index(y), names.index(x)) for y, x in MAP_DIMS if y in names and x in names), None)


def tile_boxes(tiles: Sequence[Sequence[int]]) -> list[Box]:
    return list(product(*map(spans, tiles)))


def block_layout(tiles: Sequence[Sequence[int]], sizes: Sequence[int]) -> Layout:
    """Of blocks of these sizes, which run through one tile after another."""
    boxes = tile_boxes(tiles)
    runs = grouped(sizes, sizes, map(_cells, boxes))
    return [list(_run_of(box, *span)) for box, run in zip(boxes, runs, strict=True) for span in spans(run)]


def regroup(parts: Sequence[Delayed], held: Layout, wanted: Layout) -> list[Delayed]:
    """The rows of the `wanted` layout, from 2-D float arrays in the `held` one. Other cells are NaN."""
    owners, boxes = zip(*((number, box) for number, part in enumerate(held) for box in part), strict=True)
    starts, stops = np.array(boxes).T
    needs: list[dict[int, list[Box]]] = []
    asked: dict[int, list[Box]] = defaultdict(list)
    for target in wanted:
        needs.append(defaultdict(list))
        for box in target:
            low, high = np.array(box).T[..., None]
            for found in np.flatnonzero(((starts < high) & (stops > low)).all(axis=0)):
                needs[-1][owners[found]].append(overlap(box, boxes[found]))
        for owner, pieces in needs[-1].items():
            if _is_small(pieces, held[owner]):
                asked[owner] += pieces

    # A neighbour waits for a part's rim alone, so that the part itself need not be held or sent.
    rims = {
        owner: (pieces, sealed("rim", _copy, pieces, [held[owner]], parts[owner]))
        for owner, pieces in asked.items()
        if _is_small(pieces, held[owner])
    }
    regrouped = []
    for target, need in zip(wanted, needs, strict=True):
        sources = [
            rims[owner] if owner in rims and _is_small(pieces, held[owner]) else (held[owner], parts[owner])
            for owner, pieces in need.items()
        ]
        layout, arrays = zip(*sources, strict=True)
        regrouped.append(
            arrays[0] if layout == (target,) else sealed("gather", _copy, target, layout, *arrays)
        )
    return regrouped


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(max(0, stop - start) for start, stop in box)


def _cells(*boxes: Box) -> int:
    return sum(prod(shape_of(box)) for box in boxes)


def _is_small(pieces: Sequence[Box], part: Sequence[Box]) -> bool:
    return 2 * _cells(*pieces) < _cells(*part)


def overlap(first: Box, second: Box) -> Box:
    return tuple((max(a, c), min(b, d)) for (a, b), (c, d) in zip(first, second, strict=True))


def _run_of(box: Box, start: int, stop: int) -> Iterator[Box]:
    """The cells from `start` to `stop` of a box in C order, as boxes."""
    (first, _), rest = box[0], box[1:]
    step = _cells(rest)
    while start < stop:
        line, within = divmod(start, step)
        if within == 0 and (lines := (stop - start) // step):
            yield (first + line, first + line + lines), *rest
            start += lines * step
        else:
            end = min(stop - line * step, step)
            yield from (((first + line, first + line + 1), *inner) for inner in _run_of(rest, within, end))
            start = line * step + end


def _views(boxes: Sequence[Box], rows: np.ndarray) -> list[tuple[Box, np.ndarray]]:
    bounds = spans(map(_cells, boxes))
    return [(b, rows[slice(*s)].reshape(*shape_of(b), -1)) for b, s in zip(boxes, bounds, strict=True)]


def _copy(target: Sequence[Box], layout: Layout, *parts: np.ndarray) -> np.ndarray:
    rows = np.full((_cells(*target), parts[0].shape[1]), np.nan, parts[0].dtype)
    sources = [view for boxes, part in zip(layout, parts, strict=True) for view in _views(boxes, part)]
    for (box, values), (source, known) in product(_views(target, rows), sources):
        if _cells(shared := overlap(box, source)):
            values[within(shared, box)] = known[within(shared, source)]
    return rows


def within(inner: Box, outer: Box) -> tuple[slice, ...]:
    return tuple(slice(a - origin, b - origin) for (a, b), (origin, _) in zip(inner, outer, strict=True))
