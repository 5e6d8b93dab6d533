"""Which rows to label next: those that bring a label closest to the most rows in doubt."""

import numpy as np

from hidegl_dask.maths.numerics.search import divide, find_nearest, squared_distances
from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.prior import DiffusionMap

_SKETCH = 128
_STEPS = 30
_FEATURE_STEPS = 3
_CANDIDATES = 2500
_PICKS_PER_DRAW = 250
_WIDEST_GAP = 0.8
"""The squared distance past which a label tells nothing of a row."""


def embed(diffusion_map: DiffusionMap, clusteredness: float) -> np.ndarray:
    """Places for the anchors, near each other where both their features and their random walks are alike.

    The walks count for less where the classes are not clusters.
    """
    noise = np.random.default_rng(0).standard_normal((len(diffusion_map.degrees), _SKETCH), np.float32)
    walks, features = (
        _diffused(diffusion_map, noise, _STEPS),
        _diffused(diffusion_map, diffusion_map.features, _FEATURE_STEPS),
    )
    return np.hstack([min(2 * clusteredness, 1) ** 0.5 * walks, features]) * 0.5**0.5


def need_of_label(confidence: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """Doubt counts up to a point only: where classes overlap, the most doubtful rows teach the least."""
    return (np.clip(1 - confidence, 0.005, 0.3) + novelty**2) ** 2


def cover(points: np.ndarray, weights: np.ndarray, labelled: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Choose, one by one, the points that most lower Σ weight · (distance to the nearest labelled point)²."""
    rng, free, chosen = np.random.default_rng(seed), np.arange(len(points)), np.zeros(0, np.int64)
    gaps, newest = np.full(len(points), _WIDEST_GAP, np.float32), labelled
    while (wanted := min(count - len(chosen), len(free), _PICKS_PER_DRAW)) > 0:
        if len(newest):
            gaps = np.minimum(gaps, find_nearest(points, newest, 1, divide(newest))[1][:, 0])
        drawn, boost = _priority_sample(weights[free] * (gaps[free] + 1e-9), rng)
        drawn = free[drawn]
        picks = drawn[_greedy(points[drawn], weights[drawn] * boost, gaps[drawn], wanted)]
        chosen, free, newest = np.r_[chosen, picks], np.setdiff1d(free, picks), points[picks]
    return chosen


def _diffused(diffusion_map: DiffusionMap, values: np.ndarray, steps: int) -> np.ndarray:
    """Scaled to length 1, so that no outlier is worth more than a few ordinary rows."""
    for _ in range(steps):
        values = multiply(diffusion_map.walk, values)
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-20)


def _priority_sample(sizes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Some items, the large ones for sure, and how many items each stands for."""
    priorities = sizes / (1 - rng.random(len(sizes)))
    drawn, others = np.split(np.argsort(-priorities), [_CANDIDATES])
    return drawn, np.maximum(priorities[others].max(initial=0) / sizes[drawn], 1)


def _greedy(points: np.ndarray, weights: np.ndarray, gaps: np.ndarray, count: int) -> list[int]:
    squares, weights, picks = squared_distances(points, points), weights.astype(np.float32), []

    def savings(rows: np.ndarray | slice) -> np.ndarray:
        return weights[rows] @ np.maximum(gaps[rows, None] - squares[rows], 0)

    gains = savings(slice(None))
    for _ in range(count):
        picks.append(best := int(gains.argmax()))
        closer = np.flatnonzero(squares[best] < gaps)
        gains -= savings(closer)
        gaps[closer] = squares[best, closer]
        gains += savings(closer)
        gains[best] = -np.inf
    return picks
