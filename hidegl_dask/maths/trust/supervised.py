"""What the labels give without the graph, to compare with."""

import warnings

import numpy as np

from hidegl_dask.maths.numerics.search import divide, find_nearest

UNIT_ROW_WEIGHT = 10.0
"""Rows of length 1 want a tenth of the default penalty. Weights say so in every version of scikit-learn."""

_MOST_REGRESSION_CELLS = 2_000_000
_MANY_LABELS = 20_000
_ROWS_AT_ONCE = 8192


def nearest_label(points: np.ndarray, codes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    cells = divide(points) if len(points) > _MANY_LABELS else None
    return codes[find_nearest(queries, points, 1, cells)[0][:, 0]]


def logistic_regression(points: np.ndarray, codes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        # Of stopping early, and of there being nearly as many classes as labels.
        warnings.simplefilter("ignore", UserWarning)
        model = LogisticRegression().fit(points, codes, np.full(len(codes), UNIT_ROW_WEIGHT))
    starts = range(0, len(queries), _ROWS_AT_ONCE)
    return np.concatenate([model.predict(queries[at : at + _ROWS_AT_ONCE]) for at in starts])


def baselines_for(n_labels: int, n_classes: int) -> dict:
    """By name, the methods that stay quick at this size."""
    methods = {"nearest labelled row": nearest_label}
    if n_labels * n_classes <= _MOST_REGRESSION_CELLS:
        methods["logistic regression"] = logistic_regression
    return methods
