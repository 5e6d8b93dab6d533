"""M, the k x k heart of the graph over all rows: W = Z M Zᵀ."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.solvers import solve
from hidegl_dask.maths.numerics.sparse import diagonal, multiply

DAMPING = 0.3
"""α"""
TREE_WEIGHT = 0.01
"""η, as a multiple of the rows per anchor."""


@dataclass(frozen=True)
class Walk:
    """The accurate M has a sparse inverse, and the approximate M is sparse. The other form is a solve."""

    inverse: csr_array
    """The accurate M⁻¹ = E - αηG - α²ZᵀZ."""
    series: csr_array | None
    """The approximate M = E⁻¹ + αη E⁻¹GE⁻¹ + α² E⁻¹ZᵀZE⁻¹, where that is the one in use."""
    tolerance: float

    def times(self, values: np.ndarray) -> np.ndarray:
        """M · values"""
        if self.series is None:
            return solve(self.inverse, values, self.tolerance)
        return multiply(self.series, values)

    def divide(self, values: np.ndarray) -> np.ndarray:
        """M⁻¹ · values"""
        if self.series is None:
            return multiply(self.inverse, values)
        return solve(self.series, values, self.tolerance)

    def toarray(self) -> np.ndarray:
        return np.linalg.inv(self.inverse.toarray()) if self.series is None else self.series.toarray()

    def degrees(self, graph: Graph) -> np.ndarray:
        """M Zᵀ1, so that the rows' degrees are Z times this."""
        return self.times(graph.mass[:, None])[:, 0]


def build_walk(graph: Graph, damping: float, tree_weight: float | None, approximate: bool) -> Walk:
    """The walk with α = damping and η = tree_weight."""
    eta = TREE_WEIGHT * graph.mass.mean() if tree_weight is None else tree_weight
    # An anchor with no rows and no tree weight takes no part, so any positive entry serves.
    totals = np.maximum(graph.mass + eta * graph.tree.sum(axis=1), 1e-9)
    steps = damping * eta * graph.tree + damping**2 * graph.overlap
    series = None
    if approximate:
        series = diagonal(1 / totals) @ (diagonal(totals) + steps) @ diagonal(1 / totals)
    return Walk(diagonal(totals) - steps, series, 1e-11 if graph.anchor_tree.settings.exact else 1e-5)
