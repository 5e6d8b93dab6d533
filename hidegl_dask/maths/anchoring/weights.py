"""Z: how much each row belongs to each anchor."""

import numpy as np

from hidegl_dask.maths.numerics.compiled import allocating_kernel, kernel
from hidegl_dask.maths.numerics.search import squared_distances

DECAY = 4.0
"""A row's farthest anchor weighs e^-DECAY of its nearest."""

_LAE_TOLERANCE = 1e-7
_LAE_STEPS_PER_ANCHOR = 200
# Below this, float32 weights would be denormal, and arithmetic on those is very slow.
_LOWEST_EXPONENT = np.float32(-40)


def adaptive(distances: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """exp(-DECAY (d_j - d_1) / (d_last - d_1)) on the `linked` of n x s squared distances, summing to 1."""
    weights = np.empty(distances.shape, np.float32)
    _decay(distances, linked, weights)
    return weights


@kernel
def _decay(distances: np.ndarray, linked: np.ndarray, weights: np.ndarray) -> None:
    for i in range(len(distances)):
        first, width, total = distances[i, 0], np.float32(1e-30), np.float32(0)
        for j in range(distances.shape[1]):
            width = max(width, (distances[i, j] - first) * linked[i, j])
        for j in range(distances.shape[1]):
            excess = min(distances[i, j] - first, width) / width
            weights[i, j] = np.exp(np.float32(-DECAY) * excess) * linked[i, j]
            total += weights[i, j]
        for j in range(distances.shape[1]):
            weights[i, j] /= total


def gaussian(distances: np.ndarray, bandwidth: float) -> np.ndarray:
    """softmax(-d / σ) along each row of squared distances."""
    exponents = distances.min(axis=1, keepdims=True) - distances
    exponents /= np.float32(bandwidth)
    weights = np.exp(np.maximum(exponents, _LOWEST_EXPONENT, out=exponents), out=exponents)
    weights /= np.einsum("is->i", weights)[:, None]
    return weights


def dense(points: np.ndarray, anchors: np.ndarray, bandwidth: float) -> np.ndarray:
    """The paper's Z[i, s] = softmax over s of -|x_i - c_s|² / σ, n x k."""
    return gaussian(squared_distances(points, anchors), bandwidth)


@allocating_kernel
def lae_weights(rows: np.ndarray, anchors: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Local anchor embedding: the z ≥ 0 with Σz = 1 that minimises |x - Σ_j z_j anchors[nearest_j]|².

    rows is n x r, anchors k x r, nearest n x s; the result is n x s. As Σz = 1, the error is zᵀGz with
    G the s x s Gram matrix of the offsets from x to its anchors, so the search never touches r again.
    """
    n, s = nearest.shape
    weights = np.empty((n, s), np.float32)
    offsets = np.empty((s, rows.shape[1]))
    gram, z, slope = np.empty((s, s)), np.empty(s), np.empty(s)
    for i in range(n):
        for a in range(s):
            anchor = anchors[nearest[i, a]]
            for f in range(rows.shape[1]):
                offsets[a, f] = anchor[f] - rows[i, f]
            for b in range(a + 1):
                product = 0.0
                for f in range(rows.shape[1]):
                    product += offsets[a, f] * offsets[b, f]
                gram[a, b] = gram[b, a] = product
        _minimise_on_simplex(gram, z, slope)
        for a in range(s):
            weights[i, a] = z[a]
    return weights


@kernel
def _minimise_on_simplex(gram: np.ndarray, z: np.ndarray, slope: np.ndarray) -> None:
    """Fill z with the minimiser of zᵀGz, and slope with Gz.

    Each step moves the best amount of weight from the steepest anchor in use to the flattest one. At the
    minimum their slopes are equal.
    """
    s = len(z)
    for a in range(s):
        z[a] = 1.0 if a == 0 else 0.0
        slope[a] = gram[0, a]
    for _ in range(_LAE_STEPS_PER_ANCHOR * s):
        giver, taker = -1, 0
        for a in range(s):
            if z[a] > 0 and (giver < 0 or slope[a] > slope[giver]):
                giver = a
            if slope[a] < slope[taker]:
                taker = a
        gap = slope[giver] - slope[taker]
        if not gap > _LAE_TOLERANCE * gram[0, 0]:
            return
        curvature = gram[giver, giver] + gram[taker, taker] - 2 * gram[giver, taker]
        moved = z[giver] if gap >= curvature * z[giver] else gap / curvature
        z[giver] -= moved
        z[taker] += moved
        for a in range(s):
            slope[a] += moved * (gram[taker, a] - gram[giver, a])
