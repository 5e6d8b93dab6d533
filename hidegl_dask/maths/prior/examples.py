"""The labelled rows as the experts see them, and their division into folds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.graph import LabelledRows
from hidegl_dask.maths.numerics.sparse import from_rows, multiply
from hidegl_dask.maths.numerics.threads import spread_over

Item = TypeVar("Item")
Result = TypeVar("Result")

_PARALLEL_CELLS = 2**22


@dataclass(frozen=True)
class Examples:
    weights: csr_array
    """Z_l, l x k float32."""
    codes: np.ndarray
    n_classes: int
    offsets: np.ndarray
    """X_l - Z_l·C, l x r."""

    @classmethod
    def of(cls, labelled: LabelledRows) -> "Examples":
        weights = csr_array(labelled.weights, dtype=np.float32)
        return cls(weights, labelled.codes, labelled.n_classes, labelled.offsets)

    @property
    def per_class(self) -> float:
        return len(self) / self.n_classes

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(self.weights[rows], self.codes[rows], self.n_classes, self.offsets[rows])

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.n_classes)

    def votes(self) -> np.ndarray:
        """Z_lᵀY_l, k x c."""
        one_hot = from_rows(
            self.codes.astype(np.int32)[:, None], np.ones((len(self), 1), np.float32), self.n_classes
        )
        return (self.weights.T @ one_hot).toarray(order="C")

    def read(self, on_anchors: np.ndarray) -> np.ndarray:
        """Z_l · on_anchors"""
        return multiply(self.weights, on_anchors)

    def thinned(self, most: int) -> "Examples":
        """About `most` of them at the most, with the same share of each class."""
        return self[self._turns() < self.counts()[self.codes] * most / len(self)]

    def each(self, solve: Callable[[Item], Result], items: list[Item]) -> list[Result]:
        """Solve for each item, on several threads if the k x c arrays that they hold are small."""
        is_small = self.weights.shape[1] * self.n_classes <= _PARALLEL_CELLS
        return spread_over(solve, items) if is_small else list(map(solve, items))

    def _turns(self) -> np.ndarray:
        """Each example's place in a fixed shuffle of its class."""
        order = np.lexsort((np.random.default_rng(0).random(len(self)), self.codes))
        counts = self.counts()
        return np.argsort(order) - (counts.cumsum() - counts)[self.codes]

    def folds(self, count: int) -> list[np.ndarray]:
        """Masks that share each class out evenly. A class's only example is in none of them."""
        fold = np.where(self.counts()[self.codes] > 1, (self._turns() + self.codes) % count, -1)
        return [fold == number for number in np.unique(fold[fold >= 0])]
