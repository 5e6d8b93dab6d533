"""The minimum spanning tree of the anchors."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from hidegl_dask.maths.numerics.compiled import kernel, plain
from hidegl_dask.maths.numerics.nearest import squared_distance
from hidegl_dask.maths.numerics.sparse import from_rows
from hidegl_dask.maths.numerics.threads import together

_LANDMARKS = 2048


def spanning_tree(
    anchors: np.ndarray, neighbours: np.ndarray, distances: np.ndarray, exact: bool
) -> csr_array:
    """G: k x k, symmetric, 0/1.

    It is the lightest tree among the edges to each anchor's `neighbours` and those of an exact tree
    over some landmarks. With few anchors, or if `exact`, every anchor is a landmark.
    """
    k = len(anchors)
    local = from_rows(neighbours, _as_weights(distances), k)
    one_per_part = np.unique(connected_components(local, directed=False)[1], return_index=True)[1]
    landmarks = np.union1d(one_per_part, np.arange(0, k, 1 if exact else -(-k // _LANDMARKS)))

    # An edge that the lightest forest lacks is in no lightest tree.
    bridges, forest = together(lambda: _exact_tree(anchors, landmarks), lambda: minimum_spanning_tree(local))
    edges = minimum_spanning_tree(csr_array(forest).maximum(bridges))
    return csr_array((edges + edges.T) > 0, dtype=np.float64)


def _exact_tree(anchors: np.ndarray, among: np.ndarray) -> csr_array:
    parents, lengths = np.zeros(len(among), np.int64), np.full(len(among), np.inf, np.float32)
    _prim(plain(anchors[among], np.float32), parents, lengths, np.arange(1, len(among)))
    ends = among[1:].astype(np.int32), among[parents[1:]].astype(np.int32)
    return csr_array((_as_weights(lengths[1:]), ends), shape=(len(anchors),) * 2)


def _as_weights(squares: np.ndarray) -> np.ndarray:
    """SciPy reads a zero as no edge, which would leave duplicate anchors unjoined."""
    return np.maximum(squares.astype(np.float64), 1e-300)


@kernel
def _prim(points: np.ndarray, parents: np.ndarray, lengths: np.ndarray, outside: np.ndarray) -> None:
    """Grow a tree from point 0, writing each other point's parent and squared distance to it."""
    newest = np.int64(0)
    for remaining in range(len(outside), 0, -1):
        best, least = 0, np.float32(np.inf)
        for place in range(remaining):
            j = outside[place]
            square = squared_distance(points, j, points, newest)
            if square < lengths[j]:
                parents[j], lengths[j] = newest, square
            if lengths[j] < least:
                best, least = place, lengths[j]
        newest = outside[best]
        outside[best] = outside[remaining - 1]
