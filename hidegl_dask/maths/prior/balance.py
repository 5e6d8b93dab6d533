"""Softmax, and softmax that leans towards given class shares."""

import numpy as np

from hidegl_dask.maths.numerics.compiled import kernel, plain

_SINKHORN_STEPS = 12


def softmax(scores: np.ndarray) -> np.ndarray:
    odds = _odds(scores)
    odds /= np.einsum("kc->k", odds)[:, None]
    return odds


def balanced(scores: np.ndarray, weights: np.ndarray, shares: np.ndarray, firmness: float) -> np.ndarray:
    """softmax(scores + b), where b = firmness · log(shares / the shares that result).

    `scores` is k x c, and `weights` is each of its rows' share of the data.
    """
    odds, boost = _odds(scores), np.ones(len(shares), np.float32)
    for _ in range(_SINKHORN_STEPS):
        unboosted = (weights / (odds @ boost)) @ odds
        boost = ((shares / unboosted) ** (firmness / (1 + firmness))).clip(1e-8, 1e8).astype(np.float32)
    odds *= boost
    odds /= np.einsum("kc->k", odds)[:, None]
    return odds


def _odds(scores: np.ndarray) -> np.ndarray:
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
