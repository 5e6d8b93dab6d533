"""The first anchors: k-means on a sample, started so that sparse regions get anchors too."""

import numpy as np

from hidegl_dask.maths.numerics.search import ROUGH_CANDIDATES, divide, find_nearest, lloyd_step

_COVERING_ROUNDS = 3


def kmeans(points: np.ndarray, count: int, steps: int, rng: np.random.Generator) -> np.ndarray:
    """`count` centres for the points, or one for each distinct point if those are fewer."""
    distinct = _first_copies(points, rng)
    # Each point has its own lots, so a few more or other points leave most seeds as they were.
    lots = rng.exponential(size=(len(points), 1 + _COVERING_ROUNDS))
    pool = distinct[np.argsort(lots[distinct, 0])][: max(3 * count, 16_384)]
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
    """The place of each distinct point. They are told apart by a hash of their bits."""
    multipliers = rng.spawn(1)[0].integers(1, 2**63, points.shape[1], dtype=np.uint64)
    return np.unique(np.einsum("ir,r->i", points.view(np.uint32), multipliers), return_index=True)[1]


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
