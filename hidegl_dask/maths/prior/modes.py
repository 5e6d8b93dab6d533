"""The slowest modes of a random walk, by Chebyshev-filtered subspace iteration."""

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.numerics.sparse import diagonal, multiply

MODES = 32

_MOST_ROUNDS = 7
_HIGHEST_DEGREE = 200
_MOST_ROW_PRODUCTS = 8_000_000
"""Among many anchors, the modes of near islands would take seconds to tell apart, to no purpose."""


def slowest_modes(walk: csr_array, degrees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rough values of the smallest eigenvalues of I - walk, and their k x m degree-orthonormal vectors."""
    root = np.sqrt(degrees)
    symmetric = diagonal(root) @ walk @ diagonal(1 / root)
    basis = np.random.default_rng(0).standard_normal((len(root), min(MODES, len(root))), np.float32)
    bound, allowed = 0.1, _MOST_ROW_PRODUCTS // len(root)
    for done in range(_MOST_ROUNDS):
        degree = min(int(5 / np.sqrt(bound)), _HIGHEST_DEGREE, allowed if done > 1 else _HIGHEST_DEGREE)
        basis, allowed = _orthonormal(_filtered(symmetric, basis, bound, degree)), allowed - degree
        rates, turn = np.linalg.eigh(basis.T @ (basis - multiply(symmetric, basis)))
        previous, bound = bound, float(np.clip(rates[-1], 1e-5, 0.3))
        if done and (bound > 0.7 * previous or allowed <= 0):
            break
    return rates.clip(0), basis @ turn / root[:, None]


def _orthonormal(basis: np.ndarray) -> np.ndarray:
    """Columns with the same span. Where they are far from dependent, their Gram matrix is quicker than QR."""
    precise = basis.astype(np.float64)
    strengths, turn = np.linalg.eigh(precise.T @ precise)
    if strengths[0] < 1e-10 * strengths[-1]:
        return np.ascontiguousarray(np.linalg.qr(basis)[0])
    return (precise @ (turn / np.sqrt(strengths))).astype(np.float32)


def _filtered(symmetric: csr_array, basis: np.ndarray, bound: float, degree: int) -> np.ndarray:
    """Amplify the modes with rates below `bound`. A degree of 5 / √bound does so up to a thousand times."""
    shift = diagonal(np.full(len(basis), bound / 2, np.float32))
    doubled = (symmetric + shift) * np.float32(2 / (1 - bound / 2))
    before, current = basis, multiply(doubled, basis) / 2
    for _ in range(degree):
        before, current = current, multiply(doubled, current, (-1, before))
    return current
