"""What `metric="auto"` chooses: it tells counts, embeddings and columns in different units apart."""

import numpy as np

from hidegl_dask.maths.features import counts
from hidegl_dask.maths.features.missing import is_blank
from hidegl_dask.maths.features.pca import effective_dimension
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.sparse import Matrix

EMBEDDING_COLUMNS = 64
EMBEDDING_DIMENSIONS = 10
"""Rows that spread in this many directions differ little in length, and what difference there is is noise."""
UNITS_DIFFER = 25
"""The ratio of two columns' widths that suggests different units, if the other columns differ too."""

_BANDS_AGREE = 0.85
_ROWS = 512
_COLUMNS = 512


def choose_metric(sample: Matrix) -> str:
    """For a sample of raw rows."""
    if counts.are_counts(sample):
        return "counts"
    if counts.are_logarithms(sample):
        return "euclidean"
    if not isinstance(sample, np.ndarray):
        return "cosine"
    rows = thinned(sample, _ROWS)
    rows = np.where(is_blank(rows), np.nan, rows.astype(np.float64))
    if _are_embeddings(rows):
        return "cosine"
    return "standardized" if _units_differ(rows) else "euclidean"


def _are_embeddings(rows: np.ndarray) -> bool:
    rows = np.nan_to_num(rows)
    is_signed = np.median(rows.min(axis=1)) < 0
    # Among flags or tallies a row of zeros is an ordinary row, and it has no direction.
    may_be_zero = not is_signed and np.count_nonzero(rows, axis=1).min() < EMBEDDING_DIMENSIONS
    if rows.shape[1] < EMBEDDING_COLUMNS * (1 if is_signed else 2) or may_be_zero:
        return False
    some = thinned(rows.T, _COLUMNS).T
    scale = np.median(np.abs(some).max(axis=1)) or 1
    if effective_dimension(some / scale) >= EMBEDDING_DIMENSIONS:
        return True
    return is_signed and _lie_on_a_sphere(rows / scale)


def _lie_on_a_sphere(rows: np.ndarray) -> bool:
    """As the embeddings of a few tight classes do, though they spread in few directions."""
    with np.errstate(over="ignore", invalid="ignore"):
        short, length, long = np.quantile(np.linalg.norm(rows, axis=1), (0.1, 0.5, 0.9))
        spread = np.median(np.linalg.norm(rows - np.median(rows, axis=0), axis=1))
        return bool(spread > max(4 * (long - short), length / 5))


def _units_differ(rows: np.ndarray) -> bool:
    widths = np.array([_width(np.sort(column[~np.isnan(column)])) for column in thinned(rows.T, _COLUMNS)])
    if len(widths := widths[widths > 0]) < 2:
        return False
    narrow, lower, upper, widest = np.quantile(widths, (0.1, 0.25, 0.75, 1), method="nearest")
    if _are_spectra(rows):
        # A dim band is in the same unit as the others, and is mostly noise.
        return bool(widest > upper * UNITS_DIFFER)
    # One wide column among equal ones may as well be signal among noise, so it must be wider still.
    return bool(widest > narrow * UNITS_DIFFER ** (1 if upper > 2 * lower else 1.75))


def _are_spectra(rows: np.ndarray) -> bool:
    """Whether there are many columns, and most rise and fall with the next one."""
    if rows.shape[1] < EMBEDDING_COLUMNS:
        return False
    is_high = rows > np.sort(np.nan_to_num(rows), axis=0)[len(rows) // 2]
    return bool(np.median(np.mean(is_high[:, 1:] == is_high[:, :-1], axis=0)) > _BANDS_AGREE)


def _width(ordered: np.ndarray) -> float:
    """That of the densest quarter, which a gap between classes does not widen. Or a quarter of the range."""
    if len(ordered) < 2:
        return 0
    # A column that is often exactly zero, and otherwise no whole number, may be dead but for noise.
    if np.mean(ordered == 0) > 0.1 and (ordered != ordered.round()).any():
        return 0
    quarter = max(len(ordered) // 4, min(len(ordered) - 1, 8))
    tame = ordered[len(ordered) // 50 : len(ordered) - len(ordered) // 50]
    with np.errstate(over="ignore"):
        return float((ordered[quarter:] - ordered[:-quarter]).min() or (tame[-1] - tame[0]) / 4)
