"""The principal axes of the scaled rows, and how many of them to keep."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy.linalg

from hidegl_dask.maths.numerics.search import squared_lengths
from hidegl_dask.maths.numerics.threads import spread_over

_SKETCH = 512
_ROWS_PER_PART = 2500
_SMALLEST_CUT = 32
_MOST_COMPONENTS = 256
_LARGE_INPUT = 250_000
_RANKS_IF_LARGE = (50, 128)
_KEPT_VARIANCE = 0.8
_NOISE_MARGIN = 1.25
_STEP = 1.15
_CLEAR_SIGNAL = 0.25
_PLATEAU = 2.0
_PROMINENT = 10


@dataclass(frozen=True)
class PrincipalAxes:
    principal: np.ndarray
    """d x r, with orthonormal columns."""
    folding: np.ndarray
    """d x r. A random map from what the axes discard into their span, which about keeps lengths."""
    unusual: float
    """A discarded squared length that the sample would not lead one to expect."""

    def project(self, scaled: Any, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates of rows with these squared lengths, and the squared lengths discarded."""
        coordinates = scaled @ self.principal
        discarded = np.clip(squares - squared_lengths(coordinates), 0, 1e30)
        # A rare class may differ only in directions that were dropped, and must not fall onto the others.
        if (off := discarded > self.unusual).any():
            share = np.minimum(discarded[off, None] / self.unusual - 1, 1)
            coordinates[off] += share * (scaled[off] @ self.folding)
        return coordinates, discarded


def fit_axes(
    centred: np.ndarray, rank: int | Literal["auto"], n_rows: int, rng: np.random.Generator
) -> PrincipalAxes | None:
    """For a sample of `n_rows` rows. None if the rank leaves nothing to drop."""
    variances, vectors = _spectrum(centred, _SKETCH if rank == "auto" else max(_SKETCH, rank + 16), rng)
    if rank == "auto":
        rank = choose_rank(variances, len(centred), n_rows)
    principal = vectors[:, :rank].copy()
    if principal.shape[0] == principal.shape[1]:
        return None
    return with_folding(principal, squared_lengths(centred) - squared_lengths(centred @ principal), rng)


def with_folding(principal: np.ndarray, discarded: np.ndarray, rng: np.random.Generator) -> PrincipalAxes:
    """For a sample of which these axes leave out the squared lengths `discarded`."""
    folding = rng.standard_normal(principal.shape, np.float32) / np.float32(np.sqrt(principal.shape[1]))
    folding -= principal @ (principal.T @ folding)
    return PrincipalAxes(principal, folding, max(4 * float(np.quantile(discarded, 0.99)), 0.25))


def _spectrum(centred: np.ndarray, width: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """All d variances in falling order, and the first `width` axes or all that the rows span."""
    n, d = centred.shape
    if n < min(d // 2, width):
        _, strengths, vectors = scipy.linalg.svd(centred, full_matrices=False)
        return np.r_[strengths**2 / n, np.zeros(d - n)], vectors.T
    if d <= 2 * width:
        variances, vectors = scipy.linalg.eigh(_covariance(centred), driver="evd")
        return variances[::-1].clip(0).astype(np.float64), vectors[:, ::-1]
    # The full covariance costs d³, so look only within a subspace found by power iteration.
    sketch = rng.standard_normal((d, width), np.float32)
    for _ in range(2):
        sketch = scipy.linalg.qr(centred.T @ (centred @ sketch), mode="economic")[0]
    variances, vectors = _spectrum(centred @ sketch, width, rng)
    unseen = max(squared_lengths(centred).mean() - variances.sum(), 0)
    return np.r_[variances, np.full(d - width, unseen / (d - width))], sketch @ vectors


def _covariance(centred: np.ndarray) -> np.ndarray:
    parts = np.array_split(centred, 1 + len(centred) // _ROWS_PER_PART)
    return np.sum(spread_over(lambda part: part.T @ part, parts), axis=0) / len(centred)


def choose_rank(variances: np.ndarray, n_sample: int, n_rows: int = 0) -> int:
    """The number of principal components to keep, given all their variances in descending order.

    Where a few components hold much of the variance and the rest look like white noise, those few are kept.
    Where they stand above a long, nearly level tail, as in single cells, twice as many are.
    Otherwise the rank covers a fixed share of the variance, which makes it large for a flat spectrum.
    """
    total = variances.sum()
    if total <= 0:
        return 1
    signal = _above_white_noise(variances, n_sample)
    if signal and variances[:signal].sum() > _CLEAR_SIGNAL * total:
        return signal
    if knee := _above_plateau(variances):
        return min(max(2 * knee, _SMALLEST_CUT), len(variances))
    covering = int(np.searchsorted(variances.cumsum(), _KEPT_VARIANCE * total)) + 1
    # A flat spectrum gives no reason to think that its last components matter less than its first.
    rank = 2 * covering if covering > len(variances) / 8 else covering
    # Many rows resolve finer directions, but each of their passes costs in proportion to the rank.
    fewest, most = _RANKS_IF_LARGE if n_rows > _LARGE_INPUT else (_SMALLEST_CUT, _MOST_COMPONENTS)
    return min(max(rank, fewest), most, len(variances))


def _above_white_noise(variances: np.ndarray, n_sample: int) -> int:
    """How many variances stand above a tail that follows the Marchenko-Pastur law; 0 if none does."""
    d = len(variances)
    if d < _SMALLEST_CUT or n_sample < 2 * d:
        return 0
    noise, spread = variances[d // 2], np.sqrt(d / n_sample)
    signal = int((variances > _NOISE_MARGIN * noise * (1 + spread) ** 2).sum())
    is_white = variances[-1 - d // 10] * _NOISE_MARGIN > noise * (1 - spread) ** 2
    # A smooth decay also crosses the noise's edge somewhere, but with no step.
    is_apart = 0 < signal <= d // 4 and variances[signal - 1] > _STEP * variances[signal]
    return signal if is_white and is_apart else 0


def _above_plateau(variances: np.ndarray) -> int:
    """How many variances stand far above a nearly level tail, as of unequal noise; 0 if none does."""
    leading = variances[: _RANKS_IF_LARGE[1]]
    places = np.arange((len(leading) - 8) // 4)
    level = np.flatnonzero(leading[places] < _PLATEAU * leading[4 * places + 8])
    if len(leading) < _RANKS_IF_LARGE[1] or not len(level) or leading[0] < _PROMINENT * leading[level[0]]:
        return 0
    # Many classes of one size make a plateau too, which ends in a drop.
    tail = leading[level[0] :]
    return 0 if (tail[:-8] > _PLATEAU * tail[8:]).any() else int(level[0])


def effective_dimension(points: np.ndarray) -> float:
    """How many directions the points spread in: (Σλ)² / Σλ² of their covariance, with far points drawn in."""
    offsets = points - np.median(points, axis=0)
    directions = offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-30)
    directions -= directions.mean(axis=0)
    scatter = (directions.T @ directions).astype(np.float64)
    return float(scatter.trace() ** 2 / max((scatter**2).sum(), 1e-30))
