"""Conjugate gradients on many right-hand sides at once.

The steps stand apart from the loop, so that a matvec can also be a pass over the chunks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.errors import InputError
from hidegl_dask.maths.numerics.sparse import multiply

Operator = Callable[[np.ndarray], np.ndarray]

_MAX_STEPS = 10_000
_REMEDY = "Give less extreme values of fidelity, damping, tree_weight and tree_pull, or leave them at auto."


@dataclass(frozen=True)
class Iterate:
    """The state of conjugate gradients on A X = B. The arrays are k x c."""

    solution: np.ndarray
    residual: np.ndarray
    direction: np.ndarray
    energy: np.ndarray
    """residualᵀ (preconditioned residual), for each column."""

    def __post_init__(self) -> None:
        if not np.isfinite(self.energy).all():
            raise InputError(f"A solve met numbers that are not finite. {_REMEDY}")


def begin(rhs: np.ndarray, precondition: Operator) -> Iterate:
    direction = precondition(rhs)
    return Iterate(np.zeros_like(rhs), rhs, direction, column_dots(rhs, direction))


def advance(state: Iterate, product: np.ndarray, precondition: Operator) -> Iterate:
    """One step, given `product` = A · state.direction."""
    curvature = column_dots(state.direction, product)
    length = _ratio(state.energy, curvature)
    residual = state.residual - length * product
    steepest = precondition(residual)
    # This form of the turn stays right when the preconditioner is itself a rough solve.
    turn = _ratio(column_dots(steepest, product), curvature)
    return Iterate(
        solution=state.solution + length * state.direction,
        residual=residual,
        direction=steepest - turn * state.direction,
        energy=column_dots(residual, steepest),
    )


def solve_operator(operator: Operator, diagonal: np.ndarray, rhs: np.ndarray, tolerance: float) -> np.ndarray:
    """Solve operator(X) = rhs, for a symmetric positive definite operator with about this diagonal."""
    inverse = _ratio(np.ones_like(diagonal), diagonal).astype(rhs.dtype)[:, None]
    state = begin(rhs, inverse.__mul__)
    goal = tolerance**2 * state.energy
    for _ in range(_MAX_STEPS):
        if (state.energy <= goal).all():
            return state.solution
        state = advance(state, operator(state.direction), inverse.__mul__)
    raise InputError(f"A solve did not converge in {_MAX_STEPS:,} steps. {_REMEDY}")


def solve(matrix: csr_array, rhs: np.ndarray, tolerance: float) -> np.ndarray:
    """Solve matrix · X = rhs to a relative residual of `tolerance`, in the precision of `rhs`."""
    return solve_operator(lambda dense: multiply(matrix, dense), matrix.diagonal(), rhs, tolerance)


def column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("kc,kc->c", left, right)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
