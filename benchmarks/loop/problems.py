"""A data set with a model fitted to it, and someone who knows the true classes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from hidegl_dask import HiDeGL

USERS = ("banking77", "news152", "agnews", "packages", "cifar100", "pbmc3k", "pines", "landsat")
DIGITS = ("usps", "pendigits", "mnist")


@dataclass
class Problem:
    """Everything is indexed by the rows whose class is known, which in a scene are not all its pixels."""

    unlabelled: HiDeGL
    X: np.ndarray
    y: np.ndarray
    positions: np.ndarray

    def __post_init__(self):
        self.forget()

    @classmethod
    def load(cls, name, folder):
        with np.load(Path(folder) / f"{name}.npz") as arrays:
            if "cube" in arrays:
                import xarray as xr

                features, truth = (
                    xr.DataArray(arrays["cube"], dims=("y", "x", "band")),
                    arrays["truth"].ravel(),
                )
            else:
                features, truth = arrays["X"].astype(np.float32), arrays["y"]
        known = np.flatnonzero(truth >= 0)
        X = np.asarray(features, np.float32).reshape(len(truth), -1)[known]
        if features.ndim == 3:
            X = (X - X.mean(axis=0)) / X.std(axis=0)
        return cls(HiDeGL(verbose=False).fit(features), X, truth[known].astype(np.int64), known)

    @property
    def n_classes(self):
        return int(self.y.max()) + 1

    @cached_property
    def components(self):
        """What the rivals see: 200 principal components of an embedding's directions, or 30 of other rows."""
        is_embedding = self.X.shape[1] == 384
        X = unit(self.X) if is_embedding else self.X
        X = X - X.mean(axis=0)
        points = X @ np.linalg.eigh(X.T @ X)[1][:, -(200 if is_embedding else 30) :]
        return unit(points) if is_embedding else points / np.sqrt((points**2).sum(axis=1).mean())

    def forget(self):
        self.model = copy_of(self.unlabelled)

    def label(self, rows, classes=None):
        """Give the model these labels, which are the true ones unless others are given."""
        self.model.relabel(self.answers(rows, classes))

    def answers(self, rows, classes=None):
        classes = self.y[rows] if classes is None else classes
        return dict(zip(self.positions[rows].tolist(), classes.tolist(), strict=True))

    def read(self, attribute):
        values = np.asarray(getattr(self.model, attribute))
        return (values.reshape(-1, values.shape[-1]) if "distributions" in attribute else values.ravel())[
            self.positions
        ]

    def accuracy(self, rows):
        """Percent right among the rows other than these."""
        return 100 * np.delete(self.read("transduction_") == self.y, rows).mean()

    def rows_at(self, positions):
        """Those of the positions whose class is known, in order."""
        return np.searchsorted(self.positions, positions[np.isin(positions, self.positions)])

    def suggest(self, count):
        """Pixels whose class is unknown are skipped, as a person would skip them."""
        return self.rows_at(self.model.suggest(count * (1 if self.is_complete else 6)))[:count]

    @property
    def is_complete(self):
        return len(self.positions) > 0.95 * self.model.overview().origin.n_rows

    def by_class(self, count, rng):
        """No class gives up more than half of its rows."""
        members = [np.flatnonzero(self.y == code) for code in range(self.n_classes)]
        return np.concatenate(
            [rng.choice(each, max(1, min(count, len(each) // 2)), False) for each in members]
        )

    def at_random(self, count, rng):
        return rng.choice(len(self.y), count, replace=False)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)


def copy_of(model):
    """With the row cache, which `copy.copy` would leave behind as a pickle does."""
    twin = HiDeGL()
    vars(twin).update(vars(model))
    return twin
