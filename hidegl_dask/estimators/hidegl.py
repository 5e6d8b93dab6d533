"""HiDeGL: its parameters, as the settings of the graph and of the propagation."""

from collections.abc import Mapping
from functools import partial
from math import inf
from typing import Any, Literal

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.base import Estimator
from hidegl_dask.estimators.pipeline import Infer, propagate
from hidegl_dask.estimators.settings import (
    PropagationSettings,
    class_shares,
    is_auto,
    require_below,
    require_choice,
    require_positive,
    seed_of,
    unless_auto,
)
from hidegl_dask.maths.anchoring.settings import NEIGHBOURS, PUBLISHED_NEIGHBOURS, GraphSettings
from hidegl_dask.maths.inference.walk import DAMPING

VARIANTS = ("auto", "L-accurate", "L-approx", "A-accurate", "A-approx")

Auto = Literal["auto"]


class PlainHiDeGL(Estimator):
    """All of `HiDeGL` but its scikit-learn base classes, whose import would slow the command line."""

    name = "HiDeGL"

    def __init__(
        self,
        variant: str = "auto",
        *,
        metric: str = "auto",
        context: Literal["auto", "none"] = "auto",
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
        self.context = context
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

    def _method(self) -> Infer:
        require_positive(fidelity=unless_auto(self.fidelity, 1))
        require_below(1, damping=unless_auto(self.damping, 0))
        require_below(inf, tree_weight=unless_auto(self.tree_weight, 0))
        if self.class_prior is not None and self.variant != "auto":
            raise InputError('The published variants take no class_prior. Use it with variant="auto".')
        settings = PropagationSettings(
            informed=self.variant == "auto",
            restricted=self.variant.startswith("A"),
            approximate=self.variant.endswith("approx"),
            fidelity=unless_auto(self.fidelity),
            damping=unless_auto(self.damping, DAMPING),
            tree_weight=unless_auto(self.tree_weight),
            class_prior=self.class_prior,
        )
        return partial(propagate, settings)

    def _graph_settings(self) -> GraphSettings:
        require_choice(VARIANTS, variant=self.variant)
        require_choice(("auto", "none"), context=self.context)
        # The published variants are as published, and a given bandwidth is in the metric's units.
        is_adaptive = self.variant == "auto" and is_auto(self.bandwidth)
        return GraphSettings(
            metric=self.metric if is_adaptive else unless_auto(self.metric, "euclidean"),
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
            context=is_adaptive and self.context == "auto",
        )

    def _check_classes(self, classes: np.ndarray) -> None:
        super()._check_classes(classes)
        class_shares(self.class_prior, classes)  # to refuse a bad one before the graph is built

    def _parameters(self) -> dict[str, Any]:
        prior = self.class_prior
        if prior is not None:
            prior = dict(prior) if isinstance(prior, Mapping) or hasattr(prior, "to_dict") else list(prior)
        return super()._parameters() | {"class_prior": prior}
