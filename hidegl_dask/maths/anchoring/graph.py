"""The graph over all rows, held as k-sized statistics of Z."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, Placement
from hidegl_dask.maths.features.scaling import WILD_RADIUS
from hidegl_dask.maths.numerics.pruning import strongest_gram, strongest_sum
from hidegl_dask.maths.numerics.sparse import Matrix, diagonal, gram, multiply_transposed

OVERLAPS_PER_ANCHOR = 64
"""How many entries of ZᵀZ each anchor keeps in the default variant."""


@dataclass(frozen=True)
class GraphSums:
    """What the graph needs from the rows."""

    n_rows: int
    totals: np.ndarray
    """k x 3: Zᵀ1, Zᵀ(distance), Zᵀ(discarded)."""
    overlap: csr_array
    """ZᵀZ"""
    links: int | None
    """Where clusters are wide, ZᵀZ fills in as rows are added. This bounds its entries per anchor."""

    def __add__(self, other: "GraphSums") -> "GraphSums":
        overlap = _added(self.overlap, other.overlap, self.links)
        return GraphSums(self.n_rows + other.n_rows, self.totals + other.totals, overlap, self.links)


@dataclass(frozen=True)
class Graph:
    anchor_tree: AnchorTree
    n_rows: int
    """Those that have features."""
    mass: np.ndarray
    """Zᵀ1"""
    overlap: csr_array
    """ZᵀZ. Any entries that were pruned are added to its diagonal, so that its rows still sum to `mass`."""
    distance: np.ndarray
    """The mean of `Placement.distance` over each anchor's rows, where a far row counts for its reach only."""
    discarded: np.ndarray
    """Likewise for `Placement.discarded`, where a wild row counts for `WILD_RADIUS` only."""

    @property
    def anchors(self) -> np.ndarray:
        return self.anchor_tree.anchors

    @property
    def tree(self) -> csr_array:
        return self.anchor_tree.tree


def graph_sums(placement: Placement, anchor_tree: AnchorTree) -> GraphSums:
    links = (
        None
        if anchor_tree.settings.exact or anchor_tree.settings.n_neighbors is None
        else OVERLAPS_PER_ANCHOR
    )
    distance = np.minimum(placement.distance, anchor_tree.reach[placement.nearest[:, 0]])
    discarded = np.fmin(placement.discarded, WILD_RADIUS**2)
    values = np.column_stack([np.ones_like(distance), distance, discarded])
    totals = np.zeros((len(anchor_tree.anchors), 3))
    overlap = None
    for rows, z in anchor_tree.tiles(placement):
        totals += multiply_transposed(z, values[rows])
        part = gram(z) if links is None else strongest_gram(z, links)
        overlap = part if overlap is None else _added(overlap, part, links)
    return GraphSums(int(placement.present.sum()), totals, csr_array(overlap), links)


def _added(left: Matrix, right: Matrix, links: int | None) -> Matrix:
    return left + right if links is None else strongest_sum([left, right], links)


def link(anchor_tree: AnchorTree, sums: GraphSums) -> Graph:
    mass, overlap = sums.totals[:, 0].copy(), sums.overlap
    # Transposing sorts the entries, which SciPy would otherwise do in place while other tasks read.
    flipped = overlap.T.tocsr()
    overlap = flipped.T.tocsr()
    if sums.links is not None:
        overlap = overlap.maximum(flipped).astype(np.float64)
        overlap = overlap + diagonal(mass - overlap.sum(axis=1))
    distance, discarded = (sums.totals[:, 1:] / np.maximum(mass, 1e-12)[:, None]).T.astype(
        np.float32, order="C"
    )
    return Graph(anchor_tree, sums.n_rows, mass, overlap, distance, discarded)
