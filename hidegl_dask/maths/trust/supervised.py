"""What the labels give without the graph, to compare with."""

import numpy as np

from hidegl_dask.maths.numerics.search import divide, find_nearest
from hidegl_dask.maths.numerics.softmax import softmax

UNIT_ROW_WEIGHT = 10.0
"""Rows of length 1 want a tenth of the usual penalty, which is to give each this weight."""

_MOST_REGRESSION_CELLS = 2_000_000
_REGRESSION_STEPS = 30
_MANY_LABELS = 20_000
_ROWS_AT_ONCE = 8192


def nearest_label(points: np.ndarray, codes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    cells = divide(points) if len(points) > _MANY_LABELS else None
    return codes[find_nearest(queries, points, 1, cells)[0][:, 0]]


def logistic_regression(points: np.ndarray, codes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Fitted by accelerated steps under Böhning's fixed bound on the curvature, XᵀX / 2."""
    design = np.column_stack([points, np.ones(len(points), np.float32)])
    penalty = np.r_[np.full(points.shape[1], 1 / UNIT_ROW_WEIGHT), 1e-3].astype(np.float32)
    inverse = np.linalg.inv(design.T.astype(np.float64) @ design / 2 + np.diag(penalty)).astype(np.float32)
    slopes = ahead = np.zeros((len(penalty), codes.max() + 1), np.float32)
    for step in range(_REGRESSION_STEPS):
        errors = softmax(design @ ahead)
        errors[np.arange(len(codes)), codes] -= 1
        before, slopes = slopes, ahead - inverse @ (design.T @ errors + penalty[:, None] * ahead)
        ahead = slopes + step / (step + 3) * (slopes - before)
    parts = np.array_split(queries, 1 + len(queries) // _ROWS_AT_ONCE)
    return np.concatenate([(part @ slopes[:-1] + slopes[-1]).argmax(axis=1) for part in parts])


def baselines_for(n_labels: int, n_classes: int) -> dict:
    """By name, the methods that stay quick at this size."""
    methods = {"nearest labelled row": nearest_label}
    if n_labels * n_classes <= _MOST_REGRESSION_CELLS:
        methods["logistic regression"] = logistic_regression
    return methods
