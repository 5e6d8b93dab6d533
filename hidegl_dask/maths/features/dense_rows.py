"""The projection of ordinary dense rows in one pass, with no copy of them.

A row is ordinary if it has no gap and no sentinel. The others need the careful steps of `Projection`.
"""

import numpy as np

from hidegl_dask.maths.features.missing import Cleaning
from hidegl_dask.maths.features.scaling import Scaling
from hidegl_dask.maths.numerics.compiled import kernel, subroutine
from hidegl_dask.maths.numerics.dense import multiply_packed, packed
from hidegl_dask.maths.numerics.lanes import (
    RUN,
    add_product,
    aligned,
    converted,
    largest,
    load,
    load_some,
    repeat,
    store,
    total,
)
from hidegl_dask.maths.numerics.registers import DOWN

_TILE_ROWS = 4 * DOWN
_CAST_CELLS = 2**18


def project_ordinary(
    rows: np.ndarray, cleaning: Cleaning, scaling: Scaling, axes: np.ndarray | None, out: np.ndarray
) -> np.ndarray:
    """Write the scaled rows, times `axes` if there are any, and return the scaled rows' squared lengths.

    The length is NaN for a row that is not ordinary. n x d rows, d x r axes and n x r `out`.
    """
    n, d = rows.shape
    squares = np.full(n, np.nan, np.float32)
    if cleaning.offset is not None and cleaning.offset.any():
        return squares
    number = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    with np.errstate(over="ignore", invalid="ignore"):
        # In two parts, so that a large offset costs no precision.
        centre, gain = scaling.centre.astype(number), number(scaling.gain)
        columns = np.zeros((5, -(-d // RUN) * RUN), number)
        columns[:, :d] = centre, scaling.centre - centre, scaling.scales, *cleaning.safe_range()
    columns[3, d:], columns[4, d:] = -1, 1
    panels = np.empty(0, np.float32) if axes is None else packed(axes)
    scaled = aligned(_TILE_ROWS * d + RUN, np.float32)
    tile = scaled[:-RUN].reshape(_TILE_ROWS, d)
    projected = tile if axes is None else np.empty((_TILE_ROWS, out.shape[1]), np.float32)
    # Each further type would be compiled anew, so those are cast in pieces.
    dtype = np.uint8 if rows.dtype == np.uint8 else number
    step = max(1, n) if rows.dtype == dtype and rows.flags.c_contiguous else max(_TILE_ROWS, _CAST_CELLS // d)
    for start in range(0, n, step):
        part = slice(start, start + step)
        values = np.require(rows[part], dtype, "C").view()
        values.flags.writeable = False
        _project(
            values, gain, scaling.unit_length, columns, panels, tile, projected, out[part], squares[part]
        )
    return squares


@kernel
def _project(
    rows: np.ndarray,
    gain: np.floating,
    unit_length: bool,
    columns: np.ndarray,
    panels: np.ndarray,
    tile: np.ndarray,
    projected: np.ndarray,
    out: np.ndarray,
    squares: np.ndarray,
) -> None:
    for start in range(0, len(rows), _TILE_ROWS):
        size = min(_TILE_ROWS, len(rows) - start)
        for i in range(size):
            squares[start + i] = _scale(rows, start + i, gain, unit_length, columns, tile, i)
        if len(panels):
            multiply_packed(tile[: max(size, DOWN)], panels, projected)
        for i in range(size):
            for f in range(out.shape[1]):
                out[np.uint64(start + i), f] = projected[i, f]


@subroutine
def _scale(
    rows: np.ndarray,
    row: int,
    gain: np.floating,
    unit_length: bool,
    columns: np.ndarray,
    tile: np.ndarray,
    at: int,
) -> float:
    """The map of `Scaling`, in the precision of `gain`. `columns` holds the five numbers of each feature."""
    d, width, number = rows.shape[1], columns.shape[1], columns.dtype.type
    factor, length = gain, repeat(number(0), RUN)
    if unit_length:
        for f in range(0, d, RUN):
            values = converted(load_some(rows, row * d + f, d - f, RUN), gain) * repeat(gain, RUN)
            length = add_product(length, values, values)
        if not 1e-20 < total(length) < 1e20:
            return np.nan
        factor = gain / np.sqrt(total(length))
    square, beyond = repeat(np.float32(0), RUN), repeat(number(-1), RUN)
    for f in range(0, d, RUN):
        values = converted(load_some(rows, row * d + f, d - f, RUN), gain)
        low, high = load(columns, 3 * width + f, RUN), load(columns, 4 * width + f, RUN)
        beyond = max(beyond, max(low - values, values - high))
        offsets = values * repeat(factor, RUN) - load(columns, f, RUN) - load(columns, width + f, RUN)
        scaled = converted(offsets * load(columns, 2 * width + f, RUN), np.float32(0))
        store(tile, at * d + f, scaled)
        square = add_product(square, scaled, scaled)
    return total(square) if largest(beyond) < 0 else np.nan
