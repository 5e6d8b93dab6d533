"""The anchors in two dimensions, for a picture. Points in the plane are complex numbers here."""

import numpy as np

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree
from hidegl_dask.maths.numerics.directions import unit_rows
from hidegl_dask.maths.numerics.search import find_nearest
from hidegl_dask.maths.prior import DiffusionMap

_NEIGHBOURS = 8
_STEPS = 800
_RIVALS = 4


def lay_out(anchor_tree: AnchorTree, diffusion_map: DiffusionMap) -> np.ndarray:
    """k x 2. From a spectral start, each anchor is drawn to its neighbours and pushed from others."""
    k, rank = anchor_tree.anchors.shape
    if rank <= 2 or k <= 2:
        return np.pad(anchor_tree.anchors[:, :2], ((0, 0), (0, max(2 - rank, 0))))
    # On the unit sphere of the slow modes, clusters lie at right angles to each other.
    places = unit_rows(
        diffusion_map.modes * np.exp(-diffusion_map.rates / max(diffusion_map.rates[-1], 1e-9))
    )
    centred = places - places.mean(axis=0)
    start = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -2:]
    points = (start[:, 1] + 1j * start[:, 0]) * 4 / max(start.std(), 1e-12)
    if k > _NEIGHBOURS:
        neighbours, _ = find_nearest(
            anchor_tree.anchors, anchor_tree.anchors, _NEIGHBOURS + 1, anchor_tree.cells
        )
        points = _settle(points.astype(np.complex64), neighbours[:, 1:], anchor_tree.settings.seed)
    return np.column_stack([points.real, points.imag])


def _settle(points: np.ndarray, neighbours: np.ndarray, seed: int) -> np.ndarray:
    rng, k = np.random.default_rng(seed), len(points)
    for step, rate in enumerate(np.linspace(1, 0, _STEPS).tolist()):
        partners = neighbours[np.arange(k), rng.integers(_NEIGHBOURS, size=k)]
        offsets = points[partners] - points
        pull = rate * offsets / (1 + np.abs(offsets))
        points += pull / 2
        np.subtract.at(points, partners, pull / 2)
        # Pushing gently at first lets the clusters gather before they are spread out.
        for _ in range(1 if step < _STEPS // 3 else _RIVALS):
            offsets = points - points[rng.integers(k, size=k)]
            squares = np.abs(offsets) ** 2
            points += rate * offsets / ((0.1 + squares) * (1 + squares))
    return points
