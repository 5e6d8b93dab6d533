"""Finding the high-dense points: seeds from a sample, then C = (diag(Zᵀ1) + λ1 L_G)⁻¹ ZᵀX on all rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, span
from hidegl_dask.maths.anchoring.offsets import spread_of
from hidegl_dask.maths.anchoring.settings import NEIGHBOURS, GraphSettings
from hidegl_dask.maths.anchoring.weights import DECAY
from hidegl_dask.maths.features.pca import effective_dimension
from hidegl_dask.maths.features.projection import Points, Projection
from hidegl_dask.maths.numerics.compiled import plain
from hidegl_dask.maths.numerics.kmeans import kmeans
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import find_nearest, squared_spans
from hidegl_dask.maths.numerics.solvers import solve
from hidegl_dask.maths.numerics.sparse import diagonal, multiply, multiply_transposed

TREE_PULL = 0.05
"""λ1, as a multiple of the rows per anchor."""
PULLED_ROWS = 5
"""In the default variant λ1 stops growing here, so that an anchor with many rows goes where they are."""

_STRAYS = 512
_ANCHORS_PER_STRAY = 64


@dataclass(frozen=True)
class AnchorSums:
    """What one round needs from the rows."""

    mass: np.ndarray
    """Zᵀ1"""
    moment: np.ndarray
    """ZᵀX"""
    energy: float
    """-σ Σ_i log Σ_s exp(-|x_i - c_s|² / σ), the rows' part of the objective. Zero for sparse Z."""
    strays: np.ndarray
    """A few of the rows that no anchor reaches."""

    def __add__(self, other: "AnchorSums") -> "AnchorSums":
        strays = thinned(np.vstack([self.strays, other.strays]), _STRAYS)
        return AnchorSums(
            self.mass + other.mass, self.moment + other.moment, self.energy + other.energy, strays
        )


def seed_anchors(
    sample: np.ndarray, n_rows: int, settings: GraphSettings, projection: Projection
) -> AnchorTree:
    few = thinned(sample, 4096)
    count = settings.anchor_count(n_rows, sample.shape[1], effective_dimension(few))
    rng = np.random.default_rng(settings.seed)
    anchors = kmeans(sample, count, settings.seeding_steps(count), rng)
    return span(settings, anchors, _bandwidth(sample, anchors, settings, projection), spread_of(few))


def _bandwidth(
    sample: np.ndarray, anchors: np.ndarray, settings: GraphSettings, projection: Projection
) -> float:
    """The σ that was asked for, or that at which a typical row's weights fall off as the adaptive ones do."""
    if settings.bandwidth is not None:
        return settings.bandwidth / projection.scaling.unit**2
    _, distances = find_nearest(thinned(sample, 512), anchors, settings.n_neighbors or NEIGHBOURS)
    return max(float(np.median(distances[:, -1] - distances[:, 0])) / DECAY, 1e-12)


def anchor_sums(points: Points, anchor_tree: AnchorTree) -> AnchorSums:
    placement = replace(anchor_tree, cells=anchor_tree.cells and anchor_tree.cells.rough()).weigh(points)
    # A row that no anchor reaches would drag the nearest ones towards it.
    is_stray = points.present & (placement.distance > anchor_tree.reach[placement.nearest[:, 0]])
    placement.weights[is_stray] = 0
    precision = np.float64 if anchor_tree.settings.exact else np.float32
    mass, moment = np.zeros(len(anchor_tree.anchors)), np.zeros(anchor_tree.anchors.shape, precision)
    energy = 0.0
    for rows, z in anchor_tree.tiles(placement):
        mass += z.T @ np.ones(z.shape[0], precision)
        moment += multiply_transposed(z, points.coordinates[rows], precision)
        if isinstance(z, np.ndarray):
            # log Σ_s exp(-d_s / σ) = -d_1 / σ - log z_1
            terms = placement.distance[rows] + anchor_tree.bandwidth * np.log(z.max(axis=1).clip(1e-30))
            energy += float(terms.sum(where=placement.present[rows], dtype=np.float64))
    return AnchorSums(mass, moment, energy, thinned(points.coordinates[is_stray], _STRAYS).copy())


def move_anchors(anchor_tree: AnchorTree, sums: AnchorSums) -> AnchorTree:
    """The anchors that minimise the objective for this Z and tree, with their new tree."""
    edges = _pulling_edges(anchor_tree, sums)
    laplacian = diagonal(edges.sum(axis=1)) - edges
    system, anchors = diagonal(sums.mass) + laplacian, plain(anchor_tree.anchors, sums.moment.dtype)
    # Solved for the step, so that an anchor with no rows and no pull stays where it is.
    gradient = plain(sums.moment - multiply(system.astype(anchors.dtype), anchors), np.float32)
    step = solve(system.astype(np.float32), gradient, 1e-6 if anchor_tree.settings.exact else 1e-2)
    return span(
        anchor_tree.settings,
        _covering(anchor_tree.anchors + step, sums),
        anchor_tree.bandwidth,
        anchor_tree.spread,
    )


def objective(anchor_tree: AnchorTree, sums: AnchorSums) -> float:
    """The paper's objective for dense Z, at the anchors that `sums` was measured with."""
    edges = _pulling_edges(anchor_tree, sums).tocoo()
    return sums.energy + float(edges.data @ squared_spans(anchor_tree.anchors, edges.row, edges.col)) / 2


def _covering(anchors: np.ndarray, sums: AnchorSums) -> np.ndarray:
    """Send the lightest anchors to the strays, which may be a class too rare for the seeding sample."""
    if len(sums.strays):
        centres = kmeans(sums.strays, 1 + len(anchors) // _ANCHORS_PER_STRAY, 1, np.random.default_rng(0))
        anchors[np.argsort(sums.mass, kind="stable")[: len(centres)]] = centres
    return anchors


def _pulling_edges(anchor_tree: AnchorTree, sums: AnchorSums) -> csr_array:
    """λ1 G, less the edges that are longer than their ends reach."""
    settings, rows = anchor_tree.settings, sums.mass.mean()
    if (pull := settings.tree_pull) is None:
        pull = TREE_PULL * (rows if settings.exact else min(rows, PULLED_ROWS))
    starts, ends = anchor_tree.tree.nonzero()
    short = squared_spans(anchor_tree.anchors, starts, ends) <= np.minimum(
        anchor_tree.reach[starts], anchor_tree.reach[ends]
    )
    return csr_array((pull * short.astype(np.float64), (starts, ends)), shape=anchor_tree.tree.shape)
