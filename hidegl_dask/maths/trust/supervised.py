"""What the labels give without the graph, to compare with."""

import numpy as np

from hidegl_dask.maths.numerics.search import divide, find_nearest
from hidegl_dask.maths.prior.columns import Columns
from hidegl_dask.maths.prior.rule import softmax_regression

UNIT_ROW_WEIGHT = 10.0
"""Rows of length 1 want a tenth of the usual penalty, which is to give each this weight."""

_MOST_REGRESSION_CELLS = 2_000_000
_MANY_LABELS = 20_000
_ROWS_AT_ONCE = 8192


def nearest_label(points: np.ndarray, codes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    cells = divide(points) if len(points) > _MANY_LABELS else None
    return codes[find_nearest(queries, points, 1, cells)[0][:, 0]]


def logistic_regression(points: np.ndarray, codes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    ones, columns = np.ones(len(codes), np.float32), Columns.one_each(len(codes), codes.max() + 1)
    penalty = np.diag(np.r_[np.full(points.shape[1], 1 / UNIT_ROW_WEIGHT), 1e-3])
    planes = softmax_regression(np.c_[points, ones], columns, columns.one_hot(codes), ones, penalty)
    parts = np.array_split(queries, 1 + len(queries) // _ROWS_AT_ONCE)
    return np.concatenate([(part @ planes.slopes.T + planes.intercepts).argmax(axis=1) for part in parts])


def baselines_for(n_labels: int, n_classes: int) -> dict:
    """By name, the methods that stay quick at this size."""
    methods = {"nearest labelled row": nearest_label}
    if n_labels * n_classes <= _MOST_REGRESSION_CELLS:
        methods["logistic regression"] = logistic_regression
    return methods
