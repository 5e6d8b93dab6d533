"""The users' kinds of data: embeddings, cells and the pixels of scenes, with the rivals that users know."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

EMBEDDINGS = ("banking77", "news152", "agnews", "packages", "cifar100", "cifar100-tail")
NAMES = (*EMBEDDINGS, "pbmc3k", "pines", "landsat")
FURTHER = ("glosses", "fortunes", "pbmc68k", "satellite", "fashion", "shuttle", "dna", "spam")
"""The sets of `benchmarks.further`, which serve as checks."""
FURTHER_EMBEDDINGS = ("glosses", "fortunes", "fashion")
IN_UNLIKE_UNITS = ("shuttle", "spam")


@dataclass(frozen=True)
class Collection:
    features: np.ndarray
    """Every row, also those of a scene whose class is unknown."""
    positions: np.ndarray
    """Of the rows whose class is known."""
    y: np.ndarray
    is_embedding: bool
    is_scene: bool
    in_unlike_units: bool

    def draw(self, labels, trial):
        """`labels` per class, but at most half of its rows; or "random" for 5 per class on average."""
        rng = np.random.default_rng([0, trial])
        if labels == "random":
            return rng.choice(len(self.y), 5 * (self.y.max() + 1), replace=False)
        members = [np.flatnonzero(self.y == code) for code in np.unique(self.y)]
        return np.concatenate([rng.choice(m, max(1, min(labels, len(m) // 2)), False) for m in members])

    @cached_property
    def X(self):
        return self.features[self.positions].astype(np.float32)

    @cached_property
    def components(self):
        """What the supervised rivals see."""
        X = self.X
        if self.is_scene or self.in_unlike_units:
            X = (X - X.mean(axis=0)) / X.std(axis=0)
        return components(X, self.is_embedding, 200 if self.is_embedding else 30)


def load(name, folder):
    """With -tail, the classes' sizes fall to a fiftieth of the largest."""
    with np.load(Path(folder) / f"{name.removesuffix('-tail')}.npz") as arrays:
        is_scene = "cube" in arrays
        X, y = (arrays["cube"], arrays["truth"].ravel()) if is_scene else (arrays["X"], arrays["y"])
    X, y = X.reshape(len(y), -1).astype(np.float32), y.astype(np.int64)
    if name.endswith("-tail"):
        X, y = X[kept := _long_tail(y)], y[kept]
    is_embedding = name in EMBEDDINGS + FURTHER_EMBEDDINGS
    return Collection(X, np.flatnonzero(y >= 0), y[y >= 0], is_embedding, is_scene, name in IN_UNLIKE_UNITS)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)


def components(X, is_embedding, rank):
    """The leading principal components, of an embedding's directions or of other rows."""
    X = unit(X) if is_embedding else X
    X = X - X.mean(axis=0)
    points = X @ np.linalg.eigh(X.T @ X)[1][:, ::-1][:, :rank]
    return unit(points) if is_embedding else points / np.sqrt((points**2).sum(axis=1).mean())


def class_means(data):
    def predict(rows, given):
        classes = np.unique(given)
        means = np.stack([data.components[rows[given == each]].mean(axis=0) for each in classes])
        return classes[
            pairwise_distances_argmin(data.components, unit(means) if data.is_embedding else means)
        ]

    return predict


def logistic(data):
    return lambda rows, given: (
        LogisticRegression(C=30).fit(data.components[rows], given).predict(data.components)
    )


def svm(data):
    """It is too slow on embeddings in many classes, and is left out there."""
    if data.is_embedding:
        return None
    return lambda rows, given: SVC(C=100).fit(data.components[rows], given).predict(data.components)


def mixture(data):
    """Gaussians with one covariance, fitted by EM to rows that are averaged with their 10 neighbours."""
    points = components(data.X, data.is_embedding, 128 if data.is_embedding else 30).astype(np.float32)
    far, nearest = NearestNeighbors(n_neighbors=10).fit(points).kneighbors()
    excess = far**2 - far[:, :1] ** 2
    entries = np.exp(-2 * excess / (excess[:, -1:] + 1e-9)).ravel()
    links = sparse.csr_array((entries, nearest.ravel(), np.arange(len(points) + 1) * 10), (len(points),) * 2)
    links = links + links.T
    walk = sparse.csr_array(sparse.diags_array(1 / links.sum(axis=1)) @ links).astype(np.float32)

    def spread(values, damping, steps):
        result = values
        for _ in range(steps):
            result = damping * (walk @ result) + (1 - damping) * values
        return result

    points = spread(points, 0.6, 6)
    (n, rank), gram = points.shape, points.T @ points

    def predict(rows, given):
        classes, codes = np.unique(given, return_inverse=True)
        Y, reach = np.eye(len(classes), dtype="f4")[codes], np.zeros((n, len(classes)), "f4")
        counts, sums = Y.sum(axis=0), Y.T @ points[rows]
        reach[rows] = Y / counts
        reach = spread(reach, 0.95, 25)
        reach /= reach.sum(axis=0)
        reach /= reach.sum(axis=1, keepdims=True) + 1e-30
        alignment = points @ unit(sums).T / np.linalg.norm(points, axis=1).mean()
        guess = softmax(np.log(reach + 0.02) + 8 * alignment, axis=1)
        for _ in range(12):
            guess[rows] = Y
            sizes = guess.sum(axis=0)
            means = guess.T @ points / sizes[:, None]
            within = (gram - (means.T * sizes) @ means) / n
            within = 0.3 * within + 0.7 * np.trace(within) / rank * np.eye(rank, dtype="f4")
            means = (sums + 10 * means) / (counts + 10)[:, None]
            slopes = np.linalg.solve(within, means.T)
            odds = (points @ slopes - (means.T * slopes).sum(axis=0) / 2) / 4
            odds += 0.7 * np.log(sizes) + 2 * spread(walk @ guess, 0.8, 4)
            guess = softmax(odds + np.log(reach + 0.05), axis=1).astype("f4")
        return classes[guess.argmax(axis=1)]

    return predict


def _long_tail(y):
    rng, counts = np.random.default_rng(1), np.bincount(y)
    sizes = np.maximum(12, np.median(counts) * 50 ** -np.linspace(0, 1, len(counts))).astype(int)
    order = rng.permutation(len(counts))
    kept = [
        rng.permutation(np.flatnonzero(y == code))[:size] for code, size in zip(order, sizes, strict=True)
    ]
    return np.sort(np.concatenate(kept))


RIVALS = {"class means": class_means, "logistic": logistic, "SVM": svm, "mixture": mixture}
