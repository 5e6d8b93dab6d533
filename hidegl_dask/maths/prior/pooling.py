"""How much each term of the log-odds counts."""

import numpy as np

from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.prior.balance import softmax
from hidegl_dask.maths.prior.columns import Columns
from hidegl_dask.maths.prior.stiffness import SolvedField

TERMS = ("field", "planes", "bumps")
CAUTION = 5.0
"""How hard held-out labels must pull to move the weights from those expected."""
TOLL = 3.0
"""The log loss that a term must save, per unit of weight, to be heard where none was expected of it."""

_NEWTON_STEPS = 10
_SWEEPS = 10


def expected_weights(field: SolvedField, per_class: float, labelled_share: float) -> np.ndarray:
    """Before any label is held out. A stiff field decides alone.

    A supple one yields to the planes as it leaks more, and as the labels grow beside the unlabelled rows.
    """
    if field.is_stiff:
        return np.array([1.0, 0, 0])
    growth, leakage = per_class**0.3, min(field.leakage + labelled_share, 0.5) if field.found_gaps else 0.5
    return np.array(
        [max(0.6 - 1.2 * leakage, 0) / growth, (0.1 + leakage) * growth, 0.2 * (1 - 1 / per_class)]
    )


def fit_weights(
    odds: np.ndarray, columns: Columns, held: LabelledRows, importance: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    """The w ≥ 0 that minimises the log loss of softmax(Σ_t w_t odds[t]) on `held`, plus two penalties.

    They are CAUTION/2 · |w - expected|², and the TOLL. `odds` is terms x l x m, and `importance` weighs the
    classes. The steps are Newton's, halved.
    """
    if not len(held):
        return expected
    truth = np.arange(len(held)), columns.of_class[held.codes]
    counts = held.evidence * importance[held.codes] / importance[held.codes].mean()
    counts *= columns.classes[truth] == held.codes
    weights, size = expected, len(expected)
    for _ in range(_NEWTON_STEPS):
        chances = softmax(pool(odds, weights))
        centred = odds - np.einsum("lm,tlm->tl", chances, odds)[:, :, None]
        gradient = TOLL * (expected == 0) + CAUTION * (weights - expected) - centred[:, *truth] @ counts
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
