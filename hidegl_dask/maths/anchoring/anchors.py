"""Finding the high-dense points: seeds from a sample, then C = (diag(Zᵀ1) + λ1 L_G)⁻¹ ZᵀX on all rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.backbone import Backbone, span
from hidegl_dask.maths.anchoring.offsets import spread_of
from hidegl_dask.maths.features.projection import Points, Projection
from hidegl_dask.maths.numerics.sampling import thinned
from hidegl_dask.maths.numerics.search import find_nearest, squared_lengths
from hidegl_dask.maths.numerics.seeding import kmeans
from hidegl_dask.maths.numerics.solvers import solve
from hidegl_dask.maths.numerics.sparse import diagonal, multiply_transposed
from hidegl_dask.maths.rank import effective_dimension
from hidegl_dask.maths.recipe import DECAY, NEIGHBOURS, TREE_PULL, Recipe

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


def seed_anchors(sample: np.ndarray, n_rows: int, recipe: Recipe, projection: Projection) -> Backbone:
    few = thinned(sample, 4096)
    count = recipe.anchor_count(n_rows, effective_dimension(few))
    rng = np.random.default_rng(recipe.seed)
    anchors = kmeans(sample, count, recipe.seeding_steps(count), rng)
    return span(recipe, anchors, _bandwidth(sample, anchors, recipe, projection), spread_of(few))


def _bandwidth(sample: np.ndarray, anchors: np.ndarray, recipe: Recipe, projection: Projection) -> float:
    """The σ that was asked for, or that at which a typical row's weights fall off as the adaptive ones do."""
    if recipe.bandwidth is not None:
        return recipe.bandwidth / projection.scaling.unit**2
    _, distances = find_nearest(thinned(sample, 512), anchors, recipe.n_neighbors or NEIGHBOURS)
    return max(float(np.median(distances[:, -1] - distances[:, 0])) / DECAY, 1e-12)


def anchor_sums(points: Points, backbone: Backbone) -> AnchorSums:
    placement = replace(backbone, cells=backbone.cells and backbone.cells.rough()).weigh(points)
    # A row that no anchor reaches would drag the nearest ones towards it.
    is_stray = points.present & (placement.distance > backbone.reach[placement.nearest[:, 0]])
    placement.weights[is_stray] = 0
    mass, moment, energy = np.zeros(len(backbone.anchors)), np.zeros(backbone.anchors.shape), 0.0
    for rows, z in backbone.tiles(placement):
        mass += multiply_transposed(z, np.ones((z.shape[0], 1), np.float32))[:, 0]
        moment += multiply_transposed(z, points.coordinates[rows])
        if isinstance(z, np.ndarray):
            # log Σ_s exp(-d_s / σ) = -d_1 / σ - log z_1
            terms = placement.distance[rows] + backbone.bandwidth * np.log(z.max(axis=1).clip(1e-30))
            energy += float(terms.sum(where=placement.present[rows], dtype=np.float64))
    return AnchorSums(mass, moment, energy, thinned(points.coordinates[is_stray], _STRAYS).copy())


def move_anchors(backbone: Backbone, sums: AnchorSums) -> Backbone:
    """The anchors that minimise the objective for this Z and tree, with their new tree."""
    edges = _pulling_edges(backbone, sums)
    laplacian = diagonal(edges.sum(axis=1)) - edges
    anchors = backbone.anchors.astype(np.float64)
    # Solved for the step, so that an anchor with no rows and no pull stays where it is.
    gradient = sums.moment - sums.mass[:, None] * anchors - laplacian @ anchors
    system = (diagonal(sums.mass) + laplacian).astype(np.float32)
    step = solve(system, gradient.astype(np.float32), 1e-6 if backbone.recipe.exact else 1e-2)
    return span(
        backbone.recipe, _covering(backbone.anchors + step, sums), backbone.bandwidth, backbone.spread
    )


def objective(backbone: Backbone, sums: AnchorSums) -> float:
    """The paper's objective for dense Z, at the anchors that `sums` was measured with."""
    edges = _pulling_edges(backbone, sums).tocoo()
    return sums.energy + float(edges.data @ _lengths(backbone, edges.row, edges.col)) / 2


def _covering(anchors: np.ndarray, sums: AnchorSums) -> np.ndarray:
    """Send the lightest anchors to the strays, which may be a class too rare for the seeding sample."""
    if len(sums.strays):
        centres = kmeans(sums.strays, 1 + len(anchors) // _ANCHORS_PER_STRAY, 1, np.random.default_rng(0))
        anchors[np.argsort(sums.mass, kind="stable")[: len(centres)]] = centres
    return anchors


def _pulling_edges(backbone: Backbone, sums: AnchorSums) -> csr_array:
    """λ1 G, less the edges that are longer than their ends reach."""
    pull = backbone.recipe.tree_pull
    pull = TREE_PULL * sums.mass.mean() if pull is None else pull
    starts, ends = backbone.tree.nonzero()
    short = _lengths(backbone, starts, ends) <= np.minimum(backbone.reach[starts], backbone.reach[ends])
    return csr_array((pull * short.astype(np.float64), (starts, ends)), shape=backbone.tree.shape)


def _lengths(backbone: Backbone, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return squared_lengths(backbone.anchors[starts] - backbone.anchors[ends])
