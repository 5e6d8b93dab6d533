"""Clumps of labels, such as a polygon's pixels or copies of one text. Each is one piece of evidence."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import find_nearest

_NEAR_DUPLICATE = 0.05
"""As a share of the squared distance from a typical anchor to its nearest label."""
_LABELS_AT_ONCE = 1024
_NEIGHBOURS = 8


def find_clumps(
    graph: Graph, placement: Placement, codes: np.ndarray, given: np.ndarray | None
) -> np.ndarray:
    """Each label's clump, from 0: near duplicates of one class, joined with the `given` clumps."""
    points, labels = graph.anchor_tree.points(placement), np.arange(len(codes))
    limit = _NEAR_DUPLICATE * np.median(find_nearest(thinned(graph.anchors, 256), points, 1)[1])
    pairs = [np.stack([labels, labels if given is None else _first_of(given)])]
    # Sorted by class and anchor, near duplicates nearly always share a batch.
    order = np.lexsort((placement.nearest[:, 0], codes))
    for batch in np.array_split(order, 1 + len(order) // _LABELS_AT_ONCE):
        nearest, squares = find_nearest(points[batch], points[batch], _NEIGHBOURS)
        label, place = np.nonzero((squares <= limit) & (codes[batch, None] == codes[batch[nearest]]))
        pairs.append(batch[np.stack([label, nearest[label, place]])])
    starts, ends = np.hstack(pairs)
    links = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(len(codes),) * 2)
    return connected_components(links, directed=False)[1]


def _first_of(groups: np.ndarray) -> np.ndarray:
    _, firsts, which = np.unique(groups, return_index=True, return_inverse=True)
    return firsts[which]
