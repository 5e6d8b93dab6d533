"""The estimators that pair a graph over all rows with a way to spread labels on it."""

import numpy as np
from scipy import sparse

from hidegl_dask.baselines.estimator import MAX_ROWS, Baseline
from hidegl_dask.baselines.graphs import Graph, choose_graph
from hidegl_dask.baselines.laplacian import consistent_scores, harmonic_scores, regularized_scores
from hidegl_dask.baselines.total_variation import region_shares, total_variation_scores
from hidegl_dask.estimators.settings import require_count, require_positive
from hidegl_dask.maths.features.projection import Rank

# A step of total variation keeps a flow for every edge and class.
_MAX_DENSE_ROWS_FOR_FLOWS = 5_000


class GraphMethod(Baseline):
    def __init__(
        self, graph: str | Graph = "neighbors", *, metric: str = "euclidean", n_components: Rank = "auto"
    ) -> None:
        self.graph = graph
        self.metric = metric
        self.n_components = n_components

    def _max_rows(self) -> int:
        return getattr(choose_graph(self.graph), "max_rows", MAX_ROWS)

    def _prepare(self, points: np.ndarray) -> None:
        self.weights_ = choose_graph(self.graph)(points)


class LabelPropagation(GraphMethod):
    """The harmonic solution: labelled rows are clamped, and every other row is its neighbours' mean.

    Parameters
    ----------
    graph : "neighbors", "rbf", "lle", a graph with settings such as `NeighborGraph(20)`, or any function
        from the rows to their symmetric weights.
    metric, n_components : as for `HiDeGL`.
    """

    def _scores(self, targets: np.ndarray) -> np.ndarray:
        return harmonic_scores(self.weights_, targets)


class LGC(GraphMethod):
    """Local and global consistency: F = μ((1+μ)I - D^-1/2 W D^-1/2)⁻¹Y.

    Parameters
    ----------
    fidelity : μ, above 0. The smaller it is, the further labels spread.
    graph, metric, n_components : as for `LabelPropagation`.
    """

    def __init__(
        self,
        graph: str | Graph = "neighbors",
        *,
        fidelity: float = 0.01,
        metric: str = "euclidean",
        n_components: Rank = "auto",
    ) -> None:
        super().__init__(graph, metric=metric, n_components=n_components)
        self.fidelity = fidelity

    def _check_settings(self) -> None:
        super()._check_settings()
        require_positive(fidelity=self.fidelity)

    def _scores(self, targets: np.ndarray) -> np.ndarray:
        return consistent_scores(self.weights_, targets, self.fidelity)


class GraphRegularization(GraphMethod):
    """Squared loss on the labelled rows plus λ·trace(FᵀLF). Labels can change.

    Parameters
    ----------
    smoothness : λ, above 0, the weight of the graph against the labels.
    graph, metric, n_components : as for `LabelPropagation`.
    """

    def __init__(
        self,
        graph: str | Graph = "neighbors",
        *,
        smoothness: float = 1.0,
        metric: str = "euclidean",
        n_components: Rank = "auto",
    ) -> None:
        super().__init__(graph, metric=metric, n_components=n_components)
        self.smoothness = smoothness

    def _check_settings(self) -> None:
        super()._check_settings()
        require_positive(smoothness=self.smoothness)

    def _scores(self, targets: np.ndarray) -> np.ndarray:
        return regularized_scores(self.weights_, targets, self.smoothness)


class TotalVariation(GraphMethod):
    """Graph total variation, plus a force that draws each row to the classes of labelled rows near it.

    Parameters
    ----------
    steps : how many edges away that force reaches.
    smoothness : the weight of the total variation against the force.
    n_iter : the solver's steps. With very few labels the exact minimum gives nearly all rows to one class.
    graph, metric, n_components : as for `LabelPropagation`.
    """

    def __init__(
        self,
        graph: str | Graph = "neighbors",
        *,
        steps: int = 2,
        smoothness: float = 2.0,
        n_iter: int = 60,
        metric: str = "euclidean",
        n_components: Rank = "auto",
    ) -> None:
        super().__init__(graph, metric=metric, n_components=n_components)
        self.steps = steps
        self.smoothness = smoothness
        self.n_iter = n_iter

    def _check_settings(self) -> None:
        super()._check_settings()
        require_count(steps=self.steps, n_iter=self.n_iter)
        require_positive(smoothness=self.smoothness)

    def _max_rows(self) -> int:
        return _MAX_DENSE_ROWS_FOR_FLOWS if super()._max_rows() < MAX_ROWS else MAX_ROWS

    def _scores(self, targets: np.ndarray) -> np.ndarray:
        weights = sparse.csr_array(self.weights_)
        shares = region_shares(weights, targets, self.steps)
        return total_variation_scores(weights, targets, shares, self.smoothness, self.n_iter)
