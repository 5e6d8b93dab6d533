"""Propagating 1-NN, as a cut of the rows' minimum spanning tree."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from hidegl_dask.baselines.estimator import Baseline
from hidegl_dask.maths.anchoring.tree import spanning_tree
from hidegl_dask.maths.features.projection import Rank


class PropagatingNearestNeighbor(Baseline):
    """Repeatedly give the unlabelled row that is nearest to any labelled row that row's class.

    That is Prim's algorithm started from all the labelled rows at once. It only ever uses edges of the rows'
    minimum spanning tree, so the tree is built once and serves any labels.

    `metric` and `n_components` are as for `HiDeGL`.
    """

    def __init__(self, *, metric: str = "euclidean", n_components: Rank = "auto") -> None:
        self.metric = metric
        self.n_components = n_components

    def _prepare(self, points: np.ndarray) -> None:
        itself = np.arange(len(points), dtype=np.int32)[:, None]
        self._tree = sparse.triu(spanning_tree(points, itself, np.zeros(itself.shape), exact=True))
        lengths = np.linalg.norm(points[self._tree.row] - points[self._tree.col], axis=1)
        # Only the order matters, and SciPy reads a length of zero as no edge.
        self._tree.data = 2.0 + lengths.argsort(kind="stable").argsort()

    def _scores(self, targets: np.ndarray) -> np.ndarray:
        labelled = targets.sum(axis=1) > 0
        # A root joins the labelled rows by the lightest edges. Without it, each part holds one of them.
        to_root = sparse.coo_array(labelled[:, None].astype(float))
        rooted = sparse.block_array([[self._tree, to_root], [to_root.T, None]])
        _, parts = connected_components(minimum_spanning_tree(rooted)[:-1, :-1], directed=False)
        return targets[labelled][parts[labelled].argsort()][parts]
