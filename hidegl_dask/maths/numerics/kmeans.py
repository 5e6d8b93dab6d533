"""The first anchors: k-means on a sample, started so that sparse regions get anchors too."""

from functools import partial

import numpy as np

from hidegl_dask.maths.numerics.search import ROUGH_CANDIDATES, divide, find_nearest, lloyd_step
from hidegl_dask.maths.numerics.threads import spread, together

_COVERING_ROUNDS = 3


def kmeans(points: np.ndarray, count: int, steps: int, rng: np.random.Generator) -> np.ndarray:
    """`count` centres for the points, or one for each distinct point if those are fewer."""
    # Each point has its own lots, so a few more or other points leave most seeds as they were.
    is_first, (lots, by_lot) = together(
        partial(_first_copies, points, rng.spawn(1)[0]), partial(_draw_lots, len(points), rng)
    )
    pool = by_lot[is_first[by_lot]][: max(3 * count, 16_384)]
    centres = points[pool] if count >= len(pool) else _cover(points[pool], count, lots[pool, 1:])
    # Centres move little in a few steps, so the cells of the first serve them all.
    cells = divide(centres, ROUGH_CANDIDATES)
    for _ in range(steps):
        centres = lloyd_step(points, centres, cells)
    if cells is None:
        return centres
    # With neighbours side by side in memory, every later step misses the cache less.
    return centres[np.argsort(find_nearest(centres, cells.centres, 1)[0][:, 0], kind="stable")]


def _first_copies(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of the distinct points. They are told apart by a hash of their bits."""
    multipliers = rng.integers(1, 2**63, points.shape[1], dtype=np.uint64)
    hashes = np.concatenate(
        spread(lambda a, b: np.einsum("ir,r->i", points[a:b].view(np.uint32), multipliers), len(points), 4096)
    )
    order, is_first = np.argsort(hashes), np.zeros(len(points), bool)
    runs = np.flatnonzero(np.diff(hashes[order], prepend=~hashes[order[:1]]))
    is_first[np.minimum.reduceat(order, runs)] = True
    return is_first


def _draw_lots(n_points: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Also the points in the order of their first lots."""
    lots = rng.exponential(size=(n_points, 1 + _COVERING_ROUNDS))
    return lots, np.argsort(lots[:, 0])


def _cover(shuffled: np.ndarray, count: int, lots: np.ndarray) -> np.ndarray:
    """Half of the seeds follow the density; the others are drawn by squared distance from those before."""
    seeds = newest = shuffled[: (count + 1) // 2]
    gaps = np.full(len(shuffled), np.inf, np.float32)
    for turn in range(_COVERING_ROUNDS):
        wanted = -(-(count - len(seeds)) // (_COVERING_ROUNDS - turn))
        if wanted == 0:
            break
        gaps = np.minimum(gaps, find_nearest(shuffled, newest, 1, divide(newest, ROUGH_CANDIDATES))[1][:, 0])
        newest = shuffled[np.argsort(-gaps / lots[:, turn])[:wanted]]
        seeds = np.vstack([seeds, newest])
    return seeds
