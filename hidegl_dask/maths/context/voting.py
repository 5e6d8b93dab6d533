"""After the solve: a pixel whose class is in doubt listens to the neighbours that resemble it.

Where the ground is mixed, as in a suburb with trees, the mean of two classes' features looks like a third
class. The mean of their probabilities does not.
"""

import numpy as np

from hidegl_dask.maths.context.smoothing import RUN, Context, Image, add_distances
from hidegl_dask.maths.numerics.compiled import allocating_kernel

_DISTANCES = (1, 2, 3)
"""In pixels, for each round."""
VOTE_HALO = sum(_DISTANCES)

_MOST_CLASSES = 32
_FEWEST_STEPS = 3
_SHARPNESS = 4
"""Neighbours that differ are separate witnesses, and their mean understates how often it is right. So its
power grows by this much times the share of their confidence that the mean has lost."""


def holds_vote(context: Context, n_classes: int) -> bool:
    """Not where fields are smaller than the vote's reach, or a window of probabilities would be large."""
    return context.steps >= _FEWEST_STEPS and n_classes <= _MOST_CLASSES


def vote(context: Context, window: np.ndarray) -> np.ndarray:
    """From height x width x (coordinates, then probabilities) with a halo, the probabilities within it."""
    rank, halo = context.rank, VOTE_HALO
    result = window[halo:-halo, halo:-halo, rank:].copy()
    image = Image.of(window)
    points, own = image.values[:rank], image.values[rank:]
    heard = np.concatenate([own, confidence := own.max(axis=0, keepdims=True)])
    for distance in _DISTANCES:
        shifts = distance * np.array([1, image.width - 1, image.width, image.width + 1])
        heard = _mean_around(heard, points, image.present, shifts, context.kinship)
    with np.errstate(invalid="ignore"):
        heard = heard[:-1] ** (1 + _SHARPNESS * (1 - heard[:-1].max(axis=0) / heard[-1]))
        heard /= heard.sum(axis=0)
    doubt = 1 - np.square(np.square(confidence))
    planes = (own + doubt * (heard - own)).reshape(len(own), -1, image.width)
    voted = np.moveaxis(planes[:, halo:-halo, halo:-halo], 0, -1)
    np.copyto(result, voted, where=~np.isnan(window[halo:-halo, halo:-halo, :1]))
    return result


@allocating_kernel
def _mean_around(
    values: np.ndarray, points: np.ndarray, present: np.ndarray, shifts: np.ndarray, kinship: float
) -> np.ndarray:
    """Of a pixel and those at ± `shifts`, which weigh 1 / (1 + (d² / kinship)⁴)."""
    n, one = len(present), np.float32(1)
    sums, totals = values.copy(), np.ones(n, np.float32)
    for start in range(0, n, RUN):
        for shift in shifts:
            size = max(0, min(RUN, n - shift - start))
            weights, here, there = np.zeros(size, np.float32), present[start:], present[start + shift :]
            add_distances(points, points, start, shift, weights)
            for i in range(size):
                ratio = min(weights[i] / np.float32(kinship), np.float32(1e3))
                weights[i] = here[i] * there[i] / (one + (ratio * ratio) * (ratio * ratio))
            for to, origin in ((start, start + shift), (start + shift, start)):
                total = totals[to:]
                for i in range(size):
                    total[i] += weights[i]
                for k in range(len(values)):
                    total, heard = sums[k, to:], values[k, origin:]
                    for i in range(size):
                        total[i] += weights[i] * heard[i]
    sums /= totals
    return sums
