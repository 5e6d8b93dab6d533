"""The L variant: (2 L_uu + λ2 I) F_u = λ2 Y_u - 2 L_ul Y_l, by conjugate gradients with no n-sized state.

With Δ = diag(2·deg + λ2), and Y_u - 1/c = Z_u P, the solution is F_u - 1/c = Δ⁻¹ Z_u V for the k x c V with

    (M⁻¹ - 2S) V = 2 Z_lᵀ(Y_l - 1/c) + λ2 M⁻¹ P          S = Z_uᵀ Δ⁻¹ Z_u

S is never formed: each product with it is one pass over the chunks. Where this system has the residual R,
the n-row system has the residual Z_u M R.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, Placement
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.anchoring.offsets import decode
from hidegl_dask.maths.inference.scores import Scores, inverse_weights
from hidegl_dask.maths.inference.walk import Walk
from hidegl_dask.maths.numerics import solvers
from hidegl_dask.maths.numerics.solvers import Iterate, column_dots
from hidegl_dask.maths.numerics.sparse import Matrix, diagonal, gram, multiply, multiply_transposed, scaled
from hidegl_dask.maths.prior import Prior

PUBLISHED_FIDELITY = 0.03
"""λ2 of the published variants."""


@dataclass(frozen=True)
class LSystem:
    walk: Walk
    labelled: LabelledRows
    fidelity: float
    """λ2"""
    shares: np.ndarray | None
    """P + 1/c, k x c, or None for the paper's uniform Y_u."""
    delta: np.ndarray
    """Δ = diag(Z · delta)"""
    estimate: csr_array
    """M⁻¹ - 2S with S estimated from ZᵀZ. Solving it is the preconditioner."""
    tolerance: float

    def informed(self, prior: Prior) -> "LSystem":
        """With the first guess as Y_u."""
        return replace(self, labelled=prior.columns.by_column(self.labelled), shares=prior.guess)

    def begin(self, classes: slice) -> Iterate:
        rhs = 2 * self.labelled.votes(classes)
        if self.shares is not None:
            centred = self.shares[:, classes].astype(np.float64) - 1 / self.labelled.n_classes
            rhs += self.fidelity * self.walk.divide(centred)
        return solvers.begin(rhs, self._precondition)

    def direction(self, state: Iterate) -> np.ndarray:
        """What the next pass multiplies."""
        return self._rounded(state.direction)

    def advance(self, state: Iterate, over_all_rows: np.ndarray) -> Iterate:
        """One step, given the pass `smoothed(direction(state))`."""
        over_unlabelled = over_all_rows - smoothed(self.labelled.weights, self.delta, self.direction(state))
        product = self.walk.divide(state.direction) - 2 * over_unlabelled
        return solvers.advance(state, product, self._precondition)

    def settled(self, first: Iterate, state: Iterate) -> bool:
        return bool((state.energy <= self.tolerance**2 * first.energy).all())

    def row_residuals(self, first: Iterate, state: Iterate) -> np.ndarray:
        """The k x 2c array that Z_u turns into the n-row system's right-hand side and residual."""
        # Only their sizes are reported, so half the digits will do.
        walk = replace(self.walk, tolerance=self.walk.tolerance**0.5)
        return walk.times(self._rounded(np.hstack([first.residual, state.residual])))

    def relative_residual(self, residuals: np.ndarray, over_all_rows: np.ndarray) -> float:
        """|b - A F| / |b| for the worst class, given the pass `squared_norms(residuals)`."""
        squares = np.maximum(over_all_rows - squared_norms(self.labelled.weights, residuals), 0)
        rhs, left = np.split(squares, 2)
        # With every row labelled, both are rounding errors of that subtraction.
        floor = 1e-9 * np.split(over_all_rows, 2)[0] + 1e-300
        return float(np.sqrt(left / np.maximum(rhs, floor)).max())

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        """At a loose tolerance float32 is enough for a pass, and twice as quick."""
        return values.astype(np.float32 if self.tolerance > 1e-5 else np.float64, copy=False)

    def _precondition(self, residual: np.ndarray) -> np.ndarray:
        sizes = np.maximum(np.abs(residual).max(axis=0), 1e-300)
        return sizes * solvers.solve(self.estimate, (residual / sizes).astype(np.float32), 0.02)


def pose(graph: Graph, walk: Walk, labelled: LabelledRows, fidelity: float) -> LSystem:
    degrees = np.maximum(walk.degrees(graph), 1e-6)
    delta = 2 * degrees + fidelity
    unlabelled = graph.overlap - csr_array(gram(labelled.weights)).sorted_indices()
    np.maximum(unlabelled.data, 0, out=unlabelled.data)
    links = scaled(unlabelled, (delta / 2) ** -0.5) - walk.inverse
    # The true matrix turns `degrees` into Z_lᵀ1 + λ2 Z_uᵀΔ⁻¹1. A diagonal that does the same makes the
    # estimate positive definite, and right on the smooth vectors that are slowest to converge.
    held = labelled.mass()
    image = held + fidelity * np.maximum(graph.mass - held, 1e-6) / delta
    # What `links` has on its own diagonal cancels here.
    estimate = diagonal((image + links @ degrees) / degrees) - links
    tolerance = 1e-8 if graph.anchor_tree.settings.exact else 1e-4
    return LSystem(walk, labelled, fidelity, None, delta, estimate.astype(np.float32), tolerance)


def with_prior(scores: Scores, prior: Prior, fidelity: float, anchor_tree: AnchorTree) -> Scores:
    """Add the part of Y_u that is offsets · slopes. No two rows share it, so the graph leaves it be."""
    slopes = np.float32(fidelity) * decode(prior.slopes.T, anchor_tree.spread).T
    return replace(scores, slopes=slopes, columns=prior.columns if prior.columns.are_shared else None)


def smoothed(z: Matrix, delta: np.ndarray, values: np.ndarray) -> np.ndarray:
    """ZᵀΔ⁻¹Z · values, k x c."""
    rows = multiply(z, values)
    rows *= inverse_weights(z, delta)
    return multiply_transposed(z, rows, rows.dtype)


def squared_norms(z: Matrix, values: np.ndarray) -> np.ndarray:
    """|Z · values|² for each column."""
    rows = multiply(z, values)
    return column_dots(rows, rows).astype(np.float64)


def smoothed_rows(
    placement: Placement, anchor_tree: AnchorTree, delta: np.ndarray, values: np.ndarray
) -> np.ndarray:
    return np.asarray(
        sum(smoothed(z, delta, values) for _, z in anchor_tree.tiles(placement, values.shape[1]))
    )


def row_norms(placement: Placement, anchor_tree: AnchorTree, values: np.ndarray) -> np.ndarray:
    return np.asarray(sum(squared_norms(z, values) for _, z in anchor_tree.tiles(placement, values.shape[1])))
