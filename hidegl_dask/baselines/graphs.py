"""Graphs over all rows. A graph is any callable from n rows to symmetric, non-negative n x n weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from hidegl_dask.estimators.settings import require_choice, require_count, require_positive
from hidegl_dask.maths.anchoring.weights import lae_weights
from hidegl_dask.maths.numerics.search import find_nearest
from hidegl_dask.maths.numerics.sparse import Matrix, from_rows

Graph = Callable[[np.ndarray], Matrix]


@dataclass(frozen=True)
class NeighborGraph:
    """Join each row to its `n_neighbors` nearest with weight exp(-4 d² / d_last²), averaged both ways."""

    n_neighbors: int = 10

    def __post_init__(self) -> None:
        require_count(n_neighbors=self.n_neighbors)

    def __call__(self, rows: np.ndarray) -> sparse.csr_array:
        distances, nearest = _neighbors(rows, self.n_neighbors)
        reach = distances[:, -1:]
        return _symmetric(np.exp(-4 * (distances / np.where(reach > 0, reach, 1)) ** 2), nearest)


@dataclass(frozen=True)
class LLEGraph:
    """Weigh each row's `n_neighbors` nearest by the convex combination of them that rebuilds it best."""

    n_neighbors: int = 10

    def __post_init__(self) -> None:
        require_count(n_neighbors=self.n_neighbors)

    def __call__(self, rows: np.ndarray) -> sparse.csr_array:
        _, nearest = _neighbors(rows, self.n_neighbors)
        return _symmetric(lae_weights(rows, rows, nearest), nearest)


@dataclass(frozen=True)
class RBFGraph:
    """Join all pairs of rows with weight exp(-d² / h²), in a dense matrix.

    h is `width` times the mean distance from a row to its tenth nearest, so the data's scale is immaterial.
    """

    width: float = 0.5
    max_rows: ClassVar[int] = 20_000  # 3.2 GB of weights

    def __post_init__(self) -> None:
        require_positive(width=self.width)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        spacing = _neighbors(rows, 10)[0][:, -1].mean() or 1.0
        weights = rbf_kernel(rows.astype(np.float64), gamma=(self.width * spacing) ** -2)
        np.fill_diagonal(weights, 0)
        return weights


_NAMED: dict[str, Graph] = {"neighbors": NeighborGraph(), "rbf": RBFGraph(), "lle": LLEGraph()}


def choose_graph(graph: str | Graph) -> Graph:
    """The graph that a name stands for; a graph stands for itself."""
    if callable(graph):
        return graph
    require_choice(_NAMED, graph=graph)
    return _NAMED[graph]


def _neighbors(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances to each row's nearest other rows, and their positions."""
    nearest, squares = find_nearest(rows, rows, count + 1)
    others = nearest != np.arange(len(rows))[:, None]
    # Among many copies of a row, the search may not have found the row itself.
    others[others.all(axis=1), -1] = False
    shape = len(rows), nearest.shape[1] - 1
    return np.sqrt(squares[others].reshape(shape), dtype=np.float64), nearest[others].reshape(shape)


def _symmetric(weights: np.ndarray, nearest: np.ndarray) -> sparse.csr_array:
    directed = from_rows(nearest, weights.astype(np.float64), len(nearest))
    return (directed + directed.T) / 2
