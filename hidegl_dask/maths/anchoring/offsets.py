"""What the anchors miss of each row, x - Z·C, at one byte for each coordinate.

In many dimensions a row's anchors say little of which side of a plane it lies on. Its offset says the rest.
"""

import numpy as np

from hidegl_dask.maths.features.scaling import is_tame
from hidegl_dask.maths.numerics.compiled import kernel, plain
from hidegl_dask.maths.numerics.search import squared_lengths

STEPS_PER_SPREAD = 16
"""So a byte holds offsets of up to 8 standard deviations."""
LEAST_SPREAD = 1e-6
"""That of a constant coordinate, as a share of the widest."""


def spread_of(points: np.ndarray) -> np.ndarray:
    """Each coordinate's standard deviation, without the wild rows. It is never zero."""
    deviations = points[is_tame(squared_lengths(points))].std(axis=0)
    return np.maximum(deviations, np.float32(LEAST_SPREAD * (deviations.max() or 1)))


def encode(points: np.ndarray, rebuilt: np.ndarray, spread: np.ndarray) -> np.ndarray:
    codes = np.empty(points.shape, np.int8)
    _round_differences(plain(points), rebuilt, STEPS_PER_SPREAD / spread, codes)
    return codes


def decode(codes: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return codes * (spread / STEPS_PER_SPREAD)


@kernel
def _round_differences(points: np.ndarray, rebuilt: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """out = (points - rebuilt) · scales, rounded and clipped to a byte. All but `scales` are n x r."""
    for i in range(len(out)):
        for f in range(len(scales)):
            steps = (points[i, f] - rebuilt[i, f]) * scales[f]
            out[i, f] = np.rint(min(max(steps, np.float32(-127)), np.float32(127)))
