"""Anchor graph regularisation (AGR), the method that HiDeGL extends, on the same passes."""

from functools import partial
from typing import Any, Literal

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.estimators.base import Estimator
from hidegl_dask.estimators.pipeline import Infer, Inference
from hidegl_dask.estimators.settings import (
    require_choice,
    require_count,
    require_positive,
    seed_of,
    unless_auto,
)
from hidegl_dask.estimators.state import RowCache
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.inference.agr import MAX_ANCHORS, solve_agr
from hidegl_dask.passes.tasks import field, gathered


class PlainAnchorGraph(Estimator):
    """All of `AnchorGraph` but its scikit-learn base classes."""

    name = "AnchorGraph"

    def __init__(
        self,
        weights: Literal["gaussian", "lae"] = "gaussian",
        *,
        metric: str = "euclidean",
        n_anchors: int | Literal["auto"] = "auto",
        n_neighbors: int = 3,
        n_components: int | Literal["auto"] | None = "auto",
        bandwidth: float | Literal["auto"] = "auto",
        smoothness: float = 0.01,
        random_state: Any = 0,
        verbose: bool | Literal["auto"] = "auto",
    ) -> None:
        self.weights = weights
        self.metric = metric
        self.n_anchors = n_anchors
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.bandwidth = bandwidth
        self.smoothness = smoothness
        self.random_state = random_state
        self.verbose = verbose

    def _method(self) -> Infer:
        require_positive(smoothness=self.smoothness)
        return partial(_regularise, self.smoothness)

    def _graph_settings(self) -> GraphSettings:
        require_choice(("gaussian", "lae"), weights=self.weights)
        require_count(most=MAX_ANCHORS, n_anchors=unless_auto(self.n_anchors, 1))
        require_count(n_neighbors=self.n_neighbors)
        return GraphSettings(
            metric=self.metric,
            rank=self.n_components,
            n_anchors=unless_auto(self.n_anchors),
            n_neighbors=self.n_neighbors,
            weights=self.weights,
            bandwidth=unless_auto(self.bandwidth),
            tree_pull=0,
            exact=True,
            seed=seed_of(self.random_state),
            refine=False,
        )


def _regularise(smoothness: float, cache: RowCache, labelled: Delayed, classes: np.ndarray) -> Delayed:
    scores = gathered(solve_agr, field(cache.structure, "graph"), labelled, smoothness)
    return gathered(Inference, scores, None, {})
