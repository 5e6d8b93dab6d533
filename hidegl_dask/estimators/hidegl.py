"""HiDeGL: its settings, and how each variant infers the classes."""

from collections.abc import Mapping
from math import inf
from typing import Any, Literal

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.fitted import Inference, RowCache
from hidegl_dask.estimators.loop import Loop
from hidegl_dask.estimators.settings import (
    class_shares,
    is_auto,
    require_below,
    require_choice,
    require_positive,
    seed_of,
    unless_auto,
)
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.settings import NEIGHBOURS, PUBLISHED_NEIGHBOURS, GraphSettings
from hidegl_dask.maths.inference.l_system import PUBLISHED_FIDELITY, pose, with_offsets
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.inference.walk import DAMPING, build_walk
from hidegl_dask.maths.prior import Prior, estimate_prior
from hidegl_dask.passes.solving import conjugate_gradients, restricted_solve
from hidegl_dask.passes.tasks import field, gathered, task

VARIANTS = ("auto", "L-accurate", "L-approx", "A-accurate", "A-approx")

Auto = Literal["auto"]


class PlainHiDeGL(Loop):
    """All of `HiDeGL` but its scikit-learn base classes, whose import would slow the command line."""

    name = "HiDeGL"

    def __init__(
        self,
        variant: str = "auto",
        *,
        metric: str = "euclidean",
        n_anchors: int | Auto = "auto",
        n_neighbors: int | Auto | None = "auto",
        n_components: int | Auto | None = "auto",
        class_prior: Any = None,
        bandwidth: float | Auto = "auto",
        tree_pull: float | Auto = "auto",
        fidelity: float | Auto = "auto",
        damping: float | Auto = "auto",
        tree_weight: float | Auto = "auto",
        random_state: Any = 0,
        verbose: bool | Auto = "auto",
    ) -> None:
        self.variant = variant
        self.metric = metric
        self.n_anchors = n_anchors
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.class_prior = class_prior
        self.bandwidth = bandwidth
        self.tree_pull = tree_pull
        self.fidelity = fidelity
        self.damping = damping
        self.tree_weight = tree_weight
        self.random_state = random_state
        self.verbose = verbose

    def _infer(self, cache: RowCache, labelled: Delayed, classes: np.ndarray) -> Delayed:
        graph, diffusion_map = field(cache.structure, "graph"), field(cache.structure, "diffusion_map")
        damping, tree_weight = unless_auto(self.damping, DAMPING), unless_auto(self.tree_weight)
        walk = task(build_walk, graph, damping, tree_weight, self.variant.endswith("approx"))
        fidelity, shares, prior = unless_auto(self.fidelity, PUBLISHED_FIDELITY), None, None

        if self.variant == "auto":
            prior = gathered(
                estimate_prior, graph, diffusion_map, labelled, class_shares(self.class_prior, classes)
            )
            shares, fidelity = field(prior, "shares"), unless_auto(self.fidelity, field(prior, "fidelity"))

        if self.variant.startswith("A"):
            scores = restricted_solve(cache.placements, graph, walk, labelled, fidelity)
        else:
            system = gathered(pose, graph, walk, labelled, fidelity, shares)
            scores = conjugate_gradients(cache.placements, field(graph, "anchor_tree"), system, len(classes))
        return gathered(_inference, graph, scores, prior, fidelity)

    def _graph_settings(self) -> GraphSettings:
        require_choice(VARIANTS, variant=self.variant)
        require_positive(fidelity=unless_auto(self.fidelity, PUBLISHED_FIDELITY))
        require_below(1, damping=unless_auto(self.damping, DAMPING))
        require_below(inf, tree_weight=unless_auto(self.tree_weight, 0))
        if self.class_prior is not None and self.variant != "auto":
            raise InputError('The published variants take no class_prior. Use it with variant="auto".')
        return GraphSettings(
            metric=self.metric,
            rank=self.n_components,
            n_anchors=unless_auto(self.n_anchors),
            n_neighbors=unless_auto(
                self.n_neighbors, NEIGHBOURS if self.variant == "auto" else PUBLISHED_NEIGHBOURS
            ),
            weights="adaptive" if is_auto(self.bandwidth) and self.n_neighbors is not None else "gaussian",
            bandwidth=unless_auto(self.bandwidth),
            tree_pull=unless_auto(self.tree_pull),
            exact=self.variant != "auto",
            seed=seed_of(self.random_state),
        )

    def _check_classes(self, classes: np.ndarray) -> None:
        super()._check_classes(classes)
        class_shares(self.class_prior, classes)

    def _settings(self) -> dict[str, Any]:
        prior = self.class_prior
        if prior is not None:
            prior = dict(prior) if isinstance(prior, Mapping) or hasattr(prior, "to_dict") else list(prior)
        return super()._settings() | {"class_prior": prior}


def _inference(graph: Graph, scores: Scores, prior: Prior | None, fidelity: float) -> Inference:
    chosen = {"fidelity": float(fidelity)}
    if prior is None:
        return Inference(scores, None, chosen)
    return Inference(
        with_offsets(scores, prior.slopes, fidelity, graph.anchor_tree), prior, prior.chosen | chosen
    )
