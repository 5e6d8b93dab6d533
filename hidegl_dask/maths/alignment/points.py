"""Points that carry a class."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.numerics.rows import PerRow
from hidegl_dask.maths.numerics.sparse import from_rows, multiply_transposed


@dataclass(frozen=True)
class LabelledPoints(PerRow):
    coordinates: np.ndarray
    """m x r"""
    codes: np.ndarray
    strength: np.ndarray
    """How much each counts, where a real label counts for 1."""
    clumps: np.ndarray
    """Equal for points that are one piece of evidence."""
    lone: np.ndarray
    """Which lie apart from the rest of their class, and so do not vouch for the rows around them."""

    @classmethod
    def of(cls, coordinates: np.ndarray, codes: np.ndarray) -> "LabelledPoints":
        """Each as one real label."""
        count = len(codes)
        return cls(coordinates, codes, np.ones(count, np.float32), np.arange(count), np.zeros(count, bool))


def class_sums(values: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """c x r, for m x r values."""
    members = from_rows(codes.astype(np.int32)[:, None], np.ones((len(codes), 1), np.float32), n_classes)
    return multiply_transposed(members, values.astype(np.float32)).astype(np.float32)
