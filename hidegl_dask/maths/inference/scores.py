"""F in k-sized form, from which any row's scores follow."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.sparse import Matrix, multiply
from hidegl_dask.maths.prior.columns import Columns


@dataclass(frozen=True)
class Scores:
    """F - 1/c = (Z · numerator + offsets · slopes) / (Z · denominator), as F itself is too close to 1/c."""

    numerator: np.ndarray
    """k x c, or k x m where classes share `columns`."""
    denominator: np.ndarray
    """k"""
    residual: float = 0.0
    """|b - A F| / |b| on the n-row system, for the worst class. Zero where there is no such system."""
    passes: int = 0
    """How many passes over the chunks the solve took."""
    slopes: np.ndarray | None = None
    """r x c, for each step of `Placement.offsets`. Only the default variant has them."""
    columns: Columns | None = None
    """Each anchor's likely classes, or None where each class has a column."""

    @property
    def n_classes(self) -> int:
        return self.numerator.shape[1] if self.columns is None else self.columns.n_classes

    def columns_of(self, rows: Placement) -> Columns | None:
        """A row is scored for the likely classes of its nearest anchor."""
        return self.columns and self.columns[rows.nearest[:, 0]]

    def of(self, z: Matrix, offsets: np.ndarray | None = None, columns: Columns | None = None) -> np.ndarray:
        """F - 1/c for the rows of this Z, which have these `columns`; zeros for a row with no features."""
        scores = multiply(z, self.numerator)
        if self.slopes is not None and offsets is not None:
            scores += offsets @ self.slopes if columns is None else columns.products(offsets, self.slopes.T)
        scores *= inverse_weights(z, self.denominator)
        return scores


def anchor_classes(graph: Graph, scores: Scores) -> np.ndarray:
    """A published variant's coefficients mean little one by one, so they are read as an anchor's rows do."""
    if scores.columns is not None:
        return scores.columns.best(scores.numerator)
    is_exact = graph.anchor_tree.settings.exact
    return (multiply(graph.overlap, scores.numerator) if is_exact else scores.numerator).argmax(axis=1)


def inverse_weights(z: Matrix, values: np.ndarray) -> np.ndarray:
    """1 / (Z · values) as a column, with zero for a row that is left out."""
    product = multiply(z, values[:, None])
    return np.divide(1, product, out=np.zeros_like(product), where=product > 0)
