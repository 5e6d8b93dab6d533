"""From raw feature rows to points: clean, scale, fill the gaps, and keep the principal axes."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.errors import InputError
from hidegl_dask.maths.context import Context
from hidegl_dask.maths.features import counts, sparse_rows
from hidegl_dask.maths.features.dense_rows import project_ordinary
from hidegl_dask.maths.features.metric import choose_metric
from hidegl_dask.maths.features.missing import Cleaning, fill, fit_cleaning, fit_prototypes
from hidegl_dask.maths.features.pca import PrincipalAxes, fit_axes
from hidegl_dask.maths.features.scaling import WILD_RADIUS, Scaling, fit_scaling, is_tame
from hidegl_dask.maths.numerics.rows import PerRow
from hidegl_dask.maths.numerics.search import squared_lengths
from hidegl_dask.maths.numerics.sparse import Matrix

Rank = int | Literal["auto"] | None

_TILE_CELLS = 200_000
_DENSE_TILE_CELLS = 2_000_000
_SPARSE_TILE_ENTRIES = 500_000
_ROWS_CHECKED = 32


@dataclass(frozen=True)
class Points(PerRow):
    """Projected rows."""

    coordinates: np.ndarray
    """n x r float32; zeros for a row with no features."""
    discarded: np.ndarray
    """The squared length that the projection dropped; NaN for a row with no features."""

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.discarded)


@dataclass(frozen=True)
class Projection:
    cleaning: Cleaning
    scaling: Scaling
    prototypes: np.ndarray
    """Means of groups of scaled rows, to fill gaps from."""
    axes: PrincipalAxes | None
    """None keeps every feature."""
    depth: float | None = None
    """For raw counts, the total to which each row is scaled before the logarithm."""
    logarithms: bool = False
    """Whether the rows were counts that had been normalised already, so that raw ones are a mistake."""
    context: Context | None = None
    """Of a scene. `apply` turns each row to its axes, and `passes.context` brings in the row's neighbours."""
    metric: str | None = None
    """As given, or as chosen from the sample."""
    spherical: bool = False
    """Whether points are set to length 1. In many dimensions, short ones are near to too many others."""

    @property
    def rank(self) -> int:
        return self.context.rank if self.context else self._width

    @property
    def _width(self) -> int:
        return len(self.scaling.centre) if self.axes is None else self.axes.principal.shape[1]

    def apply(self, rows: Matrix) -> Points:
        points = self._apply(rows)
        if self.context:
            return Points(points.coordinates @ self.context.axes, 0 * points.discarded)
        if self.spherical:
            onto_sphere(points.coordinates)
        return points

    def _apply(self, rows: Matrix) -> Points:
        if self.depth is not None:
            counts.require_counts(rows[:_ROWS_CHECKED])
        elif self.logarithms:
            counts.refuse_counts(rows[:_ROWS_CHECKED])
        if self.depth is None and isinstance(rows, np.ndarray):
            return self._project_dense(rows)

        n, d = rows.shape
        project, step = self._project_dense, max(64, _DENSE_TILE_CELLS // d)
        if isinstance(rows, csr_array) and self.axes is not None and sparse_rows.suits_sparse(self.scaling):
            project, step = self._project_sparse, 1 + _SPARSE_TILE_ENTRIES * n // (1 + rows.nnz)
        tiles = (rows[start : start + step] for start in range(0, max(n, 1), step))
        return Points.followed_by(
            *(project(tile if self.depth is None else counts.normalise(tile, self.depth)) for tile in tiles)
        )

    def _project_sparse(self, rows: Matrix) -> Points:
        assert self.axes is not None
        return _tamed(*self.axes.project(*sparse_rows.scale_sparse(rows, self.scaling, self.prototypes)))

    def _project_dense(self, rows: Matrix) -> Points:
        rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
        coordinates = np.empty((len(rows), self._width), np.float32)
        principal, unusual = (None, 0) if self.axes is None else (self.axes.principal, self.axes.unusual)
        squares = project_ordinary(rows, self.cleaning, self.scaling, principal, coordinates)
        with np.errstate(invalid="ignore"):
            discarded = 0 * squares if principal is None else (squares - squared_lengths(coordinates)).clip(0)
        others = np.flatnonzero(~((squares < WILD_RADIUS**2) & (discarded <= unusual)))
        for start in range(0, len(others), step := max(64, _TILE_CELLS // rows.shape[1])):
            some = others[start : start + step]
            coordinates[some], discarded[some] = vars(self._project_carefully(rows[some])).values()
        return Points(coordinates, discarded)

    def _project_carefully(self, rows: np.ndarray) -> Points:
        scaled, squares = self.scaling.apply(self.cleaning.apply(rows))
        if (gaps := np.isnan(squares)).any():
            gaps &= ~np.isnan(scaled).all(axis=1)
            scaled[gaps] = fill(scaled[gaps], self.prototypes)
            squares[gaps] = squared_lengths(scaled[gaps])
        return (
            _tamed(scaled, 0 * squares) if self.axes is None else _tamed(*self.axes.project(scaled, squares))
        )


def onto_sphere(coordinates: np.ndarray) -> np.ndarray:
    """In place. A row at the centre stays there."""
    coordinates *= (squared_lengths(coordinates)[:, None] + np.float32(1e-4)) ** np.float32(-0.5)
    return coordinates


def fit_projection(
    sample: Matrix, metric: str, rank: Rank, rng: np.random.Generator, n_rows: int = 0
) -> Projection:
    """Fit to a sample of the `n_rows` raw rows. A sparse one has no NaN and no empty row."""
    _require_rows(sample, metric)
    metric = choose_metric(sample) if metric == "auto" else metric
    fit = _fit_dense if isinstance(sample, np.ndarray) else _fit_sparse
    if metric != "counts":
        return replace(
            fit(sample, metric, rank, rng, n_rows), metric=metric, logarithms=counts.are_logarithms(sample)
        )
    counts.require_counts(sample)
    depth = counts.usual_depth(sample)
    return replace(
        fit(counts.normalise(sample, depth), "cosine", rank, rng, n_rows), metric=metric, depth=depth
    )


def _fit_sparse(sample: Matrix, metric: str, rank: Rank, rng: np.random.Generator, n_rows: int) -> Projection:
    if rank is None:
        raise InputError(
            f"{sample.shape[1]:,} sparse features are too many to keep. Leave n_components at auto."
        )
    cleaning = fit_cleaning(np.outer([sample.min(), sample.max()], np.ones(sample.shape[1])), may_shift=False)
    scaling = sparse_rows.fit_sparse_scaling(sample, metric)
    rows, squares = sparse_rows.scale_sparse(sample, scaling)
    rows, squares = rows[is_tame(squares)], squares[is_tame(squares)]
    axes = sparse_rows.fit_sparse_axes(rows, squares, rank, n_rows, rng)
    return Projection(cleaning, scaling, sparse_rows.fit_sparse_prototypes(rows, axes, rng), axes)


def _fit_dense(sample: Matrix, metric: str, rank: Rank, rng: np.random.Generator, n_rows: int) -> Projection:
    cleaning = fit_cleaning(sample, may_shift=metric != "cosine")
    values = cleaning.apply(sample)
    scaling = fit_scaling(values, metric)
    scaled, squares = scaling.apply(values)
    del values
    if (gaps := np.isnan(squares)).any():
        usable = ~np.isnan(scaled).all(axis=1)
        scaled, gaps = _require_rows(scaled[usable], metric), gaps[usable]
        squares = np.nansum(np.square(scaled), axis=1)

    counted = is_tame(squares)
    tame, gaps = scaled if counted.all() else scaled[counted], gaps[counted]
    prototypes = fit_prototypes(tame, rng)
    tame[gaps] = fill(tame[gaps], prototypes)
    # The scaling centred on the median, and what the axes discard is measured from the mean.
    mean = tame.mean(axis=0, dtype=np.float64).astype(np.float32)
    tame -= mean
    axes = None if rank is None else fit_axes(tame, rank, n_rows, rng)
    return Projection(cleaning, scaling.shifted(mean), prototypes - mean, axes)


def _tamed(coordinates: np.ndarray, discarded: np.ndarray) -> Points:
    points = Points(coordinates.astype(np.float32, copy=False), discarded.astype(np.float32))
    points.coordinates[~points.present] = 0
    _draw_in(points.coordinates)
    return points


def _draw_in(coordinates: np.ndarray) -> None:
    """Shorten wild rows logarithmically, so that float32 can hold them beside the others."""
    lengths = np.sqrt(squared_lengths(coordinates))[:, None] / WILD_RADIUS
    wild = lengths[:, 0] > 1
    coordinates[wild] *= (1 + 10 * np.log1p((lengths[wild] - 1) / 10)) / lengths[wild]


def _require_rows(rows: Matrix, metric: str) -> Matrix:
    if rows.shape[0] == 0:
        zeros = "all zeros, which has no direction, or " if metric in ("cosine", "counts") else ""
        raise InputError(f"No row has features to learn from: each is {zeros}NaN, infinite or no-data.")
    return rows
