"""Which rows to label next: those that bring a label closest to the most rows in doubt.

A label teaches the rows with like features, and those that the graph leads to. So a row has two sets of
coordinates, side by side, and closeness is a Gaussian kernel on them.
"""

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, Placement
from hidegl_dask.maths.numerics.directions import unit_rows
from hidegl_dask.maths.numerics.search import divide, find_nearest, squared_distances, squared_lengths
from hidegl_dask.maths.numerics.sparse import multiply

_SKETCH = 64
_WALK_STEPS = 30
_LENGTHS = (0.7, 0.77)
"""Of a typical row's features and of its place in the graph, in widths of the kernel."""
_LEAST_NEED = 0.2
"""Rows that the model is sure of may yet be wrong."""
_NOVELTY_BONUS = 2
_CANDIDATES = 2500
_PICKS_PER_DRAW = 250


def graph_places(walk: csr_array, places: np.ndarray) -> np.ndarray:
    """For each anchor, a sketch of where its random walks end, and the `places` of its neighbourhood."""
    sketch = np.random.default_rng(0).standard_normal((len(places), _SKETCH), np.float32)
    for _ in range(_WALK_STEPS):
        sketch = multiply(walk, sketch)
    return np.hstack([unit_rows(sketch), places])


def coordinates(anchor_tree: AnchorTree, on_anchors: np.ndarray, rows: Placement) -> np.ndarray:
    """The rows' features and then their `graph_places`. Lengths are bounded, so no outlier is worth much."""
    points, typical = anchor_tree.points(rows), np.median(squared_lengths(anchor_tree.anchors)) + 1e-12
    points /= np.sqrt((squared_lengths(points) + typical) / 2)[:, None]
    return np.hstack(
        [_LENGTHS[0] * points, _LENGTHS[1] * unit_rows(anchor_tree.interpolate(rows, on_anchors))]
    )


def need_of_label(first: np.ndarray, second: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """From the chances of each row's two likeliest classes."""
    return _LEAST_NEED + 1 - first + second + _NOVELTY_BONUS * novelty**2


def cover(points: np.ndarray, weights: np.ndarray, labelled: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Choose, one by one, the points that most raise Σ weight · (closeness to the nearest labelled point)."""
    rng, free, chosen = np.random.default_rng(seed), np.arange(len(points)), np.zeros(0, np.int64)
    covered, newest = np.zeros(len(points), np.float32), labelled
    while (wanted := min(count - len(chosen), len(free), _PICKS_PER_DRAW)) > 0:
        if len(newest):
            covered = np.maximum(covered, np.exp(-find_nearest(points, newest, 1, divide(newest))[1][:, 0]))
        drawn, boost = _priority_sample(weights[free] * (1.001 - covered[free]), rng)
        drawn = free[drawn]
        kernel = np.exp(-squared_distances(points[drawn], points[drawn]))
        picks = drawn[_greedy(kernel, (weights[drawn] * boost).astype(np.float32), covered[drawn], wanted)]
        chosen, free, newest = np.r_[chosen, picks], np.setdiff1d(free, picks), points[picks]
    return chosen


def _priority_sample(sizes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Some items, the large ones for sure, and how many items each stands for."""
    priorities = sizes / (1 - rng.random(len(sizes)))
    drawn, others = np.split(np.argsort(-priorities), [_CANDIDATES])
    return drawn, np.maximum(priorities[others].max(initial=0) / sizes[drawn], 1)


def _greedy(kernel: np.ndarray, weights: np.ndarray, covered: np.ndarray, count: int) -> list[int]:
    gains, picks = weights @ np.maximum(kernel - covered[:, None], 0), []
    for _ in range(count):
        picks.append(best := int(gains.argmax()))
        closer = np.flatnonzero(kernel[best] > covered)
        lost = np.minimum(kernel[closer], kernel[best, closer, None]) - covered[closer, None]
        gains -= weights[closer] @ np.maximum(lost, 0, out=lost)
        covered[closer], gains[best] = kernel[best, closer], -np.inf
    return picks
