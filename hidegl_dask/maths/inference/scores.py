"""F in k-sized form, from which any row's scores follow."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.numerics.sparse import Matrix, multiply


@dataclass(frozen=True)
class Scores:
    """F - 1/c = (Z · numerator + offsets · slopes) / (Z · denominator), as F itself is too close to 1/c."""

    numerator: np.ndarray
    """k x c"""
    denominator: np.ndarray
    """k"""
    residual: float = 0.0
    """|b - A F| / |b| on the n-row system, for the worst class. Zero where there is no such system."""
    passes: int = 0
    """How many passes over the chunks the solve took."""
    slopes: np.ndarray | None = None
    """r x c, for each step of `Placement.offsets`. Only the default variant has them."""

    def of(self, z: Matrix, offsets: np.ndarray | None = None) -> np.ndarray:
        """F - 1/c for the rows of this Z; zeros for a row with no features."""
        scores = multiply(z, self.numerator)
        if self.slopes is not None and offsets is not None:
            scores += offsets @ self.slopes
        scores *= inverse_weights(z, self.denominator)
        return scores


def inverse_weights(z: Matrix, values: np.ndarray) -> np.ndarray:
    """1 / (Z · values) as a column, with zero for a row that is left out."""
    product = multiply(z, values[:, None])
    return np.divide(1, product, out=np.zeros_like(product), where=product > 0)
