"""From raw feature rows to points: clean, scale, fill the gaps, and keep the principal axes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.maths.features.missing import Cleaning, fill, fit_cleaning, fit_prototypes
from hidegl_dask.maths.features.pca import PrincipalAxes, fit_axes
from hidegl_dask.maths.features.scaling import WILD_RADIUS, Scaling, fit_scaling, is_tame
from hidegl_dask.maths.numerics.rows import PerRow
from hidegl_dask.maths.numerics.search import squared_lengths

Rank = int | Literal["auto"] | None

_TILE_CELLS = 200_000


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

    @property
    def rank(self) -> int:
        return len(self.scaling.centre) if self.axes is None else self.axes.principal.shape[1]

    def apply(self, rows: np.ndarray) -> Points:
        points = Points(np.empty((len(rows), self.rank), np.float32), np.empty(len(rows), np.float32))
        step = max(64, _TILE_CELLS // rows.shape[1])
        for start in range(0, len(rows), step):
            tile = slice(start, start + step)
            points.coordinates[tile], points.discarded[tile] = self._project(rows[tile])
        points.coordinates[~points.present] = 0
        _draw_in(points.coordinates)
        return points

    def _project(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scaled, squares = self.scaling.apply(self.cleaning.apply(rows))
        if (gaps := np.isnan(squares)).any():
            gaps &= ~np.isnan(scaled).all(axis=1)
            scaled[gaps] = fill(scaled[gaps], self.prototypes)
            squares[gaps] = squared_lengths(scaled[gaps])
        return (scaled, 0 * squares) if self.axes is None else self.axes.project(scaled, squares)


def fit_projection(
    sample: np.ndarray, metric: str, rank: Rank, rng: np.random.Generator, n_rows: int = 0
) -> Projection:
    """Fit to a sample of the `n_rows` raw rows."""
    _require_rows(sample, metric)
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


def _draw_in(coordinates: np.ndarray) -> None:
    """Shorten wild rows logarithmically, so that float32 can hold them beside the others."""
    lengths = np.sqrt(squared_lengths(coordinates))[:, None] / WILD_RADIUS
    wild = lengths[:, 0] > 1
    coordinates[wild] *= (1 + 10 * np.log1p((lengths[wild] - 1) / 10)) / lengths[wild]


def _require_rows(rows: np.ndarray, metric: str) -> np.ndarray:
    if len(rows) == 0:
        zeros = "all zeros, which has no direction, or " if metric == "cosine" else ""
        raise InputError(f"No row has features to learn from: each is {zeros}NaN, infinite or no-data.")
    return rows
