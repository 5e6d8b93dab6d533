"""The metric: a shift and scale of the features after which plain distances apply, at about unit size."""

from dataclasses import dataclass, replace

import numpy as np

from hidegl_dask.maths.numerics.compiled import kernel
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.threads import spread

METRICS = ("auto", "euclidean", "cosine", "standardized", "counts")

WILD_RADIUS = 10.0
"""A row this many typical radii from the centre has no say in the scales or the principal axes."""

_CELLS_PER_THREAD = 500_000
_ROWS_FOR_MEDIANS = 512
_LARGEST = 1e15


@dataclass(frozen=True)
class Scaling:
    """x -> (x · gain [/ |x · gain|] - centre) · scales"""

    gain: float
    """A power of two, so that no square overflows or underflows."""
    unit_length: bool
    centre: np.ndarray
    scales: np.ndarray
    unit: float
    """The length, in the metric's own terms, that becomes 1."""

    def apply(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scaled rows as float32, and their squared lengths. NaN stays NaN."""
        scaled, squares = np.empty(values.shape, np.float32), np.empty(len(values))
        terms = self.gain, self.unit_length, self.centre, self.scales
        spread(
            lambda a, b: _scale(values[a:b], *terms, scaled[a:b], squares[a:b]),
            len(values),
            smallest=1 + _CELLS_PER_THREAD // values.shape[1],
        )
        return scaled, squares

    def shifted(self, origin: np.ndarray) -> "Scaling":
        """The scaling that puts the scaled point `origin` at zero."""
        shift = np.divide(origin, self.scales, out=np.zeros(len(origin)), where=self.scales > 0)
        return replace(self, centre=self.centre + shift)


def fit_scaling(sample: np.ndarray, metric: str) -> Scaling:
    """Fit to float rows that may hold NaN and a few wild values."""
    few = thinned(sample, _ROWS_FOR_MEDIANS).astype(np.float64)
    gain = 2.0 ** -np.clip(np.frexp(typical(np.fmax.reduce(np.abs(few), axis=1)))[1], -1000, 1000)
    with np.errstate(over="ignore", invalid="ignore"):
        few = np.clip(few * gain, -1e150, 1e150)
    if metric == "cosine":
        few /= np.sqrt(np.nansum(few**2, axis=1, keepdims=True)).clip(1e-150)
    centre = _column_medians(few)
    offsets = np.nan_to_num(few - centre)
    scales = np.ones(len(centre))
    if metric == "standardized":
        scales = _inverse_deviations(sample, centre / gain) / gain
    radius = typical(np.linalg.norm(np.clip(offsets * scales, -1e150, 1e150), axis=1))
    unit = radius / gain if metric == "euclidean" else radius
    return Scaling(float(gain), metric == "cosine", centre, scales / radius, float(unit))


def is_tame(squares: np.ndarray) -> np.ndarray:
    """Which scaled points, of these squared lengths, may count in a mean or a variance."""
    return squares <= max(WILD_RADIUS**2, np.median(squares))


def typical(sizes: np.ndarray) -> float:
    """The upper quartile of those above zero, which neither copies of one row nor wild rows can move."""
    positive = sizes[sizes > 0]
    return float(np.quantile(positive, 0.75, method="lower")) if len(positive) else 1.0


def _column_medians(values: np.ndarray) -> np.ndarray:
    middle = (~np.isnan(values)).sum(axis=0) // 2
    return np.nan_to_num(np.sort(values, axis=0)[middle, np.arange(values.shape[1])])


def _inverse_deviations(sample: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """1 / standard deviation of each column, without its wild cells. A constant column gets 0."""
    inverse = np.zeros(len(centre))
    for j, column in enumerate(sample.T):
        offsets = column - centre[j]
        size = typical(np.abs(offsets))
        tame = offsets[np.abs(offsets) <= WILD_RADIUS * size] / size
        if len(tame) and tame.std() > 0:
            inverse[j] = 1 / (size * tame.std())
    return inverse


@kernel
def _scale(
    values: np.ndarray,
    gain: float,
    unit_length: bool,
    centre: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
    squares: np.ndarray,
) -> None:
    """The map of `Scaling` on n x d values, in float64 so that a large offset costs no precision."""
    for i in range(len(values)):
        factor = gain
        if unit_length:
            length = 0.0
            for j in range(values.shape[1]):
                value = values[i, j] * gain
                length += value * value if value == value else 0.0
            factor = gain / np.sqrt(length) if length > 0 else np.nan
        square = 0.0
        for j in range(values.shape[1]):
            value = (values[i, j] * factor - centre[j]) * scales[j]
            value = _LARGEST if value > _LARGEST else -_LARGEST if value < -_LARGEST else value
            out[i, j] = value
            square += value * value
        squares[i] = square
