"""Whether a projection that was fitted to earlier rows still suits new ones."""

import numpy as np

from hidegl_dask.maths.features import counts
from hidegl_dask.maths.features.projection import Points, Projection
from hidegl_dask.maths.features.scaling import WILD_RADIUS, is_tame
from hidegl_dask.maths.numerics.search import squared_lengths
from hidegl_dask.maths.numerics.sparse import Matrix

_FEWEST_ROWS = 30
_MORE_LOST = 1.5
_NOTICEABLE_LOSS = 0.03
"""Of a typical row's squared length, which the scaling makes about 1."""
_STRONG_DIRECTION = 0.02
"""Of the variance that the axes keep."""
_OVER_THE_WEAKEST = 3


def loses_more(sample: Points, usual_loss: float) -> bool:
    """Whether these rows lose much more of their length than earlier ones did, or lie on another scale."""
    rows = sample[sample.present]
    if len(rows) < _FEWEST_ROWS:
        return False
    lost = np.fmin(rows.discarded, WILD_RADIUS**2).mean()
    are_wild = np.median(squared_lengths(rows.coordinates)) > WILD_RADIUS**2
    return bool(are_wild or lost > max(_MORE_LOST * usual_loss, usual_loss + _NOTICEABLE_LOSS))


def drops_a_strong_direction(projection: Projection, spread: np.ndarray, *pieces: Matrix) -> bool:
    """Whether these raw rows vary along a dropped direction that would now be among the principal axes.

    Where most of a row is noise, a new class adds little to the lost length, but all in one direction.
    """
    if projection.axes is None or projection.context:
        return False
    rows = np.vstack([piece if isinstance(piece, np.ndarray) else piece.toarray() for piece in pieces])
    rows = rows if projection.depth is None else counts.normalise(rows, projection.depth)
    scaled = np.nan_to_num(projection.scaling.apply(projection.cleaning.apply(rows))[0])
    scaled = scaled[is_tame(squared_lengths(scaled))]
    if len(scaled) < 2 * _FEWEST_ROWS:
        return False
    dropped = scaled - (scaled @ projection.axes.principal) @ projection.axes.principal.T
    # One half finds the direction and the other measures it, so that noise does not pass for one.
    finding, measuring = dropped[::2], dropped[1::2]
    direction = np.linalg.eigh(finding @ finding.T)[1][:, -1] @ finding
    strength = np.mean((measuring @ direction) ** 2) / max(direction @ direction, 1e-30)
    return bool(strength > max(_STRONG_DIRECTION * (spread**2).sum(), _OVER_THE_WEAKEST * spread.min() ** 2))
