"""Experts that read the anchors' features, for classes that do not form clusters. Each gives k x c."""

import numpy as np

from hidegl_dask.maths.numerics.search import divide, find_nearest
from hidegl_dask.maths.prior.balance import softmax
from hidegl_dask.maths.prior.diffusion import nearby
from hidegl_dask.maths.prior.diffusion_map import DiffusionMap
from hidegl_dask.maths.prior.examples import Examples

NEAREST_POWER = 8
NEIGHBOUR_SHARE = 0.4
"""How much of its neighbours' features an anchor's direction takes."""
CENTROID_ROUNDS = 6
CENTROID_CONTRAST = 7.0
CENTROID_TRUST = 5.0
"""How many labels the unlabelled rows of a class are worth."""
NEIGHBOUR_WEIGHT = 3.0
"""The log-odds that an anchor gains for a class which all its neighbours hold."""
SIZE_WEIGHT = 0.65
"""Below 1, so that a large class cannot swallow the others."""
LENGTH_POWER = 0.6

_NEAREST_EXAMPLES = 10_000


def nearest_label(diffusion_map: DiffusionMap, examples: Examples) -> np.ndarray:
    """Probabilities from the nearest examples, weighted by a high power of 1 / distance."""
    examples = examples.thinned(_NEAREST_EXAMPLES)
    points = examples.read(diffusion_map.features)
    nearest, distances = find_nearest(diffusion_map.features, points, 8, divide(points))
    distances = np.maximum(distances, 1e-12)
    closeness = (distances[:, :1] / distances).clip(1e-3) ** NEAREST_POWER
    closeness /= np.einsum("ks->k", closeness)[:, None]
    votes = np.zeros((len(nearest), examples.n_classes), np.float32)
    for column, weight in zip(nearest.T, closeness.T, strict=True):
        votes[np.arange(len(votes)), examples.codes[column]] += weight
    return votes


def directions(diffusion_map: DiffusionMap) -> np.ndarray:
    """The features, mixed with their neighbours' and of length 1, so that heavy tails count for little."""
    features = diffusion_map.features + NEIGHBOUR_SHARE * nearby(diffusion_map, diffusion_map.features)
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-6)


def centroids(diffusion_map: DiffusionMap, directions: np.ndarray, examples: Examples) -> np.ndarray:
    """Soft spherical k-means, whose centres start at the labels and stay tied to them."""
    sums, counts = examples.votes().T @ directions, examples.counts().astype(np.float32)[:, None]
    scores = _alignment(directions, sums / counts)
    for _ in range(CENTROID_ROUNDS):
        guess = softmax(scores)
        sizes = diffusion_map.weights @ guess
        means = (guess * diffusion_map.weights[:, None]).T @ directions / sizes[:, None]
        scores = _alignment(directions, (sums + CENTROID_TRUST * means) / (counts + CENTROID_TRUST))
        scores += SIZE_WEIGHT * np.log(sizes) + NEIGHBOUR_WEIGHT * nearby(diffusion_map, guess)
    return scores


def prominence(diffusion_map: DiffusionMap, scores: np.ndarray) -> float:
    """The features' variance along the lines between these classes, over that along any line.

    It is near 1 where the centroids have only cut up a shapeless cloud.
    """
    features = diffusion_map.features / np.linalg.norm(diffusion_map.features, axis=1, keepdims=True).clip(
        1e-6
    )
    features -= diffusion_map.weights @ features
    lines = (softmax(scores) * diffusion_map.weights[:, None]).T @ features
    scatter = (features.T * diffusion_map.weights) @ features
    along = ((lines @ scatter) * lines).sum() / (np.square(lines).sum() + 1e-30)
    return float(along * len(scatter) / (scatter.trace() + 1e-30))


def _alignment(directions: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Cosines as seen from amid the centres. Long ones, which have found a real group, keep an edge."""
    middle = centres.mean(axis=0)
    lengths = np.linalg.norm(centres - middle, axis=1, keepdims=True).clip(1e-6)
    scales = lengths**LENGTH_POWER * lengths.mean() ** (1 - LENGTH_POWER)
    slopes = (CENTROID_CONTRAST * (centres - middle) / scales).T
    return directions @ slopes - middle @ slopes
