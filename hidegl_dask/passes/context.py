"""Context on the workers: patches of a scene fit it, and then it is applied window by window with a halo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.context import MOST_COMPONENTS, Context, fit_context
from hidegl_dask.maths.features.projection import Points, Projection, Rank
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.passes.batches import Batches, in_batches
from hidegl_dask.passes.partition import regular
from hidegl_dask.passes.projecting import sample_projection
from hidegl_dask.passes.tasks import fetch, field, gathered, sealed, task
from hidegl_dask.passes.windows import WINDOW_SIDE, Box, Layout, block_layout, regroup, shape_of, tile_boxes

OnWindow = Callable[[np.ndarray], np.ndarray]

_MOST_BANDS = 256
_PATCH_SIDE = 64
_MOST_PATCHES = 48
_PATCH_CELLS = 2**23
_SEARCHED_BLOCKS = 24


@dataclass(frozen=True)
class Pixels:
    """Blocks of rows that are the cells of a grid, two of whose axes are those of a map."""

    blocks: Sequence[Delayed]
    sizes: Sequence[int]
    tiles: Sequence[Sequence[int]]
    map_axes: tuple[int, int]

    @property
    def layout(self) -> Layout:
        return block_layout(self.tiles, self.sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(sum, self.tiles))

    def along_axes(self, on_map: int, off_map: int) -> list[int]:
        return [on_map if axis in self.map_axes else off_map for axis in range(len(self.tiles))]


def sample_with_context(pixels: Pixels, n_features: int, settings: GraphSettings) -> Delayed | None:
    """A `Projection` that has a context, unless the scene's pixels say nothing of their neighbours."""
    # The context chooses its own axes and scales, from all the directions that there are.
    metric = settings.metric if settings.metric in ("cosine", "counts") else "standardized"
    whole = replace(settings, metric=metric, rank=None if n_features <= _MOST_BANDS else _MOST_BANDS)
    projection = sample_projection(pixels.blocks, pixels.sizes, n_features, whole)
    projection = gathered(_flat, projection)
    projection = gathered(_fit, projection, settings.rank, *_patches(pixels, projection))
    return projection if fetch(field(projection, "context"))[0] else None


def project_in_context(pixels: Pixels, projection: Delayed, context: Context) -> Batches:
    """Batches of `Points`, not yet computed. They do not depend on how the scene is cut into blocks."""
    projected = replace(pixels, blocks=[task(_projected, projection, block) for block in pixels.blocks])
    blocks = in_windows(projected, "context", context.apply, context.halo)
    return in_batches([task(_as_points, block) for block in blocks], pixels.sizes, 4 * (context.rank + 1))


def in_windows(pixels: Pixels, name: str, function: OnWindow, halo: int) -> list[Delayed]:
    """The same blocks again, after a function that takes a window with its halo and returns it without."""
    small_maps = WINDOW_SIDE**2 // prod(pixels.shape[axis] for axis in pixels.map_axes)
    steps = pixels.along_axes(WINDOW_SIDE, max(1, small_maps // 4) if len(pixels.tiles) == 3 else 1)
    layout, windows = pixels.layout, tile_boxes(list(map(regular, pixels.shape, steps)))
    grown = [_grown(box, pixels.along_axes(halo, 0)) for box in windows]
    done = [
        sealed(name, _on_each_map, function, shape_of(box), pixels.map_axes, rows)
        for box, rows in zip(grown, regroup(pixels.blocks, layout, [[box] for box in grown]), strict=True)
    ]
    return regroup(done, [[box] for box in windows], layout)


def _patches(pixels: Pixels, projection: Delayed) -> list[Delayed]:
    """Squares of projected rows, from all over the scene where it has features."""
    layout, blocks = pixels.layout, [task(_projected, projection, block) for block in pixels.blocks]
    # Only an input that is nearly all empty needs the second try.
    for step in (-(-len(blocks) // _SEARCHED_BLOCKS), 1):
        searches = [sealed("search", _some_cells, layout[b], blocks[b]) for b in range(0, len(blocks), step)]
        width, *cells = fetch(field(projection, "rank"), *searches)
        if step == 1 or any(len(found) for found in cells):
            break
    sides = np.array(pixels.along_axes(_PATCH_SIDE, 1))
    corners = np.unique(np.concatenate(cells) // sides, axis=0) * sides
    count = np.clip(_PATCH_CELLS // (width * _PATCH_SIDE**2), 9, _MOST_PATCHES)
    corners = corners[np.sort(np.random.default_rng(0).permutation(len(corners))[:count])]
    boxes = [tuple(zip(corner.tolist(), (corner + sides).tolist(), strict=True)) for corner in corners]
    return regroup(blocks, layout, [[box] for box in boxes])


def _grown(box: Box, margins: Sequence[int]) -> Box:
    return tuple((start - by, stop + by) for (start, stop), by in zip(box, margins, strict=True))


def _projected(projection: Projection, block: np.ndarray) -> np.ndarray:
    points = projection.apply(block)
    points.coordinates[~points.present] = np.nan
    return points.coordinates


def _some_cells(boxes: Sequence[Box], rows: np.ndarray) -> np.ndarray:
    """The places in the grid of a few rows that have features."""
    cells = [np.indices(shape_of(box)).reshape(len(box), -1).T + np.array(box)[:, 0] for box in boxes]
    present = np.flatnonzero(~np.isnan(rows[:, 0]))
    return np.concatenate(cells)[thinned(np.random.default_rng(0).permutation(present), 128)]


def _flat(projection: Projection) -> Projection:
    return replace(projection, spherical=False)


def _fit(projection: Projection, rank: Rank, *patches: np.ndarray) -> Projection:
    squares = [rows.reshape(_PATCH_SIDE, _PATCH_SIDE, -1) for rows in patches]
    return replace(projection, context=fit_context(squares, MOST_COMPONENTS if rank == "auto" else rank))


def _on_each_map(
    function: OnWindow, shape: tuple[int, ...], axes: tuple[int, int], rows: np.ndarray
) -> np.ndarray:
    maps = np.moveaxis(rows.reshape(*shape, -1), axes, (-3, -2))
    done = np.stack([function(maps[place]) for place in np.ndindex(maps.shape[:-3])])
    done = np.moveaxis(done.reshape(*maps.shape[:-3], *done.shape[1:]), (-3, -2), axes)
    return done.reshape(-1, done.shape[-1])


def _as_points(rows: np.ndarray) -> Points:
    return Points(np.where(np.isnan(rows), np.float32(0), rows), 0 * rows[:, 0])
