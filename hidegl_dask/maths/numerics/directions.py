"""Rows as directions, and their sums by class."""

import numpy as np

from hidegl_dask.maths.numerics.search import squared_lengths
from hidegl_dask.maths.numerics.sparse import from_rows, multiply_transposed


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """At length 1. A row of zeros stays as it is."""
    return rows / np.sqrt(squared_lengths(rows) + np.float32(1e-20))[:, None]


def class_sums(values: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """c x r, for m x r values."""
    members = from_rows(codes.astype(np.int32)[:, None], np.ones((len(codes), 1), np.float32), n_classes)
    return multiply_transposed(members, values.astype(np.float32)).astype(np.float32)
