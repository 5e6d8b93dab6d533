"""Raw counts, of genes or words: how to recognise them, and their usual normalisation."""

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.errors import InputError
from hidegl_dask.maths.numerics.sparse import Matrix

_FEWEST_COLUMNS = 50
_FEWEST_COLUMNS_OF_RATES = 200
_LEAST_SHARE_OF_ZEROS = 0.3
_LONG_TAIL = 2.0
"""Standard deviation over mean. It is about 0.5 for pixels and logarithms, and mostly above 2 for genes."""
_LARGEST_LOGARITHM = 25
_ENOUGH_VALUES = 200_000


def are_counts(rows: Matrix) -> bool:
    """Whether these rows look like counts, or like rates such as counts per million. Pixels do not."""
    values, zeros = _positive_values(rows)
    if not len(values):
        return False
    distinct, repeats = np.unique(values, return_counts=True)
    is_whole, commonest = _are_whole(distinct), distinct[np.argsort(-repeats, kind="stable")]
    if is_whole and len(distinct) > 2 and commonest[:2].tolist() == [1, 2]:
        return True
    if rows.shape[1] < _FEWEST_COLUMNS_OF_RATES or zeros < _LEAST_SHARE_OF_ZEROS:
        return False
    depths = _depths(rows[:64])
    is_typical = is_whole or depths.std() < 0.01 * depths.mean()
    return bool(values.std() > (1 if is_typical else _LONG_TAIL) * values.mean())


def are_logarithms(rows: Matrix) -> bool:
    """Whether these rows look like counts that have been normalised already."""
    values, zeros = _positive_values(rows)
    if not len(values) or zeros < _LEAST_SHARE_OF_ZEROS or _are_whole(values):
        return False
    return bool(1 < values.max() < _LARGEST_LOGARITHM and values.std() < values.mean())


def require_counts(rows: Matrix) -> None:
    values = rows if isinstance(rows, np.ndarray) else rows.data
    if ((values < 0) & np.isfinite(values)).any() or are_logarithms(rows):
        raise InputError(
            "These rows are normalised already, and the model takes raw counts. Give their counts, which an "
            "atlas often keeps in layers/counts, or normalise every input alike and leave the metric at auto."
        )


def refuse_counts(rows: Matrix) -> None:
    if are_counts(rows):
        raise InputError(
            "These rows are raw counts, and the model's rows are log-normalised. Give raw counts for both, "
            "or treat these alike, as with scanpy.pp.normalize_total and scanpy.pp.log1p."
        )


def usual_depth(rows: Matrix) -> float:
    """The median of the rows' totals."""
    depths = _depths(rows)
    return float(np.median(depths[depths > 0])) if (depths > 0).any() else 1.0


def normalise(rows: Matrix, depth: float) -> Matrix:
    """log(1 + x · depth / Σx) as float32. A row with no count becomes NaN, or if sparse stays empty."""
    with np.errstate(divide="ignore", invalid="ignore"):
        factors = (depth / _depths(rows)).astype(np.float32)
        if isinstance(rows, np.ndarray):
            return np.log1p(rows.astype(np.float32) * factors[:, None])
        values = np.repeat(factors, np.diff(rows.indptr))
        values *= rows.data
        return csr_array((np.log1p(values, out=values), rows.indices, rows.indptr), rows.shape)


def _depths(rows: Matrix) -> np.ndarray:
    if isinstance(rows, np.ndarray):
        return rows.sum(axis=1, dtype=np.float64, where=np.isfinite(rows))
    depths = rows.sum(axis=1)
    if np.isfinite(depths).all():
        return depths
    return _depths(csr_array((np.nan_to_num(rows.data, posinf=0), rows.indices, rows.indptr), rows.shape))


def _positive_values(rows: Matrix) -> tuple[np.ndarray, float]:
    """Those of some of the rows, and the share of zeros there. None if the rows cannot stand for counts."""
    some = rows[:: 1 + rows.size // _ENOUGH_VALUES]
    values = some if isinstance(some, np.ndarray) else some.data
    if rows.shape[1] < _FEWEST_COLUMNS or not values.size or (values < 0).any():
        return np.zeros(0), 0
    values = values[(values > 0) & np.isfinite(values)].astype(np.float64)
    return values, 1 - len(values) / (some.shape[0] * some.shape[1])


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == values.round()).all())
