"""How little the labels speak for a row: it is far from the anchors, past a gap, or in a group with none."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.features.scaling import WILD_RADIUS
from hidegl_dask.maths.numerics.search import squared_spans
from hidegl_dask.maths.trust.groups import Seeds, neglect
from hidegl_dask.maths.trust.hierarchy import Hierarchies

NOVEL = 0.5
"""Above this novelty, the labels do not speak for a row."""

# A path's cost is the sum of its steps to this power, so that its widest gap decides it.
_GAP_POWER = 16
_LARGEST_EXCESS = 1e6


@dataclass(frozen=True)
class Novelty:
    """An *excess* is a squared distance over its limit. Novelty is one half at an excess of 1."""

    distance_limit: np.ndarray
    """For each anchor, the limit of `Placement.distance`."""
    discarded_limit: np.ndarray
    """Likewise for `Placement.discarded`."""
    isolation: np.ndarray
    """The excess of the widest gap between each anchor and the labels."""
    neglect: np.ndarray
    """The least novelty of each anchor's rows: how surely they form a group with no label."""

    @property
    def novel_anchors(self) -> np.ndarray:
        """A mask of those whose rows are all novel."""
        return (self.isolation > 1) | (self.neglect > NOVEL)

    def of(self, placement: Placement) -> np.ndarray:
        """From 0 to 1, with NaN for a row that has no features."""
        anchor = placement.nearest[:, 0]
        with np.errstate(over="ignore"):
            away = np.maximum(placement.distance / self.distance_limit[anchor], self.isolation[anchor])
            squares = away**2 + (placement.discarded / self.discarded_limit[anchor]) ** 2
            return np.maximum(1 - 1 / (1 + np.square(squares**2)), self.neglect[anchor])


def measure_novelty(
    graph: Graph, walk: csr_array, hierarchies: Hierarchies, given: np.ndarray, seeds: Seeds
) -> Novelty:
    """`given` is each anchor's class."""
    unreached = neglect(hierarchies, walk, graph.mass, given, seeds)
    return replace(measure_distance(graph, np.unique(seeds.anchors)), neglect=unreached.astype(np.float32))


def measure_distance(graph: Graph, labelled_anchors: np.ndarray | None = None) -> Novelty:
    """With no labels, every anchor in a region of ordinary density stands in for one."""
    spacing = np.maximum(graph.anchor_tree.spacing, graph.distance).astype(np.float64)
    typical, margin = _typical_and_margin(spacing, graph.mass, least=2)
    limit = np.maximum(margin * typical, np.sqrt(margin) * spacing)
    # In one or two dimensions, chance alone leaves gaps of many spacings.
    gap_limit = np.maximum(1.25 * limit, min(100 * typical, 0.01))
    # In many, rows lie further from the anchors than the anchors, which are means, do from each other.
    limit = np.maximum(limit, 3 * typical)
    sources = np.flatnonzero(spacing <= margin * typical) if labelled_anchors is None else labelled_anchors
    gaps, source = _widest_gaps(graph, gap_limit, sources)

    typical, margin = _typical_and_margin(graph.discarded, graph.mass, least=3)
    discarded_limit = np.full(len(limit), margin * typical)
    if labelled_anchors is not None:
        # A small class may vary along axes that the projection dropped.
        discarded_limit = np.maximum(discarded_limit, 2 * graph.discarded[source])
        # The graph records no more than this, so a labelled class that reaches it may lie any way out.
        discarded_limit[graph.discarded[source] > WILD_RADIUS**2 / 2] = np.inf
    fields = limit, discarded_limit + limit / 4, gaps, np.zeros_like(gaps)
    return Novelty(*(values.astype(np.float32) for values in fields))


def _typical_and_margin(sizes: np.ndarray, mass: np.ndarray, least: float) -> tuple[float, float]:
    """The median over the rows, and how many times that is still ordinary: the more they vary, the more."""
    median, high = np.quantile(sizes, (0.5, 0.9), weights=mass, method="inverted_cdf").tolist()
    return median, float(np.clip((high / max(median, 1e-12)) ** 1.7, least, 16))


def _widest_gaps(graph: Graph, limit: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each anchor, the excess of the widest gap between it and the sources, and the source beyond it.

    No route between two anchors has a narrower widest gap than the one along their spanning tree. A gap is
    judged from the side of the sources, where an outlier's own loneliness cannot excuse it.
    """
    starts, ends = graph.tree.nonzero()
    excess = np.clip(squared_spans(graph.anchors, starts, ends) / limit[starts], 1e-6, _LARGEST_EXCESS)
    steps = csr_array((excess**_GAP_POWER, (starts, ends)), shape=graph.tree.shape)
    costs, _, source = dijkstra(steps, indices=sources, min_only=True, return_predecessors=True)
    return costs ** (1 / _GAP_POWER), source
