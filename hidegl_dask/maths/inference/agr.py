"""Anchor graph regularisation: F = ZA fitted to the labelled rows, on W = Z diag(Zᵀ1)⁻¹ Zᵀ."""

import numpy as np
import scipy.linalg

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.numerics.sparse import diagonal, gram

MAX_ANCHORS = 10_000
"""The solve is dense: 800 MB and a few seconds at this size."""

# An anchor with no rows, or an island with no label, would make the system singular. A smaller ridge lets
# A grow until it magnifies the rounding in Z.
_RIDGE = 1e-4


def solve_agr(graph: Graph, labelled: LabelledRows, smoothness: float) -> Scores:
    """A = (Z_lᵀZ_l + γ ZᵀLZ)⁻¹ Z_lᵀY_l, with each column divided by its class's mass, 1ᵀZA.

    Rows of W sum to 1, so ZᵀLZ = B - B diag(Zᵀ1)⁻¹ B with B = ZᵀZ.
    """
    k, overlap = len(graph.mass), graph.overlap
    laplacian = overlap - overlap @ diagonal(1 / np.maximum(graph.mass, 1e-12)) @ overlap
    ridge = diagonal(np.full(k, _RIDGE * smoothness * graph.mass.mean()))
    system = (gram(labelled.weights) + smoothness * laplacian + ridge).toarray(order="F")
    votes = labelled.votes() + labelled.mass()[:, None] / labelled.n_classes
    # LU, since rounding in float32 Z can leave the system a little short of positive definite.
    fitted = scipy.linalg.lu_solve(scipy.linalg.lu_factor(system, overwrite_a=True), votes)
    shares = graph.mass @ fitted / graph.mass.sum()
    balanced = fitted / (labelled.n_classes * np.maximum(shares, 1e-12))
    return Scores(balanced - balanced.mean(axis=1, keepdims=True), np.ones(k))
