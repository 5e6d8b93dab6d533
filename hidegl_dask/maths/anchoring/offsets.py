"""What the anchors miss of each row, x - Z·C, at one byte for each coordinate.

In many dimensions a row's anchors say little of which side of a plane it lies on. Its offset says the rest.
"""

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.features.scaling import is_tame
from hidegl_dask.maths.numerics.compiled import kernel, plain
from hidegl_dask.maths.numerics.lanes import (
    RUN,
    add_product,
    load_some,
    prefetch,
    repeat,
    rounded,
    store_some,
)
from hidegl_dask.maths.numerics.search import squared_lengths
from hidegl_dask.maths.numerics.sparse import Matrix, parts

STEPS_PER_SPREAD = 16
"""So a byte holds offsets of up to 8 standard deviations."""
LEAST_SPREAD = 1e-6
"""That of a constant coordinate, as a share of the widest."""

_CACHED_BYTES = 2**23
_ROWS_AHEAD = 8


def spread_of(points: np.ndarray) -> np.ndarray:
    """Each coordinate's standard deviation, without the wild rows. It is never zero."""
    deviations = points[is_tame(squared_lengths(points))].std(axis=0)
    return np.maximum(deviations, np.float32(LEAST_SPREAD * (deviations.max() or 1)))


def encode(points: np.ndarray, z: Matrix, anchors: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """(points - z · anchors) in steps, rounded and clipped to a byte."""
    if isinstance(z, np.ndarray):
        return encode(points - z @ anchors, csr_array(z.shape, dtype=np.float32), anchors, spread)
    codes, scales = np.empty(points.shape, np.int8), plain(STEPS_PER_SPREAD / spread)
    order = np.arange(len(points))
    if anchors.nbytes > _CACHED_BYTES and z.nnz:
        # Rows with the same first anchor share many others. NumPy sorts 16-bit keys by radix.
        first = z.indices.take(z.indptr[:-1], mode="clip") // (1 + len(anchors) // 2**16)
        order = np.argsort(first.astype(np.uint16), kind="stable")
    _round_offsets(plain(points), *parts(z, np.float32), order, plain(anchors), scales, codes)
    return codes


def decode(codes: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return codes * (spread / STEPS_PER_SPREAD)


@kernel
def _round_offsets(
    points: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    anchors: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    rank, low, high = len(scales), repeat(np.float32(-127), RUN), repeat(np.float32(127), RUN)
    for turn, i in enumerate(order):
        if anchors.nbytes > _CACHED_BYTES:
            coming = order[min(turn + _ROWS_AHEAD, len(order) - 1)]
            prefetch(points, coming)
            prefetch(out, coming)
        for f in range(0, rank, RUN):
            rebuilt = repeat(np.float32(0), RUN)
            for entry in range(np.uint32(starts[i]), np.uint32(starts[i + 1])):
                anchor = load_some(anchors, columns[entry] * rank + f, rank - f, RUN)
                rebuilt = add_product(rebuilt, repeat(weights[entry], RUN), anchor)
            offset = load_some(points, i * rank + f, rank - f, RUN) - rebuilt
            steps = offset * load_some(scales, f, rank - f, RUN)
            store_some(out, i * rank + f, rank - f, rounded(min(max(steps, low), high)))
