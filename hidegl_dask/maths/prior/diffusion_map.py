"""What the prior needs from the graph alone: a sharpened random walk and its slow modes."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.features.scaling import is_tame
from hidegl_dask.maths.numerics.pruning import strongest
from hidegl_dask.maths.numerics.search import squared_lengths, squared_spans
from hidegl_dask.maths.numerics.sparse import diagonal, scaled
from hidegl_dask.maths.prior.modes import slowest_modes

LINKS = 12
SHARPNESS = 0.7
"""The power to which links are raised at one row per anchor."""
SHARPNESS_PER_DOUBLING = 0.2
"""More rows per anchor measure the overlaps better, so the power grows with them, up to 2."""
SHORTNESS = 3
"""Links are divided by this power of 1 + their squared length over the median."""
TREE_SHARE = 0.0025
"""A tree edge's weight, as a share of the median degree."""
LAZINESS = 0.1
"""The chance that the walk stays put, which keeps it from swinging between two sides."""


@dataclass(frozen=True)
class DiffusionMap:
    walk: csr_array
    """k x k float32 step probabilities. diag(degrees) · walk is symmetric."""
    degrees: np.ndarray
    """k, with a mean of 1."""
    rates: np.ndarray
    """The m smallest eigenvalues of I - walk, ascending."""
    modes: np.ndarray
    """k x m eigenvectors for them, with modesᵀ diag(degrees) modes = I."""
    weights: np.ndarray
    """Each anchor's share of the rows."""

    @classmethod
    def of(cls, walk: csr_array, degrees: np.ndarray, weights: np.ndarray) -> "DiffusionMap":
        return cls(walk, degrees, *slowest_modes(walk, degrees), weights)


def build_diffusion_map(graph: Graph) -> DiffusionMap:
    return DiffusionMap.of(*sharpened_walk(graph))


def sharpened_walk(graph: Graph) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """The walk, degrees and weights of a `DiffusionMap`."""
    mass = np.maximum(graph.mass, 1e-6 * graph.mass.mean())
    links = _sharpened(graph, mass)
    degrees = links.sum(axis=1)
    walk = (1 - LAZINESS) * diagonal(1 / degrees) @ links + diagonal(np.full(len(mass), LAZINESS))
    walk, degrees = walk.astype(np.float32), (degrees / degrees.mean()).astype(np.float32)
    return walk, degrees, (mass / mass.sum()).astype(np.float32)


def _sharpened(graph: Graph, mass: np.ndarray) -> csr_array:
    """ZᵀZ with its faint and its long links weakened, since those are the ones that cross between classes."""
    links = scaled(graph.overlap, mass**-0.5)
    links.data[links.indices == np.arange(len(mass), dtype=np.int32).repeat(np.diff(links.indptr))] = 0
    links = strongest(links, LINKS)
    links.data **= np.clip(SHARPNESS + SHARPNESS_PER_DOUBLING * np.log2(mass.mean()), SHARPNESS, 2)
    links = scaled(links.maximum(links.T), mass**0.5)
    floor = TREE_SHARE * (np.median(links.sum(axis=1)) + 1e-9 * mass.mean())
    links = (links + floor * (graph.tree + diagonal(np.ones_like(mass)))).tocoo()
    lengths = squared_spans(_evened(graph.anchors), links.row, links.col)
    links.data /= (1 + (lengths / (np.median(lengths) or 1)).clip(max=1e3)) ** SHORTNESS
    return links.tocsr()


def _evened(anchors: np.ndarray) -> np.ndarray:
    """Shrink the directions of most variance, which along a link are more often size or slant than class."""
    tame = is_tame(squared_lengths(anchors))
    centred = anchors - anchors[tame].mean(axis=0)
    ordinary = centred[tame]
    variances, axes = np.linalg.eigh((ordinary.T @ ordinary).astype(np.float64))
    return centred @ (axes / (variances / (variances.mean() or 1) + 0.3)).astype(np.float32)
