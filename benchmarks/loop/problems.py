"""A data set with a model fitted to it, and someone who knows the true classes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from benchmarks.accuracy import users
from hidegl_dask import HiDeGL

USERS = (
    "banking77",
    "news152",
    "agnews",
    "packages",
    "cifar100",
    "pbmc3k",
    "pines",
    "pines-classed",
    "landsat",
)
DIGITS = ("usps", "pendigits", "mnist")


@dataclass
class Problem:
    """Everything is indexed by the rows whose class is known, which in a scene are not all its pixels."""

    unlabelled: HiDeGL
    data: users.Collection
    polygons: np.ndarray | None = None
    """A scene's training polygons, as a map of classes with -1 outside them."""

    def __post_init__(self):
        self.y, self.positions = self.data.y, self.data.positions
        self.n_classes = int(self.y.max()) + 1
        self.forget()

    @classmethod
    def load(cls, name, folder, seed):
        """With -classed, a scene's pixels that belong to no class have no features, and so no result."""
        data = users.load(stem := name.removesuffix("-classed"), folder)
        features, polygons = data.features, None
        if data.is_scene:
            with np.load(Path(folder) / f"{stem}.npz") as arrays:
                features = xr.DataArray(arrays["cube"].astype(np.float32), dims=("y", "x", "band"))
                features = features if stem == name else features.where(arrays["truth"][..., None] >= 0)
                polygons = arrays.get("polygons")
        return cls(HiDeGL(verbose=False, random_state=seed).fit(features), data, polygons)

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
        return len(self.positions) > 0.95 * self.unlabelled._state.structure.graph.n_rows

    def by_class(self, count, rng):
        return self.data.draw(count, rng.integers(1000, 2**31))

    def at_random(self, count, rng):
        return rng.choice(len(self.y), count, replace=False)


def copy_of(model):
    """With the row cache, which `copy.copy` would leave behind as a pickle does."""
    twin = HiDeGL()
    vars(twin).update(vars(model))
    return twin
