"""The methods that solve one linear system in the graph's Laplacian, L = D - W.

`targets` is Y, n x c: one-hot on the labelled rows and zero on the rest. Each function returns F, n x c.
"""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csc_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg, splu
from sklearn.exceptions import ConvergenceWarning

from hidegl_dask.maths.numerics.sparse import Matrix, from_rows, multiply

_TOLERANCE = 1e-7
_MAX_STEPS = 20_000
_GROUPS = 2000


def consistent_scores(weights: Matrix, targets: np.ndarray, fidelity: float) -> np.ndarray:
    """F = μ((1+μ)I - S)⁻¹Y with S = D^-1/2 W D^-1/2, which is D^1/2 (L + μD)⁻¹ μ D^1/2 Y."""
    degrees = weights.sum(axis=1)
    root = np.sqrt(degrees)[:, None]
    return root * _solve(weights, (1 + fidelity) * degrees, fidelity * root * targets)


def harmonic_scores(weights: Matrix, targets: np.ndarray) -> np.ndarray:
    """F_l = Y_l and L_uu F_u = W_ul Y_l: each unlabelled row is the weighted mean of its neighbours."""
    unlabelled = ~targets.any(axis=1)
    return targets + _solve(weights, weights.sum(axis=1) * unlabelled, weights @ targets)


def regularized_scores(weights: Matrix, targets: np.ndarray, smoothness: float) -> np.ndarray:
    """The minimiser of |F_l - Y_l|² + λ·trace(FᵀLF)."""
    labelled = targets.any(axis=1)
    return _solve(weights, weights.sum(axis=1) + labelled / smoothness, targets / smoothness)


def _solve(weights: Matrix, diagonal: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Solve (diag(diagonal) - W) F = sources over the rows with a positive diagonal; the rest stay zero.

    The system is scaled to a unit diagonal, and its columns are stacked so that a step reads W once.
    """
    scale = np.divide(1, np.sqrt(diagonal), out=np.zeros(len(diagonal)), where=diagonal > 0)[:, None]

    def stacked(function: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
        shape = sources.size, sources.size
        return LinearOperator(shape, lambda flat: function(flat.reshape(sources.shape)), dtype=np.float64)

    system = stacked(lambda values: values - scale * multiply(weights, scale * values))
    rough = stacked(_rough_inverse(weights, diagonal))
    solution, unfinished = cg(system, (scale * sources).ravel(), rtol=_TOLERANCE, maxiter=_MAX_STEPS, M=rough)
    if unfinished:
        message = f"The scores did not settle in {_MAX_STEPS:,} steps. Use a graph with more neighbours."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return scale * solution.reshape(sources.shape)


def _rough_inverse(weights: Matrix, diagonal: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A preconditioner that solves exactly on groups of rows, which moves a label far in one step."""
    members = csr_array(sparse.diags_array((diagonal > 0).astype(float)))
    between = weights
    while members.shape[1] > _GROUPS or between is weights:
        merged = _with_strongest_neighbour(between)
        members = members @ merged
        between = csr_array(members.T @ weights @ members)
    totals = members.T @ diagonal
    # An island with no label would make it singular.
    solve = splu(csc_array(sparse.diags_array((1 + 1e-9) * totals + (totals == 0)) - between)).solve
    members = sparse.diags_array(np.sqrt(diagonal)) @ members
    return lambda residual: residual + members @ solve(members.T @ residual)


def _with_strongest_neighbour(weights: Matrix) -> csr_array:
    """Rows x groups, one-hot. There are at most half as many groups, or one."""
    loops = weights.diagonal()
    others = weights - sparse.diags_array(loops) if loops.any() else weights
    partners = np.asarray(others.argmax(axis=1), np.int32)[:, None]
    ones = np.ones(partners.shape)
    count, groups = connected_components(from_rows(partners, ones, len(ones)), directed=False)
    return from_rows(groups[:, None], ones, count)
