"""Moving k x m values along the walk: a few sparse products for short range, the slow modes for long."""

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.prior.diffusion_map import DiffusionMap

PRODUCTS = 10
SHORT_TIME = 26
"""How many steps of the walk that many products make, with their momentum."""


def class_rate(diffusion_map: DiffusionMap, n_classes: int) -> float:
    """The rate of the slowest mode that would have to split a class, extrapolated past the modes at hand."""
    known = min(n_classes, len(diffusion_map.rates) - 1)
    return float(np.clip(diffusion_map.rates[known] * n_classes / max(known, 1), 1e-5, 0.3))


def smooth(diffusion_map: DiffusionMap, values: np.ndarray, time: float) -> np.ndarray:
    """Roughly walk^time · values."""
    products = round(PRODUCTS * min(time / SHORT_TIME, 1))
    values = _repeat(diffusion_map.walk, values, products, momentum=0.5)
    if time <= SHORT_TIME:
        return values
    left = np.exp((SHORT_TIME - time) * diffusion_map.rates)[:, None]
    slow = diffusion_map.modes.T @ (diffusion_map.degrees[:, None] * values)
    return left[-1] * values + diffusion_map.modes @ ((left - left[-1]) * slow)


def reach(diffusion_map: DiffusionMap, sources: np.ndarray, rate: float, far: bool) -> np.ndarray:
    """Roughly (I - walk + rate)⁻¹ · sources / degrees. The slow modes carry it `far`."""
    modes, degrees = diffusion_map.modes, diffusion_map.degrees[:, None]
    start = modes @ (modes.T @ sources / (diffusion_map.rates + rate)[:, None]) if far else 0 * sources
    return settle(diffusion_map.walk, start, sources / degrees, np.full_like(degrees, rate), 24).clip(1e-20)


def settle(
    walk: csr_array, start: np.ndarray, source: np.ndarray, leak: np.ndarray, steps: int
) -> np.ndarray:
    """Steps from `start` towards the X with (I - walk + diag(leak)) X = source. `leak` is k x 1."""
    kept = 1 / (1 + leak)
    return _repeat(walk, start, steps, 0.7, kept[:, 0], kept * source)


def _repeat(
    walk: csr_array,
    start: np.ndarray,
    count: int,
    momentum: float,
    kept: np.ndarray | None = None,
    source: np.ndarray | None = None,
) -> np.ndarray:
    """Repeat X ← diag(kept) · walk · X + source. With momentum, each product does the work of several."""
    entries = walk.data * np.float32(1 + momentum)
    if kept is not None:
        entries *= np.repeat(kept, np.diff(walk.indptr))
    step = csr_array((entries, walk.indices, walk.indptr), walk.shape)
    push = [] if source is None else [(1 + momentum, source)]
    before = current = start
    for _ in range(count):
        before, current = current, multiply(step, current, (-momentum, before), *push)
    return current
