"""The A variant: F = ZA with (2 ZᵀLZ + λ2 B) A = λ2 ZᵀY, where B = ZᵀZ and ZᵀLZ = Zᵀ diag(deg) Z - B M B."""

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, Placement
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.inference.walk import Walk
from hidegl_dask.maths.numerics.solvers import solve, solve_operator
from hidegl_dask.maths.numerics.sparse import diagonal, gram, multiply

_TOLERANCE = 1e-7
_RIDGE = 1e-9
_FEW_ANCHORS = 1024


def degree_overlap(placement: Placement, anchor_tree: AnchorTree, degrees: np.ndarray) -> csr_array:
    """Zᵀ diag(deg) Z, for deg = Z · degrees."""
    return csr_array(
        sum(gram(z, multiply(z, degrees[:, None])[:, 0]) for _, z in anchor_tree.tiles(placement))
    )


def solve_a(graph: Graph, walk: Walk, weighted: csr_array, labelled: LabelledRows, fidelity: float) -> Scores:
    """Solve for A - 1/c, given `weighted` = Zᵀ diag(deg) Z."""
    overlap, k = graph.overlap, len(graph.mass)
    # B may be singular.
    own = 2 * weighted + fidelity * (overlap + diagonal(np.full(k, _RIDGE * graph.mass.mean())))
    rhs = fidelity * labelled.votes()
    if k <= _FEW_ANCHORS or graph.anchor_tree.settings.n_neighbors is None:
        # Iterating would be slower, and with dense Z the system is too badly conditioned for it.
        dense = overlap.toarray()
        coefficients = np.linalg.solve(own.toarray() - 2 * dense @ walk.toarray() @ dense, rhs)
    elif walk.series is None:
        # B M B is dense, so T = M B A joins the unknowns.
        system = sparse.block_array([[own, -2 * overlap], [-2 * overlap, 2 * walk.inverse]], format="csr")
        coefficients = solve(system, np.vstack([rhs, np.zeros_like(rhs)]), _TOLERANCE)[:k]
    else:

        def operator(values: np.ndarray) -> np.ndarray:
            return multiply(own, values) - 2 * multiply(overlap, walk.times(multiply(overlap, values)))

        coefficients = solve_operator(operator, own.diagonal(), rhs, _TOLERANCE)
    return Scores(coefficients.astype(np.float32), np.ones(k, np.float32))
