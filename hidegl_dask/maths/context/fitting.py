"""What patches of a scene say about its context: whether there is any, in which directions, and how far."""

from collections.abc import Sequence

import numpy as np

from hidegl_dask.maths.context.smoothing import Context, Image, halo_of, restore
from hidegl_dask.maths.numerics.rows import thinned

MOST_COMPONENTS = 32

_MOST_STEPS = 80
_LAGS = (1, 2, 4, 8)
_FEWEST_PAIRS = 200
_PAIRS_PER_DIRECTION = 20
_MOST_PAIRS = 20_000
_EDGE = 30
"""As a multiple of the median squared difference: 3.7 standard deviations of Gaussian noise."""
_LEAST_NOISE = 1 / 100
"""As a share of a direction's variance. A band with no noise, such as elevation, must not drown the rest."""
_LEAST_SIGNAL = 0.2
_STANDING_OUT = (1.4, 2.0)
_ROUGHEST = 2.7
_TINY = 1e-6


def fit_context(patches: Sequence[np.ndarray], rank: int | None) -> Context | None:
    """From height x width x d patches of projected rows. None where neighbours say nothing of a pixel."""
    pixels = np.concatenate([patch[~np.isnan(patch[..., 0])] for patch in patches])
    adjacent = _differences(patches, 1)
    n_pairs = min(len(pixels), len(adjacent))
    if n_pairs < _FEWEST_PAIRS or _are_jumps(adjacent):
        return None
    whitening = _whitening(pixels, n_pairs // _PAIRS_PER_DIRECTION)
    # In the best of d directions, unrelated pixels are this much alike by chance.
    chance = 0.05 + 3 * np.sqrt(whitening.shape[1] / n_pairs)
    if not whitening.size or np.linalg.eigvalsh(_covariance(adjacent @ whitening))[0] > 1 - chance:
        return None

    # Pixels two apart also differ in a band that was resampled.
    differences = np.concatenate([adjacent[::8], _differences(patches, 2)])
    axes = (whitening @ _least_noise_axes(differences @ whitening))[:, :rank]
    axes = (axes / np.sqrt((pixels @ axes).var(axis=0).sum())).astype(np.float32)
    patches = [patch @ axes for patch in patches]
    steps = _steps(patches)

    adjacent = adjacent @ axes
    edge = 1.5 * _typical(adjacent, 0.5)
    image = Image.of(_side_by_side(patches, halo_of(steps)))
    fields = image.walked(steps, edge)
    own, present = image.along_lines(fields), image.present > 0
    side = 0.5 * _typical((own - fields).T[present], 0.5)
    fields = image.sided(fields, own, steps, side)
    # Real ground has texture, with heavier tails than plain noise. There it takes more to stand out.
    roughness = _typical(adjacent, 0.8) / _typical(adjacent, 0.5)
    standing_out = float(np.clip(roughness, *_STANDING_OUT))
    line = standing_out * _typical((own - fields).T[present], 0.8)
    restore(fields, own, line)
    spot = standing_out * _typical((image.values - fields).T[present], 0.8)
    restore(fields, image.values, spot)
    smoothed = np.where(present, fields, np.nan).T.reshape(-1, image.width, len(fields))
    kinship = min(roughness, _ROUGHEST) ** 2 * _typical(_differences([smoothed], 2), 0.8)
    return Context(axes, steps, edge, side, line, spot, kinship)


def _differences(patches: Sequence[np.ndarray], lag: int) -> np.ndarray:
    """Between the pixels that lie `lag` apart in a row or a column."""
    pairs = [pair for p in patches for pair in (p[lag:] - p[:-lag], p[:, lag:] - p[:, :-lag])]
    return np.concatenate([pair[~np.isnan(pair[..., 0])] for pair in pairs])


def _are_jumps(differences: np.ndarray) -> bool:
    """Whether neighbours mostly differ by a jump between classes, even if haze or light is shared.

    Within fields, differences are noise with a few edges, so their tails are no lighter than a Gaussian's.
    """
    largest = (differences @ np.linalg.eigh(differences.T @ differences)[1][:, -1]).astype(np.float64)
    return bool(np.mean(largest**4) < 2.8 * np.mean(largest**2) ** 2)


def _whitening(pixels: np.ndarray, most: int) -> np.ndarray:
    variances, vectors = np.linalg.eigh(np.atleast_2d(np.cov(pixels.T)))
    kept = np.flatnonzero(variances > _TINY * max(variances[-1], _TINY))[-most:]
    return (vectors[:, kept] / np.sqrt(variances[kept])).astype(np.float32)


def _covariance(differences: np.ndarray) -> np.ndarray:
    """Of the noise in one pixel."""
    return (differences.T @ differences).astype(np.float64) / (2 * len(differences))


def _least_noise_axes(differences: np.ndarray) -> np.ndarray:
    """The minimum noise fraction transform of whitened pixels, with each axis scaled by signal over noise."""
    directions = np.linalg.eigh(_covariance(differences))[1].astype(np.float32)
    squares = (thinned(differences, _MOST_PAIRS) @ directions) ** 2
    # Edges are not noise. If they counted, the clearest directions would shrink most.
    noise = squares.mean(axis=0, where=squares <= _EDGE * np.median(squares, axis=0)) / 2
    # An axis of little but noise would hide the edges. It keeps some weight, since roads may lie along it.
    scales = np.sqrt((1 - noise).clip(_LEAST_SIGNAL) / noise.clip(_LEAST_NOISE))
    return (directions * scales)[:, np.argsort(noise)]


def _steps(patches: Sequence[np.ndarray]) -> int:
    """Enough to reach about as far as pixels stay half as alike as adjacent ones. They have variance 1."""
    apart = [_differences(patches, lag) for lag in _LAGS]
    alike = np.array([1 - (each**2).sum() / (2 * len(each)) if len(each) else 0 for each in apart])
    reach = np.interp(-alike[0] / 2, -np.minimum.accumulate(alike), _LAGS)
    return int(np.clip(_MOST_STEPS * (max(reach - 2, 0) / (_LAGS[-1] - 2)) ** 2, 1, _MOST_STEPS))


def _typical(differences: np.ndarray, quantile: float) -> float:
    return max(float(np.quantile((differences**2).sum(axis=1), quantile)), _TINY)


def _side_by_side(patches: Sequence[np.ndarray], gap: int) -> np.ndarray:
    """One window of all the patches, with no features between and around them."""
    height, width = np.max([patch.shape[:2] for patch in patches], axis=0) + gap
    window = np.full((len(patches) * height + gap, width + gap, patches[0].shape[2]), np.nan, np.float32)
    for number, patch in enumerate(patches):
        window[number * height + gap :, gap:][: patch.shape[0], : patch.shape[1]] = patch
    return window
