"""The paper's data sets, and others chosen so that the defaults cannot be fitted to digits."""

from dataclasses import dataclass

import numpy as np
from sklearn import datasets

from benchmarks import workloads

COSINE = ("mnist", "usps", "packages")
BUNDLED = {"digits": datasets.load_digits, "wine": datasets.load_wine, "cancer": datasets.load_breast_cancer}
ODD_CLASS = 3
"""The class that is made large or rare."""


@dataclass(frozen=True)
class Dataset:
    X: np.ndarray
    y: np.ndarray
    metric: str = "euclidean"
    """That which suits the peers. `HiDeGL` is told nothing."""

    @property
    def features(self):
        """What `fit` is given, of which `X` are the rows at `positions`."""
        return self.X

    @property
    def positions(self):
        return np.arange(len(self.y))

    def scaled(self):
        """The features as the metric sees them, which is how the peers get them."""
        X = self.X.astype(np.float32)
        if self.metric == "cosine":
            return X / np.linalg.norm(X, axis=1, keepdims=True)
        return (X - X.mean(axis=0)) / X.std(axis=0) if self.metric == "standardized" else X

    def draw(self, labels, trial):
        """`labels` is a count per class, or "random" for 5 per class on average and at least one in each."""
        sizes = np.bincount(self.y)
        if labels == "random":
            rows = np.random.default_rng([0, trial]).choice(len(self.y), 5 * len(sizes), replace=False)
            spare = workloads.draw(self.y, 1, trial)
            return np.r_[rows, spare[~np.isin(self.y[spare], self.y[rows])]]
        rows = workloads.draw(self.y, labels, trial)
        # A small class keeps half of its rows to be scored on.
        turn = np.arange(len(rows)) - np.searchsorted(self.y[rows], self.y[rows])
        return rows[turn < np.maximum(sizes // 2, 1)[self.y[rows]]]


def load(name, folder):
    """A name may end in -80% or -0.1%, the share of one class, or in -unscaled."""
    base, _, change = name.rpartition("-")
    if change.endswith("%"):
        return _with_share(load(base, folder), float(change[:-1]) / 100)
    if change == "unscaled":
        return Dataset(*BUNDLED[base](return_X_y=True))
    if name in BUNDLED:
        return Dataset(*BUNDLED[name](return_X_y=True), "euclidean" if name == "digits" else "standardized")
    if name in GENERATED:
        return Dataset(*GENERATED[name](np.random.default_rng(1)))
    return Dataset(*workloads.load(name, folder), "cosine" if name in COSINE else "euclidean")


def _with_share(data, share):
    rng = np.random.default_rng(1)
    odd, others = (
        rng.permutation(np.flatnonzero(mask)) for mask in (data.y == ODD_CLASS, data.y != ODD_CLASS)
    )
    odds = share / (1 - share)
    rows = rng.permutation(np.r_[odd[: round(len(others) * odds)], others[: round(len(odd) / odds)]])
    return Dataset(data.X[rows], data.y[rows], data.metric)


def _spirals(rng):
    y = np.arange(3000) % 2
    turn = 3 * np.pi * np.sqrt(rng.uniform(0.02, 1, len(y)))
    arms = turn[:, None] * np.c_[np.cos(turn + np.pi * y), np.sin(turn + np.pi * y)]
    return arms + rng.normal(0, 0.35, arms.shape), y


def _bands(rng):
    y = np.arange(3000) % 4
    return np.c_[rng.uniform(0, 20, len(y)), rng.normal(y, 0.14)], y


def _heavy_tails(rng):
    y = np.arange(5000) % 5
    return rng.normal(0, 1.2, (5, 20))[y] + rng.standard_t(2, (len(y), 20)), y


def _log_normal(rng):
    y = np.arange(5000) % 5
    return rng.lognormal(rng.normal(0, 0.7, (5, 30))[y]), y


def _binary(rng, rows=5000):
    """Independent fair bits, with classes cut by planes."""
    X = rng.integers(0, 2, (rows, 30))
    return X, ((X - 0.5) @ rng.normal(size=(30, 3))).argmax(axis=1)


def _background(rng):
    """Four tight classes amid a broad one of 92%."""
    y = rng.choice(5, 8000, p=[0.92, *[0.02] * 4])
    X = rng.normal(size=(len(y), 32))
    return np.where(y[:, None] > 0, 0.3 * X + 0.6 * rng.normal(size=(5, 32))[y], X), y


GENERATED = {
    "background": _background,
    "moons": lambda rng: datasets.make_moons(2000, noise=0.1, random_state=1),
    "spirals": _spirals,
    "bands": _bands,
    "heavy-tails": _heavy_tails,
    "log-normal": _log_normal,
    "binary": _binary,
    "binary-large": lambda rng: _binary(rng, 50_000),
}
