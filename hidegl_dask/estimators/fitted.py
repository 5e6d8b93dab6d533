"""What a fitted model is made of."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.features.projection import Projection
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.prior import DiffusionMap, Prior
from hidegl_dask.maths.trust.calibration import Calibration
from hidegl_dask.maths.trust.classifier import Classifier, Known
from hidegl_dask.maths.trust.novelty import Novelty
from hidegl_dask.passes.batches import Batches
from hidegl_dask.reading import RowIndex


@dataclass(frozen=True)
class Origin:
    """The features that a model was fitted to."""

    n_rows: int
    n_features: int
    feature_names: tuple[str, ...] | None
    row_dims: tuple[str, ...]
    location: str | None
    fingerprint: str | None
    notes: tuple[str, ...]
    reading: dict[str, Any] = field(default_factory=dict)
    """The arguments of its `Source`."""


@dataclass(frozen=True)
class Structure:
    """All that the features alone decide. It is k-sized."""

    origin: Origin
    projection: Projection
    graph: Graph
    diffusion_map: DiffusionMap


@dataclass(frozen=True)
class RowCache:
    """All that is n-sized. It lives on the workers, or on disk."""

    placements: Batches
    index: RowIndex
    structure: Delayed
    """The workers' copy."""
    suggested: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """The rows that `suggest` has handed out while they had no label."""


@dataclass(frozen=True)
class Inference:
    """What a method makes of one set of labels. It is k-sized, or as large as the labels."""

    scores: Scores
    prior: Prior | None
    """The default variant's, until the scores have been calibrated by it."""
    chosen: dict[str, float]


@dataclass(frozen=True)
class Answer:
    """All that the labels add."""

    classes: np.ndarray
    known: Known
    inference: Inference
    calibration: Calibration
    novelty: Novelty

    def classifier(self, structure: Structure) -> Classifier:
        return Classifier(structure.graph.anchor_tree, self.inference.scores, self.calibration, self.novelty)
