"""The anchors with their tree, and where rows sit among them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring import offsets, weights
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.anchoring.tree import spanning_tree
from hidegl_dask.maths.features.projection import Points
from hidegl_dask.maths.numerics.rows import PerRow
from hidegl_dask.maths.numerics.search import Cells, divide_for, find_nearest
from hidegl_dask.maths.numerics.sparse import Matrix, from_rows, multiply

REACH = 9.0
"""How far an anchor's links extend, as a multiple of its squared spacing."""

_TREE_NEIGHBOURS = 10
_SPACING_NEIGHBOUR = 3
_DENSE_TILE = 500_000


@dataclass(frozen=True)
class Placement(PerRow):
    """Where some rows sit among the anchors. This is all that the row cache holds."""

    nearest: np.ndarray
    """n x s anchors, nearest first."""
    weights: np.ndarray
    """n x s entries of Z; zeros for a row with no features."""
    distance: np.ndarray
    """Squared, to the nearest anchor."""
    discarded: np.ndarray
    """As in `Points`."""
    coordinates: np.ndarray
    """n x r for dense Z, which is recomputed in each pass; otherwise n x 0."""
    offsets: np.ndarray
    """n x r bytes, as in `offsets.py`."""

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.discarded)


@dataclass(frozen=True)
class AnchorTree:
    settings: GraphSettings
    anchors: np.ndarray
    """C, k x r float32."""
    tree: csr_array
    """G"""
    spacing: np.ndarray
    """Each anchor's squared distance to the anchors around it."""
    cells: Cells | None
    bandwidth: float
    """σ, in the squared units of the points."""
    spread: np.ndarray
    """The rows' standard deviation in each coordinate."""

    @property
    def reach(self) -> np.ndarray:
        """The squared distance past which an anchor lets go, so that islands and wild rows stay apart."""
        return np.full_like(self.spacing, np.inf) if self.settings.exact else REACH * self.spacing

    def place(self, points: Points) -> Placement:
        placement = self.weigh(points)
        codes = [
            offsets.encode(points.coordinates[rows], z, self.anchors, self.spread)
            for rows, z in self.tiles(placement)
        ]
        return replace(placement, offsets=codes[0] if len(codes) == 1 else np.concatenate(codes))

    def weigh(self, points: Points) -> Placement:
        """`place` without the offsets."""
        coordinates, count = points.coordinates, self.settings.n_neighbors
        nearest, distances = find_nearest(coordinates, self.anchors, count or 1, self.cells)
        if self.settings.weights == "lae":
            entries = weights.lae_weights(coordinates, self.anchors, nearest)
        elif self.settings.weights == "gaussian":
            entries = weights.gaussian(distances, self.bandwidth)
        else:
            linked = distances <= self.reach.min()
            far = np.flatnonzero(~linked[:, -1])
            linked[far] = distances[far] <= np.maximum(self.reach[nearest[far]], REACH * distances[far, :1])
            entries = weights.adaptive(distances, linked)
        entries[~points.present] = 0
        nothing = np.empty((len(coordinates), 0), np.float32)
        kept = coordinates if count is None else nothing
        # Copied, since a view would keep the whole of a mapped batch.
        return Placement(nearest, entries, distances[:, 0].copy(), points.discarded.copy(), kept, nothing)

    def points(self, placement: Placement) -> np.ndarray:
        """These rows' coordinates again, to within the rounding of their offsets."""
        return self.interpolate(placement, self.anchors) + offsets.decode(placement.offsets, self.spread)

    def interpolate(self, placement: Placement, on_anchors: np.ndarray) -> np.ndarray:
        """Z · on_anchors"""
        return np.concatenate([multiply(z, on_anchors) for _, z in self.tiles(placement)])

    def z(self, placement: Placement) -> Matrix:
        """Z for these rows, in one piece."""
        if self.settings.n_neighbors is not None:
            return from_rows(placement.nearest, placement.weights, len(self.anchors))
        # The one stored weight is 1, or 0 for a row that is left out.
        return weights.dense(placement.coordinates, self.anchors, self.bandwidth) * placement.weights

    def tiles(self, placement: Placement, columns: int = 1) -> Iterator[tuple[slice, Matrix]]:
        """Z in pieces, each small enough to multiply into `columns` columns in little memory."""
        width = max(columns // 4, 1 if self.settings.n_neighbors else len(self.anchors))
        step = max(256, _DENSE_TILE // width)
        for start in range(0, len(placement), step):
            rows = slice(start, start + step)
            yield rows, self.z(placement[rows])


def span(settings: GraphSettings, anchors: np.ndarray, bandwidth: float, spread: np.ndarray) -> AnchorTree:
    """Join the anchors by their minimum spanning tree, and index them for search."""
    cells = None if settings.exact else divide_for(anchors, _TREE_NEIGHBOURS)
    neighbours, distances = find_nearest(anchors, anchors, _TREE_NEIGHBOURS, cells)
    spacing = distances[:, min(_SPACING_NEIGHBOUR, distances.shape[1] - 1)]
    return AnchorTree(
        settings,
        anchors,
        spanning_tree(anchors, neighbours, distances, settings.exact),
        np.maximum(spacing, max(np.median(spacing), 1e-12)),
        cells,
        bandwidth,
        spread,
    )
