"""Moving k x c values along the walk: a few sparse products for short range, the slow modes for long."""

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.numerics.sparse import diagonal, multiply
from hidegl_dask.maths.prior.diffusion_map import DiffusionMap

SHORT_TIME = 26
"""The steps of the walk that `smooth` makes with its 10 products."""


def class_rate(diffusion_map: DiffusionMap, n_classes: int) -> float:
    """The rate of the slowest mode that would have to split a class, extrapolated past the modes at hand."""
    known = min(n_classes, len(diffusion_map.rates) - 1)
    return float(np.clip(diffusion_map.rates[known] * n_classes / max(known, 1), 1e-5, 0.3))


def smooth(diffusion_map: DiffusionMap, values: np.ndarray, time: float) -> np.ndarray:
    """Roughly walk^time · values, for a time of SHORT_TIME or more."""
    values = _repeat(diffusion_map.walk, values, None, 10, momentum=0.5)
    left = np.exp((SHORT_TIME - time) * diffusion_map.rates)[:, None]
    slow = diffusion_map.modes.T @ (diffusion_map.degrees[:, None] * values)
    return left[-1] * values + diffusion_map.modes @ ((left - left[-1]) * slow)


def settle(
    diffusion_map: DiffusionMap, start: np.ndarray, source: np.ndarray, leak: np.ndarray, steps: int
) -> np.ndarray:
    """Steps from `start` towards the X with (I - walk + diag(leak)) X = source. `leak` is k x 1."""
    kept = 1 / (1 + leak)
    return _repeat(diagonal(kept[:, 0]) @ diffusion_map.walk, start, kept * source, steps, momentum=0.7)


def nearby(diffusion_map: DiffusionMap, values: np.ndarray) -> np.ndarray:
    """walk³ · values"""
    return multiply(diffusion_map.walk, multiply(diffusion_map.walk, multiply(diffusion_map.walk, values)))


def _repeat(
    step: csr_array, start: np.ndarray, source: np.ndarray | None, count: int, momentum: float
) -> np.ndarray:
    """Repeat X ← step · X + source. With momentum, each product does the work of several."""
    step, push = step * np.float32(1 + momentum), None if source is None else (1 + momentum) * source
    before = current = np.ascontiguousarray(start)
    for _ in range(count):
        following = multiply(step, current)
        following -= momentum * before
        if push is not None:
            following += push
        before, current = current, following
    return current
