"""What the labels alone say of a row: a plane for each class, and a bump at each label."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.anchoring.offsets import LEAST_SPREAD
from hidegl_dask.maths.numerics.dense import product
from hidegl_dask.maths.numerics.search import find_nearest, squared_lengths
from hidegl_dask.maths.numerics.softmax import softmax
from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.prior import diffusion
from hidegl_dask.maths.prior.columns import Columns
from hidegl_dask.maths.prior.field import Cloud

WIDEST_SPREAD = 20.0
"""No coordinate counts as wider than this many times the median one, so that units cannot hide the others."""
PENALTY = 0.1
"""On the planes' slopes, for rows of length 1."""
LABELS_PER_DIMENSION = 4.0
"""How many labels it takes before their scatter within classes shapes half of the penalty."""
BUMP_NOISE = 0.005
"""The ridge of the kernel regression."""
BUMP_WIDTH = 10.0
"""A bump is this many times as wide as the labels' squared spacing, up to half of their variance."""

_BUMP_HEIGHT = 8.0
"""It only brings the bumps to the scale of the other terms, whose weights are then alike."""
_STEPS = 30
_MOST_FOR_PLANES = 20_000
_MOST_BUMPS = 1536
_TILE_CELLS = 200_000


@dataclass(frozen=True)
class Space:
    """Where the rule is fitted. A row lies at Z · anchors + offsets · scales, at a distance of about 1."""

    anchors: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, cloud: Cloud) -> "Space":
        spread, anchors = cloud.graph.anchor_tree.spread, cloud.graph.anchors
        typical = np.median(spread[spread >= 2 * LEAST_SPREAD * spread.max()])
        narrowed = np.minimum(spread, WIDEST_SPREAD * typical)
        narrowed /= np.linalg.norm(narrowed)
        share = cloud.noisiness
        centred, scales = anchors - cloud.diffusion_map.weights @ anchors, narrowed / spread
        return cls(
            (centred + share * (cloud.blurred - centred)) * scales, (1 - share * diffusion.BLUR) * scales
        )

    def place(self, rows: LabelledRows) -> np.ndarray:
        return multiply(rows.weights, self.anchors) + rows.offsets * self.scales


@dataclass(frozen=True)
class Planes:
    slopes: np.ndarray
    """c x r"""
    intercepts: np.ndarray

    def odds(self, points: np.ndarray, columns: Columns) -> np.ndarray:
        return columns.products(points, self.slopes) + columns.lay_out(self.intercepts)


def fit_planes(space: Space, columns: Columns, labelled: LabelledRows) -> Planes:
    """The penalty is heavier along directions in which the labels of one class differ."""
    labelled = labelled.thinned(_MOST_FOR_PLANES)
    codes, weights = labelled.codes, labelled.evidence
    columns = columns[labelled.nearest].including(codes)
    points, targets = (
        np.column_stack([space.place(labelled), np.ones(len(codes), "f4")]),
        columns.one_hot(codes),
    )
    rank = points.shape[1] - 1

    means = columns.sums(targets, weights, points) / np.maximum(labelled.counts(), 1e-9)[:, None]
    deviations = (points - means[codes].astype(np.float32)) * np.sqrt(weights)[:, None]
    scatter = (deviations.T @ deviations).astype(np.float64)
    freedom = max(weights.sum() - labelled.n_classes, 0)
    penalty = freedom * scatter / (scatter.trace() + 1e-12) + LABELS_PER_DIMENSION * np.eye(rank + 1)
    penalty *= PENALTY * rank / penalty[:-1, :-1].trace()
    penalty[-1, -1] = PENALTY / 100
    return softmax_regression(points, columns, targets, weights, penalty)


def softmax_regression(
    design: np.ndarray, columns: Columns, targets: np.ndarray, weights: np.ndarray, penalty: np.ndarray
) -> Planes:
    """By accelerated steps under Böhning's bound on the Hessian, XᵀX / 2. The design's last column is 1."""
    step = np.linalg.inv((design.T * weights) @ design / 2 + penalty).astype(np.float32)
    shrinking = (penalty @ step).astype(np.float32)
    fitted = ahead = np.zeros((columns.n_classes, len(penalty)), np.float32)
    for done in range(_STEPS):
        errors = softmax(columns.products(design, ahead)) - targets
        before = fitted
        fitted = ahead - product(columns.sums(errors, weights, design), step) - product(ahead, shrinking)
        ahead = fitted + done / (done + 3) * (fitted - before)
    return Planes(fitted[:, :-1], fitted[:, -1])


@dataclass(frozen=True)
class Bumps:
    """Kernel ridge regression of the labels' columns, with the kernel exp(-d² / width)."""

    clumps: np.ndarray
    points: np.ndarray
    width: float
    inverse: np.ndarray
    """Of the labels' kernel matrix with its ridge."""
    heights: np.ndarray
    """l x m"""

    def without(self, clumps: np.ndarray) -> "Bumps":
        """With the heights that a fit without these clumps would have."""
        out = np.flatnonzero(np.isin(self.clumps, clumps))
        excess = np.linalg.solve(self.inverse[np.ix_(out, out)], self.heights[out])
        return replace(self, heights=self.heights - self.inverse[:, out] @ excess)

    def odds(self, points: np.ndarray) -> np.ndarray:
        tiles = np.array_split(points, 1 + len(points) * len(self.points) // _TILE_CELLS)
        return np.vstack([product(_kernel(tile, self.points, self.width), self.heights) for tile in tiles])


def fit_bumps(space: Space, columns: Columns, labelled: LabelledRows) -> Bumps:
    labelled = labelled.thinned(_MOST_BUMPS)
    points, targets = space.place(labelled), columns.one_hot(labelled.codes)
    gaps = find_nearest(points, points, 2)[1][:, -1]
    spacing = np.median(gaps[gaps > 0]) if gaps.any() else 1
    width = float(min(points.var(axis=0).sum() / 2, BUMP_WIDTH * spacing) + 1e-6)
    gram = _kernel(points, points, width) + np.diag(BUMP_NOISE / labelled.evidence)
    inverse = scipy.linalg.inv(gram.astype(np.float32), check_finite=False)
    return Bumps(
        labelled.clumps, points, width, inverse, _BUMP_HEIGHT * inverse @ (targets - 1 / columns.width)
    )


def _kernel(points: np.ndarray, labelled: np.ndarray, width: float) -> np.ndarray:
    sharpness = 1 / width
    exponents = product(points, 2 * sharpness * labelled.T)
    exponents -= sharpness * squared_lengths(labelled)
    exponents -= sharpness * squared_lengths(points)[:, None]
    return np.exp(exponents.clip(-40, 0, out=exponents), out=exponents)
