"""Points that carry a class."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.numerics.rows import PerRow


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
