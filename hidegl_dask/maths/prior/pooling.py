"""How much each expert's scores count."""

import numpy as np

from hidegl_dask.maths.prior.balance import softmax

EXPERTS = ("clusters", "centroids", "logistic", "nearest")
CLUSTERS, CENTROIDS, LOGISTIC, NEAREST = range(len(EXPERTS))
HALFWAY_LEAKAGE = 0.09
CAUTION = 5.0
"""How hard held-out labels must pull to move the weights from those expected."""
TOLL = 3.0
"""The log loss that another expert must save, per unit of weight, to be heard beside tight clusters."""

_NEWTON_STEPS = 12
_SWEEPS = 10


def expected_weights(leakage: float, prominence: float, per_class: float) -> np.ndarray:
    """Before any label is held out: trust the clusters if they are tight.

    Otherwise trust centroids that stand out, until there are labels enough to place planes.
    """
    tight = 1 / (1 + (leakage / HALFWAY_LEAKAGE) ** 4)
    grouped = np.clip((prominence - 1.2) / 0.5, 0, 1) / per_class
    return np.array([tight, (1 - tight) ** 2 * 0.7 * grouped, (1 - tight) * (1.5 - 1.35 * grouped), 0])


def fit_weights(scores: np.ndarray, codes: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The w ≥ 0 that minimises the log loss of softmax(Σ_e w_e scores[e]) plus two penalties.

    They are CAUTION/2 · |w - expected|², and TOLL · expected[CLUSTERS] on each weight but the clusters'.
    `scores` is experts x l x c, held out. The steps are Newton's, halved.
    """
    weights, count = expected, len(expected)
    toll = TOLL * expected[CLUSTERS] * (np.arange(count) != CLUSTERS)
    for _ in range(_NEWTON_STEPS):
        chances = softmax(pool(scores, weights))
        centred = scores - np.einsum("lc,elc->el", chances, scores)[:, :, None]
        gradient = (
            toll + CAUTION * (weights - expected) - centred[:, np.arange(len(codes)), codes].sum(axis=1)
        )
        hessian = (centred * chances).reshape(count, -1) @ centred.reshape(count, -1).T
        weights = weights + _bounded_step(hessian + CAUTION * np.eye(count), gradient, -weights) / 2
    return weights


def pool(scores: np.ndarray | list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.asarray(sum(weight * each for weight, each in zip(weights.tolist(), scores, strict=True)))


def _bounded_step(hessian: np.ndarray, gradient: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    step = np.zeros_like(gradient)
    for _ in range(_SWEEPS):
        for e in range(len(step)):
            step[e] = max(lowest[e], step[e] - (gradient[e] + hessian[e] @ step) / hessian[e, e])
    return step
