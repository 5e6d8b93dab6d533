"""Graph total variation with a region force.

    minimise  α Σ_{edges (i,j)} w_ij |F_i - F_j|₁ + Σ_i (1 - 2 p_i)·F_i

Each row of F lies on the unit simplex, F_l = Y_l, and p_i holds row i's class shares by affinity.
"""

import numpy as np
from scipy import sparse

from hidegl_dask.maths.numerics.compiled import allocating_kernel, kernel


def region_shares(weights: sparse.csr_array, targets: np.ndarray, steps: int) -> np.ndarray:
    """p, n x c: each row's mean squared affinity to each class's labelled rows, scaled to sum to 1.

    The affinity is (D^-1/2 W D^-1/2)^steps. A row that no labelled row reaches gets equal shares.
    """
    degrees = weights.sum(axis=1)
    scale = sparse.diags_array(np.where(degrees > 0, degrees, 1) ** -0.5)
    step = scale @ weights @ scale
    labelled = np.flatnonzero(targets.any(axis=1))
    affinity = step[labelled]
    for _ in range(steps - 1):
        affinity = affinity @ step
    pull = affinity.power(2).T @ (targets[labelled] / targets.sum(axis=0))
    total = pull.sum(axis=1, keepdims=True)
    return np.divide(pull, total, out=np.full_like(pull, 1 / pull.shape[1]), where=total > 0)


def total_variation_scores(
    weights: sparse.csr_array, targets: np.ndarray, shares: np.ndarray, smoothness: float, n_iter: int
) -> np.ndarray:
    """F, n x c, after `n_iter` primal-dual steps from F = p."""
    edges = sparse.triu(weights, 1, format="coo")
    free = targets.sum(axis=1) == 0
    scores = np.where(free[:, None], shares, targets).astype(np.float32)
    force = (1 - 2 * shares).astype(np.float32)
    degrees = smoothness * weights.sum(axis=1)
    pace = np.divide(free, degrees, out=np.zeros(len(free)), where=degrees > 0).astype(np.float32)
    _descend(scores, force, pace, edges.row, edges.col, (smoothness * edges.data).astype(np.float32), n_iter)
    return scores


@allocating_kernel
def _descend(
    scores: np.ndarray,
    force: np.ndarray,
    pace: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    capacity: np.ndarray,
    n_iter: int,
) -> None:
    """Primal-dual hybrid gradient on `scores`, in place; the dual is a bounded flow per edge and class.

    Step sizes of capacity/2 for an edge and 1/degree (`pace`) for a row make it converge on any graph.
    """
    n, c = scores.shape
    flow = np.zeros((len(heads), c), np.float32)
    ahead, slope = scores.copy(), force.copy()
    moved = np.empty(c, np.float32)
    for _ in range(n_iter):
        for e in range(len(heads)):
            i, j, limit = heads[e], tails[e], capacity[e]
            for a in range(c):
                wanted = flow[e, a] + np.float32(0.5) * limit * (ahead[i, a] - ahead[j, a])
                flow[e, a] = allowed = min(max(wanted, -limit), limit)
                slope[i, a] += allowed
                slope[j, a] -= allowed
        for i in range(n):
            if pace[i] == 0:
                continue
            for a in range(c):
                moved[a] = scores[i, a] - pace[i] * slope[i, a]
                slope[i, a] = force[i, a]
            level = _simplex_level(moved)
            for a in range(c):
                projected = max(moved[a] - level, 0)
                ahead[i, a] = 2 * projected - scores[i, a]
                scores[i, a] = projected


@kernel
def _simplex_level(values: np.ndarray) -> float:
    """The t at which max(values - t, 0) sums to 1, found by dropping values below t until none is left."""
    level, kept = -np.inf, len(values) + 1
    while True:
        total, count = 0.0, 0
        for value in values:
            if value > level:
                total += value
                count += 1
        if not 0 < count < kept:
            return level
        level, kept = (total - 1) / count, count
