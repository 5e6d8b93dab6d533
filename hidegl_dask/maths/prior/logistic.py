"""The expert for classes that are cut by planes. It alone sees the rows, and not only their anchors."""

import numpy as np

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree
from hidegl_dask.maths.anchoring.offsets import LEAST_SPREAD
from hidegl_dask.maths.prior.balance import softmax
from hidegl_dask.maths.prior.examples import Examples

PENALTY = 0.1
"""On the slopes, for rows of length 1."""
WIDEST_SPREAD = 3.0
"""No coordinate counts as wider than this many times the median one, so that units cannot hide the others."""
STEPS = 60

_MOST_CELLS = 400_000


def logistic(anchor_tree: AnchorTree, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Multinomial regression with an L2 penalty: its k x c scores on the anchors, and its r x c slopes."""
    examples = examples.thinned(_MOST_CELLS // examples.n_classes)
    points, scales = examples.read(anchor_tree.anchors) + examples.offsets, scales_for(anchor_tree.spread)
    centre = points.mean(axis=0)
    fitted = _regress(
        np.column_stack([(points - centre) * scales, np.ones(len(points), np.float32)]), examples
    )
    slopes = scales[:, None] * fitted[:-1]
    return anchor_tree.anchors @ slopes + (fitted[-1] - centre @ slopes), slopes


def scales_for(spread: np.ndarray) -> np.ndarray:
    varying = spread[spread >= 2 * LEAST_SPREAD * spread.max()]
    narrowed = np.minimum(spread, WIDEST_SPREAD * np.median(varying))
    return narrowed / spread / np.linalg.norm(narrowed)


def _regress(points: np.ndarray, examples: Examples) -> np.ndarray:
    """Accelerated steps under a bound on the Hessian. The last column of `points` is ones."""
    penalty = np.r_[np.full(points.shape[1] - 1, PENALTY), 1e-3].astype(np.float32)
    step = np.linalg.inv(points.T.astype(np.float64) @ points / 2 + np.diag(penalty)).astype(np.float32)
    slopes = ahead = np.zeros((len(penalty), examples.n_classes), np.float32)
    for done in range(STEPS):
        errors = softmax(points @ ahead)
        errors[np.arange(len(points)), examples.codes] -= 1
        before, slopes = slopes, ahead - step @ (points.T @ errors + penalty[:, None] * ahead)
        ahead = slopes + done / (done + 3) * (slopes - before)
    return slopes
