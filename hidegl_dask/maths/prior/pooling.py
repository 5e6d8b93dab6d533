"""How much each term of the log-odds counts."""

import numpy as np

from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.numerics.softmax import softmax
from hidegl_dask.maths.prior.columns import Columns
from hidegl_dask.maths.prior.field import STIFFNESS

TERMS = ("field", "planes", "bumps")
BUMPS_WEIGHT = 0.15
"""That expected of the bumps among many labels, where the planes' is 1."""
CAUTION = 20.0
"""How hard held-out labels must pull to move the weights from those expected."""

_NEWTON_STEPS = 10
_SWEEPS = 10


def expected_weights(is_stiff: bool, gain: float, per_class: float) -> np.ndarray:
    """Before any label is held out. A supple field counts by its `gain` on the planes.

    A stiff one decides alone, but for what it fails to gain where few labels hold it in place.
    """
    if is_stiff:
        return np.array([1 / STIFFNESS, (1 - gain) / per_class, 0])
    return np.array([gain, 1, BUMPS_WEIGHT * (1 - 1 / per_class)])


def fit_weights(odds: np.ndarray, columns: Columns, held: LabelledRows, expected: np.ndarray) -> np.ndarray:
    """The w ≥ 0 that minimises CAUTION/2 · |w - expected|² + the log loss of softmax(Σ_t w_t odds[t]).

    `odds` is terms x l x m, for the `held` labels. The steps are Newton's, halved.
    """
    if not len(held):
        return expected
    truth = np.arange(len(held)), columns.of_class[held.codes]
    counts = held.evidence * (columns.classes[truth] == held.codes)
    weights, size = expected, len(expected)
    for _ in range(_NEWTON_STEPS):
        chances = softmax(pool(odds, weights))
        centred = odds - np.einsum("lm,tlm->tl", chances, odds)[:, :, None]
        gradient = CAUTION * (weights - expected) - centred[:, *truth] @ counts
        hessian = (centred * (chances * counts[:, None])).reshape(size, -1) @ centred.reshape(size, -1).T
        weights = weights + _bounded_step(hessian + CAUTION * np.eye(size), gradient, -weights) / 2
    return weights


def pool(odds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.tensordot(weights.astype(np.float32), odds, 1)


def _bounded_step(hessian: np.ndarray, gradient: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    step = np.zeros_like(gradient)
    for _ in range(_SWEEPS):
        for t in range(len(step)):
            step[t] = max(lowest[t], step[t] - (gradient[t] + hessian[t] @ step) / hessian[t, t])
    return step
