"""Scaling and principal axes for sparse rows. Their mean is taken off after each product, never before."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.features.pca import PrincipalAxes, choose_rank, with_folding
from hidegl_dask.maths.features.scaling import Scaling, is_tame, typical
from hidegl_dask.maths.numerics.compiled import kernel
from hidegl_dask.maths.numerics.kmeans import kmeans
from hidegl_dask.maths.numerics.search import find_nearest, squared_lengths
from hidegl_dask.maths.numerics.sparse import from_rows, multiply, parts

WIDE = 2048
"""A sparse sample with more columns is never made dense."""

_SKETCH = 128
_MOST_CELLS = 2**23
"""Of the axes, which every task needs. Very wide rows get fewer than `_SKETCH`."""
_POWER_STEPS = 3
_PROTOTYPES = 32
_FARTHEST_MEAN = 100.0
"""A squared length. Past it, taking the mean off afterwards would cost float32 its precision."""


@dataclass(frozen=True)
class CentredRows:
    """The scaled rows `entries` - `mean`, never formed."""

    entries: csr_array
    mean: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "CentredRows":
        return CentredRows(self.entries[rows], self.mean)

    def __matmul__(self, matrix: np.ndarray) -> np.ndarray:
        return multiply(self.entries, matrix) - self.mean @ matrix


def holds_values(rows: csr_array) -> np.ndarray:
    """Which rows have an entry that is finite and not zero."""
    before = np.r_[0, np.cumsum(np.isfinite(rows.data) & (rows.data != 0))]
    return np.diff(before[rows.indptr]) > 0


def suits_sparse(scaling: Scaling) -> bool:
    return bool(np.square(scaling.centre * scaling.scales).sum() < _FARTHEST_MEAN)


def scale_sparse(
    rows: csr_array, scaling: Scaling, prototypes: np.ndarray | None = None
) -> tuple[CentredRows, np.ndarray]:
    """As `Scaling.apply`, and then `fill`. A row with no features has NaN for its squared length."""
    mean, scales = (scaling.centre * scaling.scales).astype(np.float32), scaling.scales * scaling.gain
    starts, columns, values = parts(rows)
    scaled, squares = np.empty(len(values), np.float32), np.empty(rows.shape[0])
    _scale_entries(starts, columns, values, scaling.gain, scaling.unit_length, scales, mean, scaled, squares)
    entries = csr_array((scaled, columns, starts), rows.shape)
    if prototypes is not None and np.isnan(squares).any() and np.isnan(scaled).any():
        is_empty = np.isnan(squares) & ~holds_values(entries)
        _fill(entries, np.ascontiguousarray((prototypes + mean).T))
        squares = np.where(is_empty, np.nan, entries.power(2).sum(axis=1) - 2 * (entries @ mean))
    return CentredRows(entries, mean), squares + np.square(mean, dtype=np.float64).sum()


def fit_sparse_scaling(sample: csr_array, metric: str) -> Scaling:
    """As `fit_scaling`, but centred on the mean. The sample has no NaN and no empty row."""
    d = sample.shape[1]
    gain = 2.0 ** -np.frexp(typical(np.abs(sample.data)))[1]
    plain = Scaling(float(gain), metric == "cosine", np.zeros(d), np.ones(d), 1.0)
    rows, squares = scale_sparse(sample, plain)
    entries = rows.entries[is_tame(squares / typical(squares))]
    centre, scales = entries.mean(axis=0, dtype=np.float64), np.ones(d)
    if metric == "standardized":
        variances = entries.astype(np.float64).power(2).mean(axis=0) - centre**2
        scales = np.divide(1, np.sqrt(variances.clip(0)), out=np.zeros(d), where=variances > 1e-9 * centre**2)
    scaling = replace(plain, centre=centre, scales=scales)
    radius = np.sqrt(typical(scale_sparse(sample, scaling)[1]))
    return replace(scaling, scales=scales / radius, unit=radius / gain if metric == "euclidean" else radius)


def fit_sparse_axes(
    rows: CentredRows, squares: np.ndarray, rank: int | Literal["auto"], n_rows: int, rng: np.random.Generator
) -> PrincipalAxes:
    """By power iteration. `squares` are the rows' squared lengths."""
    n, d = rows.entries.shape
    by_column = csr_array(rows.entries.T)
    width = np.clip(_MOST_CELLS // d, _SKETCH // 4, _SKETCH) if rank == "auto" else rank + 16
    scores = rng.standard_normal((n, min(n, width)), np.float32)
    for _ in range(1 + _POWER_STEPS):
        basis = multiply(by_column, scores - scores.mean(axis=0))
        basis = basis @ _whitening(basis)
        scores = rows @ basis
    variances, turn = np.linalg.eigh((scores.T @ scores).astype(np.float64) / n)
    variances, turn = variances[::-1].clip(0), turn[:, ::-1].astype(np.float32)
    if rank == "auto":
        rest = max(min(n, d) - len(variances), 1)
        tail = np.full(rest, max(squares.mean() - variances.sum(), 0) / rest)
        rank = choose_rank(np.r_[variances, tail], n, n_rows)
    turn = turn[:, :rank]
    return with_folding(basis @ turn, squares - squared_lengths(scores @ turn), rng)


def fit_sparse_prototypes(rows: CentredRows, axes: PrincipalAxes, rng: np.random.Generator) -> np.ndarray:
    """The means of groups of the rows."""
    points = rows @ axes.principal
    centres = kmeans(points, min(_PROTOTYPES, -(-len(points) // 4)), 2, rng)
    members = from_rows(find_nearest(points, centres, 1)[0], np.ones((len(points), 1), "f4"), len(centres))
    sizes = members.sum(axis=0)
    return (members.T @ rows.entries).toarray()[sizes > 0] / sizes[sizes > 0, None] - rows.mean


def _whitening(basis: np.ndarray) -> np.ndarray:
    """What makes these columns orthonormal, less those that repeat the others. It is far faster than QR."""
    tall = np.array_split(basis, 1 + len(basis) // 8192)
    strengths, turn = np.linalg.eigh(sum((part := each.astype(np.float64)).T @ part for each in tall))
    kept = strengths >= 1e-8 * strengths[-1]
    return (turn[:, kept] / np.sqrt(strengths[kept].clip(1e-30))).astype(np.float32)


def _fill(entries: csr_array, profiles: np.ndarray) -> None:
    """Take the NaN entries, in place, from the column of `profiles` that is nearest in the others."""
    gaps = np.isnan(entries.data)
    entries.data[gaps] = 0
    holes = csr_array((gaps.astype(np.float32), entries.indices, entries.indptr), entries.shape, copy=True)
    holes.eliminate_zeros()
    mismatch = (profiles**2).sum(axis=0) - multiply(holes, profiles**2) - 2 * multiply(entries, profiles)
    entries.data[gaps] = profiles[holes.indices, np.repeat(mismatch.argmin(axis=1), np.diff(holes.indptr))]


@kernel
def _scale_entries(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    gain: float,
    unit_length: bool,
    scales: np.ndarray,
    mean: np.ndarray,
    out: np.ndarray,
    squares: np.ndarray,
) -> None:
    """out = values · scales [/ |values · gain|], and squares = |out|² - 2 out·mean. Infinity becomes NaN."""
    for i in range(len(squares)):
        start, stop = np.uint32(starts[i]), np.uint32(starts[i + 1])
        factor = 1.0
        if unit_length:
            length = 0.0
            for entry in range(start, stop):
                length += (values[entry] * gain) ** 2 if np.isfinite(values[entry]) else 0.0
            factor = 1 / np.sqrt(length) if length > 0 else np.nan
        square = 0.0 if factor == factor else np.nan
        for entry in range(start, stop):
            column = np.uint32(columns[entry])
            value = min(max(values[entry] * factor * scales[column], -1e15), 1e15)
            value = value if np.isfinite(values[entry] * factor) else np.nan
            out[entry] = value
            square += value * (value - 2 * mean[column])
        squares[i] = square
