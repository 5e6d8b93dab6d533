"""Other ways to choose labels, and what random labels give without the graph."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import euclidean_distances

from benchmarks.accuracy import users

POOL = 3000


def typiclust(problem, labelled, count, rng):
    """Hacohen and others, 2022: the densest row of each of the largest clusters with the fewest labels."""
    pool = _pool(problem, labelled, rng)
    points = problem.data.components[np.r_[pool, labelled]]
    clusters = KMeans(len(labelled) + count, max_iter=10, random_state=rng.integers(2**31)).fit_predict(
        points
    )
    sizes = np.bincount(clusters[: len(pool)], minlength=clusters.max() + 1)
    order = np.lexsort((-sizes, np.bincount(clusters[len(pool) :], minlength=len(sizes))))
    picks = []
    for cluster in order[sizes[order] > 0][:count]:
        members = np.flatnonzero(clusters[: len(pool)] == cluster)
        nearest = np.sort(euclidean_distances(points[members]), axis=1)[:, : min(20, len(members) // 2) + 1]
        picks.append(members[nearest.sum(axis=1).argmin()])
    return pool[picks]


def uherding(problem, labelled, count, rng):
    """Bae and others, 2025: greedy coverage by a Gaussian kernel, weighted by the model's calibrated margin.

    The kernel's width is fixed at the rows' typical length.
    """
    pool = _pool(problem, labelled, rng)
    points, doubt, covered = (
        problem.data.components[pool],
        np.ones(len(pool), np.float32),
        np.zeros(len(pool), np.float32),
    )
    if len(labelled):
        covered = np.exp(
            -euclidean_distances(points, problem.data.components[labelled], squared=True).min(axis=1)
        )
    if len(set(problem.y[labelled])) > 1:
        second, first = np.sort(problem.read("label_distributions_")[pool], axis=1)[:, -2:].T
        doubt = 1 - first + second
    kernel, picks = np.exp(-euclidean_distances(points, squared=True)), []
    gains = doubt @ np.maximum(kernel - covered[:, None], 0)
    for _ in range(count):
        picks.append(best := gains.argmax())
        closer = np.flatnonzero(kernel[best] > covered)
        gains -= doubt[closer] @ (
            np.minimum(kernel[closer], kernel[best, closer, None]) - covered[closer, None]
        ).clip(0)
        covered[closer], gains[best] = kernel[best, closer], -np.inf
    return pool[picks]


def supervised(problem, rows):
    """Percent right by logistic regression and by class means. With one class, both can only give that."""
    given = problem.y[rows]
    methods = (users.logistic if len(set(given)) > 1 else users.class_means), users.class_means
    return [
        100 * np.delete(method(problem.data)(rows, given) == problem.y, rows).mean() for method in methods
    ]


def _pool(problem, labelled, rng):
    return rng.permutation(np.setdiff1d(np.arange(len(problem.y)), labelled))[:POOL]
