"""Softmax."""

import numpy as np

from hidegl_dask.maths.numerics.compiled import kernel, plain


def softmax(scores: np.ndarray) -> np.ndarray:
    odds = exponentials(scores)
    odds /= np.einsum("kc->k", odds)[:, None]
    return odds


def exponentials(scores: np.ndarray) -> np.ndarray:
    """exp(scores), over each row's largest."""
    gaps = np.empty(scores.shape, scores.dtype)
    _below_largest(plain(scores), gaps)
    return np.exp(gaps, out=gaps)


@kernel
def _below_largest(scores: np.ndarray, out: np.ndarray) -> None:
    """out = scores - each row's largest, down to -30. NumPy is slow to reduce short rows."""
    for i in range(len(scores)):
        largest = scores[i, 0]
        for j in range(scores.shape[1]):
            largest = scores[i, j] if scores[i, j] > largest else largest
        for j in range(scores.shape[1]):
            gap = scores[i, j] - largest
            out[i, j] = -30 if gap < -30 else gap
