"""Missing values: cells such as infinity or -9999 become NaN, and are then filled."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.numerics.kmeans import kmeans
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import find_nearest
from hidegl_dask.maths.numerics.sparse import from_rows, multiply_transposed

_PROTOTYPES = 64
_ROWS_PER_PROTOTYPE = 16

# What rasters, loggers and netCDF files put in an empty cell.
_INTEGER_FILLS = [-999, -9999, -99999, -999999, -32767, -32768, 32767, 65535, -(2**31)]
_FLOAT_FILLS = [np.finfo(np.float32).min, np.finfo(np.float32).max, 9.969209968386869e36]
_SENTINELS = np.array([*_INTEGER_FILLS, *_FLOAT_FILLS], np.float64)
_PLAIN = -999, 32767
"""No sentinel lies between these."""


@dataclass(frozen=True)
class Cleaning:
    offset: np.ndarray | None
    """Taken from integers that are too large for a float to tell apart, such as nanosecond timestamps."""
    bounds: np.ndarray
    """2 x d. A sentinel outside them means no data; inside them it is a number like any other."""

    def apply(self, rows: np.ndarray) -> np.ndarray:
        values = _as_floats(rows, self.offset)
        if not _is_plain(rows):
            outside = (values < self.bounds[0]) | (values > self.bounds[1])
            outside[outside] = is_blank(values[outside])
            values[outside] = np.nan
        return values

    def safe_range(self) -> np.ndarray:
        """2 x d. Strictly between them, `apply` changes no finite value."""
        low, high = self.bounds
        wider = np.minimum(low, _PLAIN[0]), np.maximum(high, _PLAIN[1])
        return np.where((low < _PLAIN[1]) & (high > _PLAIN[0]), wider, self.bounds)


def fit_cleaning(sample: np.ndarray, may_shift: bool) -> Cleaning:
    offset = None
    if may_shift and sample.dtype.kind in "iu" and sample.dtype.itemsize == 8:
        middle = np.sort(sample, axis=0)[len(sample) // 2]
        offset = middle * (np.abs(middle) > 2**52)
    values = sample
    if not _is_plain(sample):
        values = _as_floats(sample, offset)
        values[is_blank(sample)] = np.nan
    low, high = (extreme.reduce(values).astype(np.float64) for extreme in (np.fmin, np.fmax))
    with np.errstate(over="ignore"):
        spread = high - low
        # Beside one other value, 65535 is the white of a black and white image.
        bounds = [low - spread, high + np.where(spread > 0, spread, 65535)]
    return Cleaning(offset, np.nan_to_num(bounds))


def is_blank(values: np.ndarray) -> np.ndarray:
    """Which of these cells may stand for no data."""
    if values.size == 0 or _is_plain(values):
        return np.zeros(values.shape, bool)
    return ~np.isfinite(values) | np.isin(values, _SENTINELS)


def _as_floats(rows: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
    """A copy in the narrowest float type that holds these values."""
    if offset is not None and offset.any():
        rows = (rows - offset).view(np.int64) if rows.dtype == offset.dtype else rows - offset.astype(float)
    return rows.astype(np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64, order="C")


def _is_plain(rows: np.ndarray) -> bool:
    """A quick proof that there is no NaN, infinity or sentinel."""
    return rows.dtype.itemsize == 1 or (float(rows.min()) > _PLAIN[0] and float(rows.max()) < _PLAIN[1])


def fit_prototypes(scaled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The means of groups of the more complete rows."""
    scaled = thinned(scaled, _ROWS_PER_PROTOTYPE * _PROTOTYPES)
    gaps = np.isnan(scaled).sum(axis=1)
    scaled = scaled[gaps <= np.median(gaps)]
    known = ~np.isnan(scaled)
    rows = np.where(known, scaled, np.float32(0))
    centres = kmeans(rows, min(_PROTOTYPES, -(-len(rows) // 4)), 1, rng)
    owner, _ = find_nearest(rows, centres, 1)
    members = from_rows(owner, np.ones(owner.shape, np.float32), len(centres))
    sums, counts = (multiply_transposed(members, part) for part in (rows, known.astype(np.float32)))
    return (sums / np.maximum(counts, 1))[counts.any(axis=1)].astype(np.float32)


def fill(rows: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """Take a row's missing features from the prototype that is nearest in the features that it has."""
    known = ~np.isnan(rows)
    mismatch = known.astype(np.float32) @ (prototypes**2).T - 2 * np.where(known, rows, 0) @ prototypes.T
    return np.where(known, rows, prototypes[mismatch.argmin(axis=1)])
