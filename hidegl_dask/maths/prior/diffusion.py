"""Moving k x m values along the walk: a few sparse products for short range, the slow modes for long."""

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.prior.diffusion_map import DiffusionMap

BLUR = 0.5
"""How much of an anchor's features is taken from its neighbours, which takes out noise."""


def class_rate(diffusion_map: DiffusionMap, n_classes: int) -> float:
    """The rate of the slowest mode that would have to split a class, extrapolated past the modes at hand."""
    known = min(n_classes, len(diffusion_map.rates) - 1)
    return float(np.clip(diffusion_map.rates[known] * n_classes / max(known, 1), 1e-5, 0.3))


def blur(walk: csr_array, points: np.ndarray, damping: float, steps: int) -> np.ndarray:
    """Steps towards the X with X = (1 - damping) · points + damping · walk · X."""
    step, blurred = walk * np.float32(damping), points
    for _ in range(steps):
        blurred = multiply(step, blurred, (1 - damping, points))
    return blurred


def smooth(walk: csr_array, values: np.ndarray, products: int) -> np.ndarray:
    """Roughly walk^(2.6 · products) · values."""
    return _repeat(walk, values, products, momentum=0.5)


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
